//! `/privacy`. It is made from the running settings, so it cannot fall out of date.

use anyhow::Result;
use serde_json::json;

use crate::config::{Consent, Settings, WebUrl};
use crate::delivery::Route;
use crate::store::Tx;
use crate::wording::Key;

pub fn tell(tx: &Tx<'_>, settings: &Settings, route: &Route) -> Result<()> {
    let place = |url: Option<&WebUrl>| {
        url.map(|url| json!({ "host": url.url().host_str(), "is_local": url.is_loopback() }))
    };
    let harness = settings.harness.url.as_ref();
    let values = json!({
        "model": place(settings.model.url.as_ref().filter(|_| harness.is_none())),
        "harness": place(harness),
        "embeddings": place(settings.embeddings.active().map(|(url, _)| url)),
        "voice": place(settings.voice.active().map(|(url, _)| url)),
        "screener": place(settings.safety.url.as_ref()),
        "has_tools": settings.stack.is_some(),
        "asks": settings.community.consent == Consent::Ask,
        "join": settings.community.join,
        "backup_days": settings.backup.keep_days,
        "has_copies": settings.backup.copy_command.is_some(),
        "retention_days": settings.community.retention_days,
    });
    route.send_text(tx, Key::Privacy, values)
}
