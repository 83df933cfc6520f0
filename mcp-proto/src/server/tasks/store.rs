//! What the machine asks of the store that replicas share.

use core::time::Duration;

use bytes::Bytes;
#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

/// A task as a store holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
#[non_exhaustive]
pub struct StoredTask {
    /// 1 when it was created, and one more for each replacement.
    pub version: u64,
    /// What was last written. A store need not look inside.
    #[cfg_attr(feature = "trace", serde(with = "crate::wire::readable"))]
    pub record: Bytes,
    /// The time until it expires, by the store's clock. Leases are measured with this, so the
    /// replicas' clocks need not agree.
    pub remaining: Duration,
}

impl StoredTask {
    /// A stored task from its parts.
    pub fn new(version: u64, record: Bytes, remaining: Duration) -> Self {
        Self { version, record, remaining }
    }
}
