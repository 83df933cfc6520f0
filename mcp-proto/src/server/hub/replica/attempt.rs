use serde::{Deserialize, Serialize};

use crate::Instant;

/// Names a request to the bus or to the lease store. Each one's requests count up from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);

/// The one request that may be under way. Only the first answer to it counts.
#[derive(Clone, Debug, Default)]
pub(super) struct Attempt {
    number: u64,
    deadline: Option<Instant>,
}

impl Attempt {
    pub(super) fn begin(&mut self, deadline: Instant) -> AttemptId {
        self.number += 1;
        self.deadline = Some(deadline);
        AttemptId(self.number)
    }

    /// Ends the request `id`, and says whether it was under way.
    pub(super) fn end(&mut self, id: AttemptId) -> bool {
        id.0 == self.number && self.deadline.take().is_some()
    }

    pub(super) fn overdue(&self, now: Instant) -> Option<AttemptId> {
        (self.deadline? <= now).then_some(AttemptId(self.number))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
}
