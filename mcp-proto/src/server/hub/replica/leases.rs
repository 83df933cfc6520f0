//! The per-principal cap across replicas: each listen needs a lease from a shared store.
//!
//! One request is under way at a time, and carries all that has come up since the last. A lease
//! that the store may have heard of is given back when its listen ends, whatever the store said or
//! failed to say. Renewing a lease also takes it anew, which restores a store that lost its data.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::{iter, mem};

use super::{Attempt, AttemptId, Lease, LeaseRequest, ReplicaConfig};
use crate::Instant;
use crate::model::Filter;
use crate::server::Principal;
use crate::server::hub::Name;

/// How many new, renewed and returned leases one request carries, of each. The store does nothing
/// else while it runs one.
pub(super) const BATCH: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Leases {
    config: ReplicaConfig,
    cap: usize,
    max_spent: usize,
    issued: u64,
    numbers: BTreeMap<Name, u64>,
    holders: BTreeMap<u64, (Name, Principal)>,
    /// The listens that have no answer yet, with what they want to follow.
    waiting: BTreeMap<u64, Box<Filter>>,
    /// Those of them that the store has not been asked about.
    unasked: BTreeSet<u64>,
    /// The rest of this round of renewals.
    due: BTreeSet<u64>,
    /// To be given back.
    spent: BTreeMap<u64, Principal>,
    attempt: Attempt,
    /// The leases in the request under way: those to hold, and those to give back.
    asked: (Vec<u64>, Vec<u64>),
    next_round: Instant,
    /// After a failure, only a new listen is worth a request before this time.
    resting_until: Option<Instant>,
    leaving: bool,
}

/// What becomes of a listen.
#[derive(Debug)]
pub(super) enum Verdict {
    Admit(Name, Box<Filter>),
    /// It is refused, or ended if it was open.
    Deny(Name),
}

impl Leases {
    pub(super) fn new(config: &ReplicaConfig, cap: usize, max_subscriptions: usize) -> Self {
        Self {
            config: config.clone(),
            cap,
            // Room for all to end at once, while as many from before an outage are still owed.
            max_spent: max_subscriptions.saturating_mul(2),
            issued: 0,
            numbers: BTreeMap::new(),
            holders: BTreeMap::new(),
            waiting: BTreeMap::new(),
            unasked: BTreeSet::new(),
            due: BTreeSet::new(),
            spent: BTreeMap::new(),
            attempt: Attempt::default(),
            asked: Default::default(),
            next_round: Instant::ZERO,
            resting_until: None,
            leaving: false,
        }
    }

    pub(super) fn take(
        &mut self,
        now: Instant,
        name: Name,
        principal: Principal,
        filter: Box<Filter>,
    ) {
        if self.holders.is_empty() {
            self.next_round = now + self.config.renewal();
        }
        self.issued += 1;
        self.numbers.insert(name, self.issued);
        self.holders.insert(self.issued, (name, principal));
        self.waiting.insert(self.issued, filter);
        self.unasked.insert(self.issued);
    }

    /// The listen has ended, with or without an answer.
    pub(super) fn give_back(&mut self, name: Name) {
        let Some(number) = self.numbers.remove(&name) else { return };
        self.waiting.remove(&number);
        self.due.remove(&number);
        if let Some((_, principal)) = self.holders.remove(&number)
            && !self.unasked.remove(&number)
        {
            self.spent.insert(number, principal);
        }
        if self.spent.len() > self.max_spent {
            // The store lets it expire.
            self.spent.pop_first();
        }
    }

    pub(super) fn is_waiting(&self, name: Name) -> bool {
        self.numbers.get(&name).is_some_and(|number| self.waiting.contains_key(number))
    }

    /// The store may have lost its data, so open listens should claim their slots before new ones.
    pub(super) fn renew_now(&mut self, now: Instant) {
        (self.next_round, self.resting_until) = (now, None);
    }

    /// From now on there are no second attempts.
    pub(super) fn leave(&mut self) {
        (self.leaving, self.resting_until) = (true, None);
    }

    /// `held` has a flag for each lease that the request was to hold, unless the request failed.
    pub(super) fn on_answer(
        &mut self,
        now: Instant,
        id: AttemptId,
        held: Option<&[bool]>,
    ) -> Vec<Verdict> {
        if !self.attempt.end(id) {
            return Vec::new();
        }
        let (hold, release) = mem::take(&mut self.asked);
        let Some(held) = held.filter(|held| held.len() == hold.len()) else {
            return self.on_failure(now);
        };
        for number in release {
            self.spent.remove(&number);
        }
        let mut verdicts = Vec::new();
        for (number, &held) in iter::zip(hold, held) {
            if held {
                let admitted = self.holders.get(&number).zip(self.waiting.remove(&number));
                verdicts.extend(admitted.map(|((name, _), filter)| Verdict::Admit(*name, filter)));
            } else {
                // The store does not have it, so there is nothing to give back.
                self.spent.remove(&number);
                verdicts.extend(self.holders.remove(&number).map(|(name, _)| Verdict::Deny(name)));
            }
        }
        verdicts
    }

    pub(super) fn expire(&mut self, now: Instant) -> Vec<Verdict> {
        self.attempt.overdue(now).map(|id| self.on_answer(now, id, None)).unwrap_or_default()
    }

    pub(super) fn poll(&mut self, now: Instant) -> Option<LeaseRequest> {
        let resting = self.resting_until.is_some_and(|until| now < until);
        if self.attempt.deadline().is_some() || (resting && self.unasked.is_empty()) {
            return None;
        }
        self.resting_until = None;
        if self.due.is_empty() && self.next_round <= now {
            let open = self.holders.keys().filter(|number| !self.waiting.contains_key(number));
            self.due = open.copied().collect();
            self.next_round = now + self.config.renewal();
        }
        let renewed = iter::from_fn(|| self.due.pop_first()).take(BATCH);
        let new = iter::from_fn(|| self.unasked.pop_first()).take(BATCH);
        let hold: Vec<_> = renewed.chain(new).collect();
        let release: Vec<_> = self.spent.keys().copied().take(BATCH).collect();
        if hold.is_empty() && release.is_empty() {
            return None;
        }
        let lease = |number, principal: &Principal| Lease { principal: principal.clone(), number };
        let request = LeaseRequest {
            replica: self.config.id,
            id: self.attempt.begin(now + self.config.timeout),
            cap: self.cap,
            ttl: self.config.lease,
            release: release.iter().map(|it| lease(*it, &self.spent[it])).collect(),
            hold: hold.iter().map(|it| lease(*it, &self.holders[it].1)).collect(),
        };
        self.asked = (hold, release);
        Some(request)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let round = (!self.holders.is_empty()).then_some(self.next_round);
        self.attempt.deadline().or(self.resting_until).or(round)
    }

    pub(super) fn len(&self) -> usize {
        self.holders.len() + self.spent.len()
    }

    /// Open listens go on. Those that wait are refused, since nobody knows whether there is room.
    fn on_failure(&mut self, now: Instant) -> Vec<Verdict> {
        if self.leaving {
            self.spent.clear();
        } else {
            self.resting_until = Some(now + self.config.retry);
            self.next_round = now;
        }
        self.waiting.keys().map(|number| Verdict::Deny(self.holders[number].0)).collect()
    }
}
