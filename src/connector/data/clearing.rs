//! `/memory clear`.

use anyhow::Result;
use serde_json::json;

use super::remote;
use crate::config::Settings;
use crate::delivery::Route;
use crate::ids::MemberId;
use crate::lifecycle::Registry;
use crate::store::Tx;
use crate::wording::Key;

/// Deletes a member's conversation and all that was made of it, and tells them so.
pub fn clear(
    tx: &Tx<'_>,
    registry: &Registry,
    settings: &Settings,
    member: MemberId,
    route: &Route,
) -> Result<()> {
    registry.clear(tx, member)?;
    route.send_text(
        tx,
        Key::Cleared,
        json!({ "has_remote_copy": remote::is_stranded(tx, settings, member)? }),
    )
}
