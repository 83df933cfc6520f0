//! The requests to the store, one at a time for each address.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use core::time::Duration;

use super::address::Address;
use super::format::{self, WallClock};
use super::marks::Marks;
use super::request::{StoreAnswer, StoreId, StoreOperation, StoreOutcome, StoreRequest};
use crate::Instant;
use crate::client::cache::config::StoreConfig;
use crate::client::cache::entry::{Entry, MAX_TTL};
use crate::client::cache::ticket::TicketId;

/// Keeps this client from reading an address whose value it knows to be out of date.
///
/// An address is not read while a write to it is under way or a delete of it has failed, and a
/// get that a write has overtaken finds nothing.
#[derive(Clone, Debug)]
pub(super) struct Lanes {
    config: StoreConfig,
    lanes: BTreeMap<Address, Lane>,
    running: BTreeMap<StoreId, Address>,
    requests: VecDeque<StoreRequest>,
    next_id: u64,
    /// The bytes of all puts, running or waiting.
    put_bytes: usize,
    /// Invalidated addresses that may still hold their value. None of them has a lane.
    failed: BTreeSet<Address>,
    /// Until when the store may hold an invalidated value that `failed` had no room for.
    distrusted_until: Option<Instant>,
    pub(super) marks: Marks,
    clock: Option<WallClock>,
}

/// The request that runs for one address, and what follows it.
#[derive(Clone, Debug)]
struct Lane {
    running: Running,
    /// Only the last write matters, so it replaces any other that waits.
    next: Option<Write>,
    /// The stored value was invalidated, and not just replaced.
    invalidated: bool,
}

#[derive(Clone, Debug)]
enum Running {
    Get { readers: BTreeSet<TicketId>, overdue: Instant },
    Write { bytes: usize },
}

#[derive(Clone, Debug)]
pub(super) enum Write {
    Put { entry: Entry, fetched: Instant },
    Delete,
}

impl Write {
    fn bytes(&self) -> usize {
        match self {
            Self::Put { entry, .. } => entry.len(),
            Self::Delete => 0,
        }
    }
}

/// How a get ended.
#[derive(Debug)]
pub(super) enum Got {
    Entry(Entry),
    /// The address holds nothing of use.
    Nothing,
    /// The store failed, or the result changed meanwhile.
    Unknown,
}

impl Lanes {
    pub(super) fn new(config: &StoreConfig) -> Self {
        Self {
            config: config.clone(),
            lanes: BTreeMap::new(),
            running: BTreeMap::new(),
            requests: VecDeque::new(),
            next_id: 0,
            put_bytes: 0,
            failed: BTreeSet::new(),
            distrusted_until: None,
            marks: Marks::new(),
            clock: None,
        }
    }

    /// Starts a get or joins the one that runs. False if the address cannot be read now.
    pub(super) fn get(&mut self, now: Instant, address: &Address, reader: TicketId) -> bool {
        if self.distrusted_until.is_some_and(|until| now < until) || self.failed.contains(address) {
            return false;
        }
        let full = self.is_full();
        match self.lanes.get_mut(address) {
            Some(Lane { running: Running::Get { readers, overdue }, next: None, .. })
                if now < *overdue =>
            {
                readers.insert(reader)
            }
            None if !full => {
                let overdue = now + self.config.read_timeout;
                let running = Running::Get { readers: [reader].into(), overdue };
                let lane = Lane { running, next: None, invalidated: false };
                self.send(address.clone(), lane, StoreOperation::Get);
                true
            }
            _ => false,
        }
    }

    pub(super) fn leave(&mut self, address: &Address, reader: TicketId) {
        if let Some(Lane { running: Running::Get { readers, .. }, .. }) =
            self.lanes.get_mut(address)
        {
            readers.remove(&reader);
        }
    }

    /// Replaces the value of `address`. A put that there is no room for becomes a delete.
    pub(super) fn write(&mut self, now: Instant, address: Address, write: Write) {
        let fits = write.bytes() <= self.config.max_pending_bytes - self.put_bytes;
        let invalidated = self.failed.remove(&address);
        self.enqueue(now, address, if fits { write } else { Write::Delete }, invalidated);
    }

