//! What replicas say to each other on the bus.

use alloc::vec::Vec;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::Change;

const VERSION: u32 = 1;

/// A batch of changes, or a heartbeat if there are none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bulletin {
    version: u32,
    pub(super) from: u64,
    /// How many batches the sender has made, with this one and with those that it dropped.
    pub(super) batches: u64,
    pub(super) changes: Vec<Change>,
    /// The sender is stopping, so its silence will mean nothing.
    pub(super) leaving: bool,
}

impl Bulletin {
    pub(super) fn new(from: u64, batches: u64, changes: Vec<Change>, leaving: bool) -> Self {
        Self { version: VERSION, from, batches, changes, leaving }
    }

    pub(super) fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("numbers and strings serialize").into()
    }

    pub(super) fn decode(message: &[u8]) -> Option<Self> {
        serde_json::from_slice(message).ok().filter(|it: &Self| it.version == VERSION)
    }
}
