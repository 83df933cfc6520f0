//! The two counts that span a whole server. They are atomics, so that calls share no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use mcp_proto::server::{Limits, Refusal};

/// Smaller buffers are not counted: the limit on calls bounds them.
const COUNTED_FROM: usize = 16 << 10;

#[derive(Debug, Default)]
pub(super) struct Budget {
    calls: AtomicUsize,
    bytes: AtomicUsize,
}

impl Budget {
    pub(super) fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Counts a handler, and the `bytes` of its request.
    pub(super) fn begin_call(
        self: &Arc<Self>,
        limits: &Limits,
        bytes: usize,
    ) -> Result<CallPermit, Refusal> {
        let (others, mut permit) = (self.calls.fetch_add(1, Relaxed), CallPermit(self.charge()));
        limits.check_calls(others)?;
        if bytes >= COUNTED_FROM {
            limits.check_body(bytes, self.bytes())?;
            permit.0.set(bytes);
        }
        Ok(permit)
    }

    /// A task's handler counts, but has a limit of its own.
    pub(super) fn begin_task(self: &Arc<Self>) -> CallPermit {
        self.calls.fetch_add(1, Relaxed);
        CallPermit(self.charge())
    }

    pub(super) fn charge(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    /// Counts a buffer until the last slice of it is dropped, wherever that happens.
    pub(super) fn track(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        if bytes.len() < COUNTED_FROM {
            return bytes;
        }
        let mut charge = self.charge();
        charge.set(bytes.len());
        Bytes::from_owner(Tracked { bytes, _charge: charge })
    }
}

/// One running handler.
#[derive(Debug)]
pub(super) struct CallPermit(Charge);

impl Drop for CallPermit {
    fn drop(&mut self) {
        self.0.budget.calls.fetch_sub(1, Relaxed);
    }
}

/// Bytes that count against the budget for as long as this lives.
#[derive(Debug)]
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    pub(super) fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // Wrapping makes this a subtraction when the charge shrinks.
            self.budget.bytes.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }

    /// What the server holds besides this.
    pub(super) fn others(&self) -> usize {
        self.budget.bytes().saturating_sub(self.bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

struct Tracked {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
