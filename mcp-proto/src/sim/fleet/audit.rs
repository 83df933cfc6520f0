//! Judges a fleet by what its listeners are told.

use alloc::collections::BTreeMap;
use alloc::format;
use core::time::Duration;

use crate::Instant;
use crate::model::Change;
use crate::server::{Answer, ConnectionId, Principal};
use crate::sim::invariants::{ACK_FIRST, ENDS};
use crate::sim::messages;
use crate::sim::violation::{Verdict, ensure, violated};
use crate::wire::{Json, Message};

const CAP: &str = "the cap holds across replicas";
const FRESH: &str = "a listener hears of each change, or that it may have missed some";
const ONCE: &str = "a listener hears a change once, and of a gap only after a fault";
const STAYS: &str = "an open listen outlives all but the loss of its lease";

/// What every listener follows. Changes lie under it, so hearing of this itself is a resync.
pub(super) const TOPIC: &str = "sim://all";

#[derive(Clone, Debug)]
pub(super) struct Audit {
    cap: usize,
    /// How long replicas remember one that is silent.
    memory: Duration,
    listens: BTreeMap<ConnectionId, Listen>,
    published: u64,
    /// The bus may have lost something.
    pub(super) lossy: bool,
    /// The store has lost leases of a replica that lives.
    pub(super) forgetful: bool,
}

#[derive(Clone, Debug)]
struct Listen {
    replica: u64,
    principal: Principal,
    open: bool,
    /// The changes that it has yet to hear of, and the replica of each.
    owed: BTreeMap<Change, u64>,
    heard: BTreeMap<Change, Instant>,
}

impl Audit {
    pub(super) fn new(cap: usize, memory: Duration) -> Self {
        Self { cap, memory, listens: BTreeMap::new(), published: 0, lossy: false, forgetful: false }
    }

    pub(super) fn asked(&mut self, id: ConnectionId, replica: u64, principal: Principal) {
        let (owed, heard) = Default::default();
        self.listens.insert(id, Listen { replica, principal, open: false, owed, heard });
    }

    /// Gives the replica that the listen was on.
    pub(super) fn left(&mut self, id: ConnectionId) -> Option<u64> {
        self.listens.remove(&id).map(|listen| listen.replica)
    }

    /// A change unlike any before it.
    pub(super) fn change(&mut self, from: u64) -> Change {
        self.published += 1;
        let change = Change::updated(format!("{TOPIC}/{}", self.published));
        for listen in self.listens.values_mut().filter(|listen| listen.open) {
            listen.owed.insert(change.clone(), from);
        }
        change
    }

    /// Only a replica that has heard from the dead one lately can miss it.
    pub(super) fn killed(
        &mut self,
        dead: u64,
        now: Instant,
        last_heard: impl Fn(u64) -> Option<Instant>,
    ) {
        self.listens.retain(|_, listen| listen.replica != dead);
        for listen in self.listens.values_mut() {
            if last_heard(listen.replica).is_none_or(|at| at + self.memory <= now) {
                listen.owed.retain(|_, from| *from != dead);
            }
        }
    }

    pub(super) fn told(&mut self, now: Instant, id: ConnectionId, answer: &Answer) -> Verdict {
        let Some(listen) = self.listens.get_mut(&id) else {
            violated!(ACK_FIRST, "{answer:?} for {id:?}, which is over");
        };
        match answer {
            Answer::Granted { .. } => {
                ensure!(!listen.open, ACK_FIRST, "{id:?} is granted twice");
                listen.open = true;
                return if self.forgetful { Ok(()) } else { self.check_cap() };
            }
            Answer::Changes { changes, .. } => {
                ensure!(listen.open, ACK_FIRST, "{changes:?} for {id:?}");
                for change in changes.iter().filter_map(change_in) {
                    if change == Change::updated(TOPIC) {
                        let excused = self.lossy || self.memory <= now.since_origin();
                        ensure!(excused, ONCE, "{id:?} is resynced for nothing");
                        listen.owed.clear();
                    } else {
                        let before = listen.heard.insert(change.clone(), now);
                        ensure!(
                            before.is_none_or(|at| at + self.memory <= now),
                            ONCE,
                            "{change:?}"
                        );
                        listen.owed.remove(&change);
                    }
                }
                return Ok(());
            }
            Answer::Refused { .. } => ensure!(!listen.open || self.forgetful, STAYS, "{listen:?}"),
            Answer::Overflowed { .. } => violated!(STAYS, "{listen:?} has read all"),
            Answer::Ended { .. } => {}
        }
        self.listens.remove(&id);
        Ok(())
    }

    pub(super) fn check_cap(&self) -> Verdict {
        let open = || self.listens.values().filter(|listen| listen.open);
        for Listen { principal, .. } in open() {
            let theirs = open().filter(|other| other.principal == *principal).count();
            ensure!(theirs <= self.cap, CAP, "{principal} has {theirs} listens");
        }
        Ok(())
    }

    /// A replica's own listeners never wait for the bus.
    pub(super) fn check_heard_locally(&self) -> Verdict {
        for listen in self.listens.values() {
            ensure!(listen.owed.values().all(|from| *from != listen.replica), FRESH, "{listen:?}");
        }
        Ok(())
    }

    pub(super) fn check_nothing_owed(&self) -> Verdict {
        for listen in self.listens.values() {
            ensure!(listen.open, ENDS, "{listen:?} got no answer");
            ensure!(listen.owed.is_empty(), FRESH, "{listen:?}");
        }
        Ok(())
    }

    pub(super) fn listens(&self) -> impl Iterator<Item = (ConnectionId, u64)> {
        self.listens.iter().map(|(id, listen)| (*id, listen.replica))
    }
}

fn change_in(notification: &Json) -> Option<Change> {
    match Message::decode(notification.clone().into_bytes(), usize::MAX).ok()? {
        Message::Notification(it) => messages::change(&it.method, &it.params),
        _ => None,
    }
}
