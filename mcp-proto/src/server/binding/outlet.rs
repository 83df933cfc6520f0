use alloc::vec::Vec;
use core::mem;

use bytes::Bytes;

use super::Message;

/// Output for one stream. The driver holds one piece at a time, and all that is written meanwhile
/// becomes the next, so a slow reader gets fewer and larger writes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outlet {
    waiting: Vec<u8>,
    lent: bool,
}

impl Outlet {
    pub(super) fn append(&mut self, write: impl Message) {
        write(&mut self.waiting);
    }

    /// The next piece, unless the driver still holds the last.
    pub(super) fn lend(&mut self) -> Option<Bytes> {
        if self.lent || self.waiting.is_empty() {
            return None;
        }
        self.lent = true;
        Some(self.take())
    }

    /// The stream has taken the piece that was lent.
    pub(super) fn credit(&mut self) {
        self.lent = false;
    }

    pub(super) fn take(&mut self) -> Bytes {
        mem::take(&mut self.waiting).into()
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_lent(&self) -> bool {
        self.lent
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.lent && self.waiting.is_empty()
    }
}
