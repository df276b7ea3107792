//! Who is calling a tool. It comes from the turn or from a token, and from nothing else.

use anyhow::Result;

use crate::auth::tokens;
use crate::community::{MemberId, members};
use crate::delivery::{Route, accounts};
use crate::jobs::JobId;
use crate::store::{Db, Json, Tx};
use crate::text;

#[derive(Clone, Debug)]
pub struct Caller {
    pub member: MemberId,
    /// Where to ask for their consent. `None` while they cannot be reached.
    pub route: Option<Route>,
    /// `None` for the member's own MCP host.
    pub turn: Option<JobId>,
    /// The call is a guided model's, which may have the words or the recipient wrong.
    pub is_guided: bool,
}

impl Caller {
    pub fn with_run_token(db: &Db, token: &str) -> Result<Option<Self>> {
        db.one("SELECT member_id, route, job_id FROM run_tokens WHERE hash = ?", [text::hash(token)], |row| {
            Ok(Self {
                member: row.get(0)?,
                route: Some(row.get::<_, Json<_>>(1)?.0),
                turn: row.get(2)?,
                is_guided: false,
            })
        })
    }

    pub fn with_personal_token(db: &Db, token: &str) -> Result<Option<Self>> {
        tokens::owner(db, token)?
            .map(|member| {
                let is_reachable = accounts::is_reachable(db, member)?;
                Ok(Self {
                    member,
                    route: members::home(db, member)?.filter(|_| is_reachable),
                    turn: None,
                    is_guided: false,
                })
            })
            .transpose()
    }
}

/// Makes the token for a new run of a turn. It goes with the turn's job, at the latest.
pub(super) fn open_run(tx: &Tx<'_>, turn: JobId, member: MemberId, route: &Route) -> Result<String> {
    let token = text::random_token();
    tx.run(
        "INSERT INTO run_tokens (hash, job_id, member_id, route) VALUES (?, ?, ?, ?)",
        (text::hash(&token), turn, member, Json(route)),
    )?;
    super::effects::hand_down(tx, turn)?;
    Ok(token)
}

pub(super) fn close_runs(tx: &Tx<'_>, turn: JobId) -> Result<()> {
    tx.run("DELETE FROM run_tokens WHERE job_id = ?", [turn])?;
    Ok(())
}
