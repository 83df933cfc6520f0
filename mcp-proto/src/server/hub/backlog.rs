use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::wire::Json;

/// The distinct changes that wait for one listener, in the order of their first appearance.
#[derive(Clone, Debug, Default)]
pub(super) struct Backlog {
    changes: Vec<Json>,
    seen: BTreeSet<bytes::Bytes>,
}

impl Backlog {
    pub(super) fn push(&mut self, notification: &Json) {
        if self.seen.insert(notification.clone().into_bytes()) {
            self.changes.push(notification.clone());
        }
    }

    pub(super) fn into_changes(self) -> Vec<Json> {
        self.changes
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }
}
