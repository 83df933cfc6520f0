//! A lease store that does what [`LeaseRequest`] says.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::Instant;
use crate::server::{AttemptId, LeaseRequest, Principal};

#[derive(Clone, Debug, Default)]
pub(super) struct Store {
    /// By replica and number.
    leases: BTreeMap<(u64, u64), (Principal, Instant)>,
    latest: BTreeMap<u64, AttemptId>,
}

impl Store {
    pub(super) fn run(&mut self, now: Instant, request: &LeaseRequest) -> Option<Vec<bool>> {
        let latest = self.latest.entry(request.replica).or_insert(request.id);
        if *latest > request.id {
            return None;
        }
        *latest = request.id;
        for lease in &request.release {
            self.leases.remove(&(request.replica, lease.number));
        }
        let held = request.hold.iter().map(|lease| {
            let name = (request.replica, lease.number);
            let theirs = self.leases.values().filter(|(owner, _)| *owner == lease.principal);
            let room = self.leases.contains_key(&name) || theirs.count() < request.cap;
            self.leases.extend(room.then(|| (name, (lease.principal.clone(), now + request.ttl))));
            room
        });
        Some(held.collect())
    }

    /// Gives the replica of each lease that has expired.
    pub(super) fn expire(&mut self, now: Instant) -> Vec<u64> {
        let expired = self.leases.iter().filter(|(_, (_, expiry))| *expiry <= now);
        let replicas = expired.map(|((replica, _), _)| *replica).collect();
        self.leases.retain(|_, (_, expiry)| now < *expiry);
        replicas
    }

    pub(super) fn held_by(&self, replica: u64) -> usize {
        self.leases.keys().filter(|(holder, _)| *holder == replica).count()
    }

    pub(super) fn len(&self) -> usize {
        self.leases.len()
    }
}
