use alloc::collections::BTreeSet;
use core::ops::{Add, Sub};
use core::time::Duration;

/// A point in time, counted in microseconds from an origin that the driver chooses.
///
/// All arithmetic saturates, so no duration that a peer names can overflow it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Instant(u64);

impl Instant {
    /// The origin.
    pub const ZERO: Self = Self(0);

    /// The instant that lies `elapsed` after the origin.
    pub fn from_elapsed(elapsed: Duration) -> Self {
        Self::ZERO + elapsed
    }

    /// The time since the origin.
    pub fn since_origin(self) -> Duration {
        Duration::from_micros(self.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// Deadlines in firing order. Whoever sets one keeps its instant, in order to remove it.
#[derive(Clone, Debug)]
pub(crate) struct Timers<K>(BTreeSet<(Instant, K)>);

impl<K: Ord + Clone> Timers<K> {
    /// Moves the timer `key` from the deadline in `slot` to `deadline`, and notes that in `slot`.
    pub(crate) fn set(&mut self, key: K, slot: &mut Option<Instant>, deadline: Option<Instant>) {
        if let Some(old) = core::mem::replace(slot, deadline) {
            self.0.remove(&(old, key.clone()));
        }
        if let Some(new) = deadline {
            self.0.insert((new, key));
        }
    }

    pub(crate) fn next(&self) -> Option<Instant> {
        self.0.first().map(|(deadline, _)| *deadline)
    }

    /// Removes the earliest timer, if it is due.
    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<(Instant, K)> {
        if self.next()? <= now { self.0.pop_first() } else { None }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}