    pub(super) fn invalidate(&mut self, now: Instant, address: Address) {
        self.marks.set(now, address.slot);
        self.failed.remove(&address);
        self.enqueue(now, address, Write::Delete, true);
    }

    /// Moves the lane on. If the answer ends a get, gives its readers and what it got.
    pub(super) fn handle_answer(
        &mut self,
        now: Instant,
        answer: StoreAnswer,
    ) -> Option<(BTreeSet<TicketId>, Got)> {
        let address = self.running.remove(&answer.id)?;
        let Lane { running, next, invalidated } = self.lanes.remove(&address)?;
        let clock = *self.clock.insert(WallClock { at: now, unix_ms: answer.unix_ms });
        let failed = answer.outcome == StoreOutcome::Failed;

        let got = match (running, answer.outcome) {
            (Running::Write { bytes }, _) => {
                self.put_bytes -= bytes;
                if failed {
                    self.marks.set(now, address.slot);
                }
                None
            }
            (Running::Get { readers, .. }, _) if failed || next.is_some() => {
                Some((readers, Got::Unknown))
            }
            (Running::Get { readers, .. }, StoreOutcome::Found(value)) => {
                let entry = format::decode(clock, &address, value, self.marks.get(address.slot));
                Some((readers, entry.map_or(Got::Nothing, Got::Entry)))
            }
            (Running::Get { readers, .. }, _) => Some((readers, Got::Nothing)),
        };
        match next {
            Some(write) => self.start(now, address, write, invalidated),
            None if failed && invalidated => self.remember(now, address),
            None => {}
        }
        got
    }

    /// Tries one failed delete again. Each success of the store earns one, so they drain once it
    /// is back and cost nothing while it is down.
    pub(super) fn retry(&mut self, now: Instant) {
        if let Some(address) = self.failed.pop_first() {
            self.enqueue(now, address, Write::Delete, true);
        }
    }

    pub(super) fn poll(&mut self) -> Option<StoreRequest> {
        self.requests.pop_front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    fn is_full(&self) -> bool {
        self.lanes.len() >= self.config.max_pending
    }

    fn enqueue(&mut self, now: Instant, address: Address, write: Write, invalidated: bool) {
        if let Some(lane) = self.lanes.get_mut(&address) {
            lane.invalidated |= invalidated;
            self.put_bytes += write.bytes();
            self.put_bytes -= lane.next.replace(write).as_ref().map_or(0, Write::bytes);
        } else if self.is_full() {
            self.marks.set(now, address.slot);
            if invalidated {
                self.remember(now, address);
            }
        } else {
            self.put_bytes += write.bytes();
            self.start(now, address, write, invalidated);
        }
    }

    fn start(&mut self, now: Instant, address: Address, write: Write, invalidated: bool) {
        let mut bytes = write.bytes();
        let mut next = None;
        let operation = match (&write, self.clock) {
            (Write::Put { entry, fetched }, Some(clock)) => match entry.hints.expires - now {
                ttl if ttl < Duration::from_millis(1) => StoreOperation::Delete,
                ttl => StoreOperation::Put {
                    value: format::encode(clock, &address, entry, *fetched),
                    ttl,
                },
            },
            // A put needs the wall clock, which the answer to a delete will bring.
            (Write::Put { .. }, None) => {
                (bytes, next) = (0, Some(write));
                StoreOperation::Delete
            }
            (Write::Delete, _) => StoreOperation::Delete,
        };
        self.send(
            address,
            Lane { running: Running::Write { bytes }, next, invalidated },
            operation,
        );
    }

    fn send(&mut self, address: Address, lane: Lane, operation: StoreOperation) {
        let id = StoreId(self.next_id);
        self.next_id += 1;
        self.requests.push_back(StoreRequest { id, key: address.name.clone(), operation });
        self.running.insert(id, address.clone());
        self.lanes.insert(address, lane);
    }

    fn remember(&mut self, now: Instant, address: Address) {
        if self.failed.len() < self.config.max_failed_deletes {
            self.failed.insert(address);
        } else {
            self.distrusted_until = Some(now + MAX_TTL);
        }
    }
}
