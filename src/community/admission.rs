//! Who is let in: by `community.join`, and unless they were banned.

use anyhow::Result;

use super::{MemberId, announcements, cards, departed, members};
use crate::auth::{invites, tokens};
use crate::clock::{self, DAY, Millis};
use crate::config::{Join, Settings};
use crate::delivery::accounts::Account;
use crate::delivery::outbox;
use crate::delivery::platforms;
use crate::delivery::transcript;
use crate::store::{Db, Tx};
use crate::wording::Key;

/// How long a sighting in the community's group counts.
const VOUCHED_FOR: Millis = DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// They are a member, or become one by writing.
    Welcome,
    Stranger,
    Banned,
}

/// What is known of an account as it writes.
pub struct Visitor {
    pub member: Option<MemberId>,
    pub standing: Standing,
    /// Their channel should be asked whether they are in the community's group.
    pub needs_group_check: bool,
    is_lapsed: bool,
}

pub fn visitor(db: &Db, settings: &Settings, account: &Account) -> Result<Visitor> {
    let known: Option<(MemberId, String, bool, i64)> = db.one(
        "SELECT id, standing, is_invited OR is_organiser, checked_at FROM accounts JOIN members ON id = member_id
         WHERE channel = ? AND address = ?",
        (&account.platform, &account.address),
        |row| row.try_into(),
    )?;
    let join = settings.community.join;
    let standing = match known.as_ref().map(|(_, standing, ..)| standing.as_str()) {
        Some("banned") => Standing::Banned,
        None if departed::is_banned(db, account)? => Standing::Banned,
        Some("member") => Standing::Welcome,
        _ if join == Join::Open => Standing::Welcome,
        _ => Standing::Stranger,
    };
    let is_vouched_for =
        known.as_ref().is_some_and(|(_, _, is_exempt, at)| *is_exempt || clock::now() - at < VOUCHED_FOR);
    Ok(Visitor {
        member: known.as_ref().map(|(member, ..)| *member),
        standing,
        needs_group_check: join == Join::Group
            && (standing == Standing::Stranger || (standing == Standing::Welcome && !is_vouched_for))
            && platforms::checks_group(db, &account.platform)?,
        is_lapsed: known.is_some_and(|(_, standing, ..)| standing == "lapsed"),
    })
}

/// What lets a visitor in, where writing is not enough.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Invite,
    InGroup,
}

/// Makes `visitor` a member in good standing, if they are not one yet.
pub fn let_in(tx: &Tx<'_>, visitor: &Visitor, member: MemberId, pass: Option<Pass>) -> Result<()> {
    if pass.is_some() || visitor.is_lapsed {
        tx.run(
            "UPDATE members SET standing = 'member', is_invited = is_invited OR ?, checked_at = iif(?, ?, checked_at) WHERE id = ?",
            (pass == Some(Pass::Invite), pass == Some(Pass::InGroup), clock::now(), member),
        )?;
    }
    if visitor.is_lapsed { members::send_text(tx, member, Key::BackIn, ()) } else { Ok(()) }
}

/// Shuts out someone who is no longer in the community's group, unless they came another way. Their data stays.
pub fn lapse(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let lapsing = "UPDATE members SET standing = 'lapsed' WHERE id = ? AND standing = 'member' AND NOT is_invited AND NOT is_organiser";
    if tx.run(lapsing, [member])? > 0 { withdraw(tx, member) } else { Ok(()) }
}

/// Also works for a member who has been erased since they were reported.
pub fn ban(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    departed::set_banned(tx, member, true)?;
    invites::close_to_web(tx, member)?;
    if tx.run("UPDATE members SET standing = 'banned', is_organiser = 0 WHERE id = ?", [member])? > 0 {
        withdraw(tx, member)?;
    }
    Ok(())
}

/// Returns whether they were banned. Their card stays down until they publish it again.
pub fn unban(tx: &Tx<'_>, member: MemberId) -> Result<bool> {
    if tx.run("UPDATE members SET standing = 'member' WHERE id = ? AND standing = 'banned'", [member])? > 0 {
        members::send_text(tx, member, Key::BackIn, ())?;
        return outbox::resume(tx, member).map(|()| true);
    }
    departed::set_banned(tx, member, false)
}

fn withdraw(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    cards::hide(tx, member)?;
    announcements::stop(tx, member)?;
    transcript::withdraw_about(tx, Key::IntroOffer, member, None)?;
    tokens::revoke(tx, member).map(drop)
}

/// The next members who belong by being in the group, have not been seen in it lately, and have a way in
/// that does not pass through its platform: a browser's session or a token.
pub fn due_for_check(db: &Db, after: Option<MemberId>, limit: u32) -> Result<Vec<MemberId>> {
    db.all(
        "SELECT id FROM members
         WHERE id > coalesce(?1, 0) AND standing = 'member' AND NOT is_invited AND NOT is_organiser AND checked_at < ?2
             AND (EXISTS (SELECT 1 FROM keys WHERE member_id = id) OR EXISTS (SELECT 1 FROM personal_tokens WHERE member_id = id))
         ORDER BY id LIMIT ?3",
        (after, clock::now() - VOUCHED_FOR, limit),
        |row| row.get(0),
    )
}

/// Records what a channel says of whether a member is in the community's group.
pub fn note_check(tx: &Tx<'_>, member: MemberId, is_in_group: bool) -> Result<()> {
    if !is_in_group {
        return lapse(tx, member);
    }
    tx.run("UPDATE members SET checked_at = ? WHERE id = ?", (clock::now(), member)).map(drop)
}
