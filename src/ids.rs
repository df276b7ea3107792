//! Public ids: a prefix such as `pst_`, then bytes in unpadded base64url.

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
