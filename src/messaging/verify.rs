//! Checks certified history, in the store or in an exported file, and names the first bad record.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::certify::{self, APPLIANCE, AUTHORED, Core, EXPORTED, Hash, Keys, STORED, is_signed};
use super::history::{Chain, EXPORT_FORMAT};
use crate::ids;
use crate::store::{Db, Store};

/// Each read is short, so that a running server keeps both of its readers.
const BATCH: i64 = 200;

#[derive(Default, Deserialize, Serialize)]
pub struct Verified {
    pub conversations: u64,
    pub records: u64,
    /// Of the records, those whose content is erased or withheld.
    pub without_content: u64,
    pub appliance_key: String,
}

/// Follows one conversation from its first record.
struct Checker {
    title: String,
    conversation_id: String,
    appliance_key: String,
    keys: HashMap<String, String>,
    count: i64,
    without_content: u64,
    last: Option<Hash>,
}

pub async fn store(store: &Store) -> Result<Verified> {
    let mut verified = Verified {
        appliance_key: store.read(|db| Keys::load(db)?.public_key(APPLIANCE)).await?,
        ..Verified::default()
    };
    let mut after = 0;
    while let Some((chain, checker)) = store.read(move |db| next_conversation(db, after)).await? {
        after = chain.id.0;
        let mut progress = (chain, checker, true);
        while progress.2 {
            let (chain, mut checker, _) = progress;
            progress = store
                .read(move |db| {
                    let records = chain.records(db, checker.count, BATCH, None)?;
                    records.iter().try_for_each(|record| checker.check(record))?;
                    Ok((chain, checker, records.len() as i64 == BATCH))
                })
                .await?;
        }
        ensure!(progress.1.count > 0, "{} has lost all of its records", progress.1.title);
        progress.1.add_to(&mut verified);
    }
    // The chains cannot show that their own last records are gone.
    let (posts, stored): (i64, i64) = store
        .read(|db| db.one("SELECT posts, (SELECT count(*) FROM posts) FROM totals", [], |row| row.try_into()))
        .await?
        .unwrap_or_default();
    ensure!(stored >= posts, "{} records are missing from the ends of conversations", posts - stored);
    Ok(verified)
}

fn next_conversation(db: &Db, after: i64) -> Result<Option<(Chain, Checker)>> {
    let Some(id) = db.value("SELECT id FROM conversations WHERE id > ? ORDER BY id LIMIT 1", [after])? else {
        return Ok(None);
    };
    let (chain, keys) = (Chain::load(db, id)?, Keys::load(db)?);
    let parties = chain
        .parties
        .iter()
        .map(|party| Ok((party.handle.clone(), party.uid.clone(), keys.public_key(&party.uid)?)));
    let checker = Checker::new(keys.public_key(APPLIANCE)?, parties.collect::<Result<_>>()?);
    Ok(Some((chain, checker)))
}

/// Needs nothing but the file. It shows whose key signed it, not that the key is one to trust.
pub fn export(file: &Value) -> Result<Verified> {
    ensure!(file["format"] == EXPORT_FORMAT, "this is not a conversation from `appliance agent export`");
    let key = text(&file["applianceKey"]);
    let cards = list(&file["cards"]).iter().enumerate().map(|(index, card)| {
        read_card(card, key).with_context(|| format!("card {} is not signed by the appliance", index + 1))
    });
    let mut checker = Checker::new(key.into(), cards.collect::<Result<_>>()?);
    list(&file["records"]).iter().try_for_each(|record| checker.check(record))?;
    let last = checker.last.context("it has no records")?;
    ensure!(
        is_signed(key, &[EXPORTED.as_bytes(), &last], text(&file["endSignature"])),
        "records are missing after record {} of {}",
        checker.count,
        checker.title
    );
    let mut verified = Verified { appliance_key: key.into(), ..Verified::default() };
    checker.add_to(&mut verified);
    Ok(verified)
}

/// A card's name, id and key.
fn read_card(card: &Value, appliance_key: &str) -> Option<(String, String, String)> {
    let (payload, signed) = (text(&card["payload"]), &card["signatures"][0]);
    is_signed(
        appliance_key,
        &[text(&signed["protected"]).as_bytes(), b".", payload.as_bytes()],
        text(&signed["signature"]),
    )
    .then_some(())?;
    let card: Value = serde_json::from_slice(&ids::decode_any(payload)?).ok()?;
    Some((
        text(&card["agentName"]).into(),
        text(&card["agentId"]).into(),
        text(&card["publicKey"]["x"]).into(),
    ))
}

impl Checker {
    fn new(appliance_key: String, parties: Vec<(String, String, String)>) -> Self {
        Self {
            title: format!(
                "the conversation of {}",
                parties.iter().map(|(name, ..)| name.as_str()).collect::<Vec<_>>().join(", ")
            ),
            conversation_id: certify::conversation_id(parties.iter().map(|(_, uid, _)| uid.as_str())),
            appliance_key,
            keys: parties.into_iter().map(|(_, uid, key)| (uid, key)).collect(),
            count: 0,
            without_content: 0,
            last: None,
        }
    }

    fn check(&mut self, record: &Value) -> Result<()> {
        let post = crate::text::one_line(text(&record["recordCore"]["action"]["postIntent"]["postId"]), 60);
        self.last = Some(
            self.hash_of(record)
                .with_context(|| format!("record {} ({post}) of {} is bad", self.count + 1, self.title))?,
        );
        self.count += 1;
        Ok(())
    }

    fn hash_of(&mut self, record: &Value) -> Result<Hash> {
        let (core, intent) = (&record["recordCore"], &record["recordCore"]["action"]["postIntent"]);
        let previous = self.last.map(|hash| ids::encode("rch_", hash));
        ensure!(
            core["sequence"] == self.count && core["previousRecordHash"].as_str() == previous.as_deref(),
            "it does not follow the record before it"
        );
        ensure!(core["conversationId"] == self.conversation_id, "it belongs to other members");
        let (author, content_hash) = (text(&intent["authorAgentId"]), text(&intent["contentHash"]));
        let hash = Core {
            author_agent_id: author,
            content_hash,
            conversation_id: &self.conversation_id,
            created_at: core["createdAt"].as_i64().context("it has no time")?,
            post_id: text(&intent["postId"]),
            previous_record_hash: previous.as_deref(),
            sequence: self.count,
        }
        .hash()?;
        ensure!(record["recordHash"] == ids::encode("rch_", hash), "it does not match its hash");

        let is_signed_by = |key: &str, purpose: &str, field: &str| {
            is_signed(key, &[purpose.as_bytes(), &hash], text(&record[field][0]["signature"]))
        };
        ensure!(
            self.keys.get(author).is_some_and(|key| is_signed_by(key, AUTHORED, "actionSignatures")),
            "its author did not sign it"
        );
        ensure!(
            is_signed_by(&self.appliance_key, STORED, "durabilityVotes"),
            "the appliance did not countersign it"
        );
        match (intent.get("content"), ids::decode::<16>("", text(&intent["contentSalt"]))) {
            (None, _) => self.without_content += 1,
            (Some(content), Some(salt))
                if ids::encode("", certify::content_hash(&salt, &certify::canonical(content)?))
                    == content_hash => {}
            _ => bail!("its content has been changed"),
        }
        Ok(hash)
    }

    fn add_to(&self, verified: &mut Verified) {
        verified.conversations += 1;
        verified.records += self.count.unsigned_abs();
        verified.without_content += self.without_content;
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
