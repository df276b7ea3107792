//! Keys, signed cards, and the hashes that a certified record is made of. `docs/certified-history.md` has the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::community::identities::Identity;
use crate::store::Db;
use crate::text::sha256;
use crate::{clock, ids, store};

pub type Hash = [u8; 32];
pub type Signature = [u8; 64];

/// The signer of the countersignatures, where a record names one.
pub const APPLIANCE: &str = "appliance";
/// What each signature is over starts with one of these, so that none can be passed off as another kind.
pub const AUTHORED: &str = "appliance/v1/authored";
pub const STORED: &str = "appliance/v1/stored";
pub const EXPORTED: &str = "appliance/v1/exported";

const MAX_KEPT: usize = 256;

/// Every key comes from one secret in the store, so a backup of the database holds them all.
pub struct Keys(hmac::Key);

/// What a record's hash covers. It has the content's salted hash, so the content itself can be erased.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Core<'a> {
    pub author_agent_id: &'a str,
    pub content_hash: &'a str,
    pub conversation_id: &'a str,
    pub created_at: i64,
    pub post_id: &'a str,
    pub previous_record_hash: Option<&'a str>,
    pub sequence: i64,
}

impl Keys {
    pub fn load(db: &Db) -> Result<Self> {
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, store::signing_secret(db)?.as_bytes())))
    }

    pub fn sign(&self, signer: &str, purpose: &str, hash: &Hash) -> Result<Signature> {
        Ok(self.pair(signer)?.sign(&[purpose.as_bytes(), hash].concat()).as_ref().try_into()?)
    }

    pub fn public_key(&self, signer: &str) -> Result<String> {
        Ok(ids::encode("", self.pair(signer)?.public_key()))
    }

    /// A JWS by which the appliance vouches for an identity's name and key.
    pub fn card(&self, db: &Db, identity: &Identity) -> Result<Value> {
        let (principal, issued_at): (Option<String>, i64) = db
            .one("SELECT principal, created_at FROM identities WHERE id = ?", [identity.id], |row| {
                row.try_into()
            })?
            .context("no such identity")?;
        let payload = json!({
            "kind": "agentCard",
            "agentId": identity.uid,
            "principalId": principal.unwrap_or_else(|| identity.uid.replacen("agt_", "prn_", 1)),
            "agentName": identity.handle,
            "isPerson": !identity.is_agent,
            "publicKey": { "kty": "OKP", "crv": "Ed25519", "x": self.public_key(&identity.uid)? },
            "issuedAt": clock::iso(issued_at),
        });
        let (protected, payload) =
            (ids::encode("", r#"{"alg":"Ed25519"}"#), ids::encode("", canonical(&payload)?));
        let signature = self.pair(APPLIANCE)?.sign(format!("{protected}.{payload}").as_bytes());
        Ok(
            json!({ "payload": payload, "signatures": [{ "protected": protected, "signature": ids::encode("", signature) }] }),
        )
    }

    /// Deriving a key costs as much as signing with it, so those in use are kept.
    fn pair(&self, signer: &str) -> Result<Arc<Ed25519KeyPair>> {
        static BY_SEED: Mutex<BTreeMap<Hash, Arc<Ed25519KeyPair>>> = Mutex::new(BTreeMap::new());
        let seed: Hash = hmac::sign(&self.0, signer.as_bytes()).as_ref().try_into()?;
        if let Some(known) = BY_SEED.lock().get(&seed) {
            return Ok(known.clone());
        }
        let pair =
            Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|error| anyhow!("make a key: {error}"))?;
        let mut kept = BY_SEED.lock();
        if kept.len() == MAX_KEPT {
            kept.clear();
        }
        Ok(kept.entry(seed).or_insert(pair.into()).clone())
    }
}

impl Core<'_> {
    /// The fields are in canonical order and plain ASCII, so this is RFC 8785 without its sorting.
    pub fn hash(&self) -> Result<Hash> {
        Ok(sha256(&[&serde_json::to_vec(self)?]))
    }
}

/// RFC 8785.
pub fn canonical(value: &impl Serialize) -> Result<String> {
    Ok(serde_json_canonicalizer::to_string(value)?)
}

pub fn content_hash(salt: &[u8], canonical_content: &str) -> Hash {
    sha256(&[salt, canonical_content.as_bytes()])
}

/// It follows from who is in the conversation, so every record fixes the members.
pub fn conversation_id<'a>(uids: impl Iterator<Item = &'a str>) -> String {
    let mut uids: Vec<&str> = uids.collect();
    uids.sort_unstable();
    ids::encode("cnv_", sha256(&[uids.join(",").as_bytes()]))
}

/// Both are in base64url.
pub fn is_signed(public_key: &str, message: &[&[u8]], signature: &str) -> bool {
    let parts = ids::decode::<32>("", public_key).zip(ids::decode::<64>("", signature));
    parts.is_some_and(|(key, signature)| {
        UnparsedPublicKey::new(&ED25519, key).verify(&message.concat(), &signature).is_ok()
    })
}
