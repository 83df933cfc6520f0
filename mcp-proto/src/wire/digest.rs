use alloc::string::String;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

/// A name for `text` that does not show it: its SHA-256 in URL-safe Base64. Stored keys have these
/// in them, so it can never change.
pub(crate) fn digest(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(hmac_sha256::Hash::hash(text.as_bytes()))
}
