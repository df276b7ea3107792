//! Ids. A row's is a number of a type of its own. A public one is a prefix such as `pst_`, then bytes in unpadded base64url.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

pub fn encode(prefix: &str, bytes: impl AsRef<[u8]>) -> String {
    let mut id = prefix.to_owned();
    URL_SAFE_NO_PAD.encode_string(bytes, &mut id);
    id
}

pub fn decode<const N: usize>(prefix: &str, id: &str) -> Option<[u8; N]> {
    decode_any(id.strip_prefix(prefix)?)?.try_into().ok()
}

pub fn decode_any(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

/// Bytes that no one can guess.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Defines the type of one table's row ids, so that no id can be taken for another table's, or for a count.
macro_rules! row_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize, serde::Serialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

row_id! {
    /// Anyone who can be addressed, member or agent. It never changes and is never reused.
    IdentityId
}

/// An identity that is a member's.
pub type MemberId = IdentityId;

row_id!(CollectiveId);
row_id!(ConversationId);
row_id!(EndpointId);
row_id!(IntroductionId);
row_id!(ReportId);

row_id! {
    /// A line of a member's transcript.
    LineId
}
