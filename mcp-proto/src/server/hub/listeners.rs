//! Fan-out. A listener has at most one batch of changes under way; the rest wait here, where
//! duplicates collapse and a slow listener holds up nobody.

use alloc::collections::BTreeSet;
use alloc::vec;

use super::admission::Slot;
use super::audience::{announce, topics, uri_bytes};
use super::backlog::Backlog;
use super::{Answer, Hub};
use crate::Instant;
use crate::model::{Change, Filter};
use crate::server::ids::CallKey;
use crate::server::{ConnectionId, Refusal};
use crate::wire::Json;

/// How far a burst may take a listener that is still reading past its backlog.
const BURST_FACTOR: usize = 64;

pub(super) type Name = (ConnectionId, CallKey);

#[derive(Clone, Debug)]
pub(super) struct Listener {
    name: Name,
    /// A legacy client has none.
    slot: Option<Slot>,
    topics: BTreeSet<Change>,
    state: State,
    timer: Option<Instant>,
}

#[derive(Clone, Debug)]
enum State {
    Ready,
    Busy { since: Instant, backlog: Backlog },
}

impl Hub {
    /// Adds a listener that follows nothing, and has not yet said that it is ready.
    pub(super) fn add(&mut self, name: Name, slot: Option<Slot>) -> usize {
        let topics = BTreeSet::new();
        self.by_name.insert(name, self.listeners.vacant_key());
        self.listeners.insert(Listener { name, slot, topics, state: self.busy(), timer: None })
    }

    pub(super) fn follow_all(&mut self, key: usize, filter: &Filter) {
        let topics = topics(filter).inspect(|topic| self.audience.add(topic, key));
        self.listeners[key].topics.extend(topics);
    }

    /// The one place where a listener ends, and so where a slot is freed.
    pub(super) fn remove(&mut self, key: usize) {
        let mut listener = self.listeners.remove(key);
        self.by_name.remove(&listener.name);
        self.timers.set(key, &mut listener.timer, None);
        for topic in &listener.topics {
            self.audience.remove(topic, key);
        }
        if let Some(slot) = listener.slot {
            self.admission.give_back(slot);
            self.replica.give_back(listener.name);
        }
    }

    pub(super) fn follow(&mut self, key: usize, topic: Change) -> Result<(), Refusal> {
        let topics = &mut self.listeners[key].topics;
        let lists = topics.iter().take_while(|topic| !matches!(topic, Change::Updated(_))).count();
        let limits = &self.config.limits;
        if topics.contains(&topic) {
            return Ok(());
        }
        if topics.len() - lists >= limits.max_filter_uris {
            return Err(Refusal::TooManyUris(limits.max_filter_uris));
        }
        let own = topics.iter().chain([&topic]).map(uri_bytes).sum();
        limits.check_followed(own, self.audience.uri_bytes() + uri_bytes(&topic))?;
        self.audience.add(&topic, key);
        topics.insert(topic);
        Ok(())
    }

    pub(super) fn unfollow(&mut self, key: usize, topic: &Change) {
        self.listeners[key].topics.remove(topic);
        self.audience.remove(topic, key);
    }

    pub(super) fn publish(&mut self, change: &Change) {
        let audience = self.audience.of(change);
        if !audience.is_empty() {
            let notification = announce(change);
            for key in audience {
                self.offer(key, &notification);
            }
        }
    }

    /// Tells a listener that all it follows may have changed.
    pub(super) fn resync(&mut self, key: usize) {
        for topic in self.listeners[key].topics.clone() {
            // One of these may be what ends it.
            if self.listeners.contains(key) {
                self.offer(key, &announce(&topic));
            }
        }
    }

    /// The listener has room: it gets what has waited, or else the next change at once.
    pub(super) fn flush(&mut self, key: usize) {
        let listener = &mut self.listeners[key];
        self.timers.set(key, &mut listener.timer, None);
        if let State::Busy { backlog, .. } = core::mem::replace(&mut listener.state, State::Ready)
            && backlog.len() > 0
        {
            self.deliver(key, backlog.into_changes());
        }
    }

    /// Ends a listener gracefully, after the changes that wait for it.
    pub(super) fn finish(&mut self, key: usize) {
        self.flush(key);
        let (connection, call) = self.listeners[key].name;
        self.remove(key);
        self.tell(connection, Answer::Ended { call });
    }

    /// Ends a listener that has fallen behind. A legacy client cannot be told that, so it learns
    /// instead that all it follows may have changed.
    pub(super) fn overflow(&mut self, key: usize) {
        let listener = &mut self.listeners[key];
        let (connection, call) = listener.name;
        if listener.slot.is_some() {
            self.remove(key);
            return self.tell(connection, Answer::Overflowed { call });
        }
        self.timers.set(key, &mut listener.timer, None);
        let mut backlog = Backlog::default();
        for topic in &listener.topics {
            backlog.push(&announce(topic));
        }
        listener.state = State::Busy { since: self.now, backlog };
    }

    fn offer(&mut self, key: usize, notification: &Json) {
        let listener = &mut self.listeners[key];
        let State::Busy { since, backlog } = &mut listener.state else {
            return self.deliver(key, vec![notification.clone()]);
        };
        backlog.push(notification);
        let limit = self.config.limits.max_backlog;
        if backlog.len() <= limit {
            return;
        }
        let stalled_at = *since + self.config.timeouts.burst;
        if stalled_at <= self.now || backlog.len() > limit.saturating_mul(BURST_FACTOR) {
            self.overflow(key);
        } else {
            self.timers.set(key, &mut listener.timer, Some(stalled_at));
        }
    }

    fn deliver(&mut self, key: usize, changes: vec::Vec<Json>) {
        self.listeners[key].state = self.busy();
        let (connection, call) = self.listeners[key].name;
        self.tell(connection, Answer::Changes { call, changes });
    }

    fn busy(&self) -> State {
        State::Busy { since: self.now, backlog: Backlog::default() }
    }
}
