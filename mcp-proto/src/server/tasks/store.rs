//! What the machine asks of the store that replicas share.

use core::time::Duration;

use bytes::Bytes;
#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

use super::TaskTicket;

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

/// Names one operation, so that a late or repeated outcome matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
pub struct TaskStoreId {
    pub(crate) ticket: TaskTicket,
    pub(super) serial: u64,
}

/// Something to do to one task in the store, atomically.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TaskOperation {
    /// Keep a new task at version 1, unless its id is taken.
    Create {
        /// What to keep.
        #[cfg_attr(feature = "trace", serde(with = "crate::wire::readable"))]
        record: Bytes,
        /// For how long.
        ttl: Duration,
    },
    /// Read the task.
    Load,
    /// Keep the next version with the same expiry, if the task is still at this one.
    Replace {
        /// The version that was read.
        version: u64,
        /// What to keep.
        #[cfg_attr(feature = "trace", serde(with = "crate::wire::readable"))]
        record: Bytes,
    },
}

/// What came of a [`TaskOperation`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TaskOutcome {
    /// What a load found.
    Loaded(Option<StoredTask>),
    /// Whether a write's condition held, and so it took effect.
    Written(bool),
    /// The store failed or took too long. A write may have taken effect, or may yet.
    Failed,
}
