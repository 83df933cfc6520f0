use alloc::vec::Vec;
use core::time::Duration;

#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

use super::AttemptId;
use crate::server::Principal;

/// What a replica asks of the lease store, which does all of it as one atomic step:
///
/// 1. If it has already run a later request of this replica, it fails and changes nothing.
/// 2. It removes the leases in `release`, and those that have expired by its own clock.
/// 3. It goes through `hold` in order. If it has that lease, or the principal has fewer than `cap`
///    on all replicas together, it keeps the lease for `ttl` from now and answers `true`.
///
/// Running a request twice does no harm.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
#[non_exhaustive]
pub struct LeaseRequest {
    /// Who asks: [`ReplicaConfig::id`](super::ReplicaConfig::id).
    pub replica: u64,
    /// Greater in each of that replica's requests than in the one before.
    pub id: AttemptId,
    /// The most leases that one principal may have.
    pub cap: usize,
    /// How long a lease lasts.
    pub ttl: Duration,
    /// The leases to give back.
    pub release: Vec<Lease>,
    /// The leases to renew or take.
    pub hold: Vec<Lease>,
}

impl LeaseRequest {
    /// A request that releases and holds nothing yet, for testing a store.
    pub fn new(replica: u64, id: AttemptId, cap: usize, ttl: Duration) -> Self {
        Self { replica, id, cap, ttl, release: Vec::new(), hold: Vec::new() }
    }
}

/// One of a principal's subscription slots.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
#[non_exhaustive]
pub struct Lease {
    /// Whose it is.
    pub principal: Principal,
    /// With [`LeaseRequest::replica`], this names it for ever.
    pub number: u64,
}

impl Lease {
    /// A lease from its parts, for testing a store.
    pub fn new(principal: Principal, number: u64) -> Self {
        Self { principal, number }
    }
}
