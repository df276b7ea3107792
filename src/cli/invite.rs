//! `appliance invite`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::columns;
use crate::auth::invites::{Invite, Issued, Terms, USUAL_DAYS};
use crate::config::Settings;
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many people it lets in; 0 is no limit
    #[arg(long, default_value_t = 1)]
    uses: u32,
    /// How long it works; 0 is for good
    #[arg(long, default_value_t = USUAL_DAYS)]
    days: u16,
    /// Whoever opens it becomes an organiser. It works once
    #[arg(long, alias = "organizer", conflicts_with = "uses")]
    organiser: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the invites that still work
    List,
    /// End an invite. Those who came by it stay
    Revoke { id: i64 },
}

pub async fn run(
    settings: &Settings,
    Arguments { action, uses, days, organiser, json }: Arguments,
) -> Result<String> {
    let data_dir = &settings.data_dir;
    let until = |invite: &Invite| {
        invite.expires_at.map_or("revoked".into(), |at| settings.community.time_zone.show(at))
    };
    let places = |invite: &Invite| invite.most_uses.map_or("any number".into(), |most| most.to_string());
    Ok(match action {
        None => {
            let issued: Issued =
                control::send(data_dir, Request::Invite(Terms { uses, days, is_organiser: organiser }))
                    .await?;
            let way = issued
                .link
                .clone()
                .unwrap_or_else(|| format!("Send the bot this message: /start {}", issued.code));
            let way = issued.web_link.iter().fold(way, |way, link| format!("{way}\nIn a browser: {link}"));
            let what = if organiser {
                "makes one person an organiser".into()
            } else {
                format!("lets in {}", places(&issued.invite))
            };
            if json {
                json!(issued).to_string()
            } else {
                format!("{way}\nInvite {} {what}, until {}.", issued.invite.id, until(&issued.invite))
            }
        }
        Some(Action::List) => {
            let invites: Vec<Invite> = control::send(data_dir, Request::Invites).await?;
            let row = |invite: &Invite| {
                let kind = if invite.is_organiser { "organiser" } else { "member" };
                [
                    invite.id.to_string(),
                    kind.into(),
                    format!("{} of {}", invite.uses, places(invite)),
                    until(invite),
                ]
            };
            match &invites[..] {
                _ if json => json!(invites).to_string(),
                [] => "No invite is open.".into(),
                _ => columns(
                    [["ID", "FOR", "USED", "UNTIL"].map(String::from)]
                        .into_iter()
                        .chain(invites.iter().map(row))
                        .collect(),
                ),
            }
        }
        Some(Action::Revoke { id }) => {
            let was_there: bool = control::send(data_dir, Request::RevokeInvite { id }).await?;
            ensure!(was_there, "there is no invite {id}; `appliance invite list` shows them");
            if json { json!({ "revoked": id }).to_string() } else { format!("Invite {id} no longer works.") }
        }
    })
}
