//! The call table. An entry owns all that its call has started.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use super::cache::Ticket;
use super::clock::Clock;
use super::ids::Counter;
use super::listen::Subscription;
use super::reconnect::Chain;
use super::task::Task;
use super::tools::Definition;
use super::walk::Walk;
use super::{CallId, ExchangeId, InputId, Request};
use crate::Instant;
use crate::wire::{Object, RequestId, Response};

/// Names an entry, and says who hears of its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Own(Job, u64),
    App(CallId),
}

/// Why the client makes a call of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    /// `server/discover`, `initialize` or `notifications/initialized`.
    Handshake,
    /// Repeats the log level or a resource subscription for a new session.
    Restore,
    /// Lists the tools for this call, which waits.
    Learn(CallId),
    /// A cancellation or a reply. Nobody waits for it.
    Errand,
}

impl Key {
    pub(super) fn app(self) -> Option<CallId> {
        match self {
            Self::App(id) => Some(id),
            Self::Own(..) => None,
        }
    }

    pub(super) fn job(self) -> Option<Job> {
        match self {
            Self::Own(job, _) => Some(job),
            Self::App(_) => None,
        }
    }

    /// Whether the call must wait for the handshake.
    pub(super) fn needs_handshake(self) -> bool {
        matches!(self, Self::App(_) | Self::Own(Job::Learn(_), _))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) request: Box<Request>,
    pub(super) work: Work,
    pub(super) state: State,
    /// What to send next in place of the request's own method and params.
    pub(super) step: Option<(&'static str, Object)>,
    /// Members to add to the params: a cursor, or what an input round gave.
    pub(super) extra: Object,
    /// The connection that the call last went on with.
    pub(super) epoch: u64,
    pub(super) clock: Clock,
    pub(super) deadline: Option<Instant>,
    pub(super) wake: Option<Instant>,
    /// Whether a request before the current one may have run.
    pub(super) has_run: bool,
    pub(super) retried: Retried,
    pub(super) ticket: Option<Ticket>,
    pub(super) definition: Option<Definition>,
    pub(super) rounds: usize,
    pub(super) questions: BTreeSet<InputId>,
    pub(super) answers: Vec<(String, Object)>,
}

/// What a call does with its responses.
#[derive(Clone, Debug)]
pub(super) enum Work {
    Single,
    /// Carries the answer to a server's request.
    Reply(Box<Response>),
    Walk(Box<Walk>),
    Task(Box<Task>),
    Subscription(Box<Subscription>),
}

/// What a call is waiting for.
#[derive(Clone, Debug)]
pub(super) enum State {
    Connection,
    Store,
    /// The tools, which this other call lists.
    Definition(Key),
    /// Its turn on the pipe, under this number in the outbox.
    Queued(u64),
    Response(Flight),
    Input,
    /// Its wake timer: a task's next poll, or a watch's next attempt.
    Timer,
    /// Unstamped notifications. Only an open watch on a legacy connection has no request in flight.
    Changes,
}

/// One message on its way, and the response to it.
#[derive(Clone, Debug)]
pub(super) struct Flight {
    /// Its id, if it is a request.
    pub(super) wire: Option<u64>,
    pub(super) fate: Fate,
    pub(super) exchange: Option<ExchangeId>,
    pub(super) chain: Chain,
}

/// What the server has made of a request, as far as the client knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Running,
    /// It never arrived, or was turned away unread.
    Refused,
    Over,
}

/// The second chances that a call has used.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Retried {
    pub(super) session: bool,
    pub(super) version: bool,
    pub(super) headers: bool,
    pub(super) definition: bool,
    pub(super) authorizations: u32,
}

impl Call {
    pub(super) fn new(request: Box<Request>, work: Work, clock: Clock, epoch: u64) -> Self {
        Self {
            request,
            work,
            state: State::Connection,
            step: None,
            extra: Object::new(),
            epoch,
            clock,
            deadline: None,
            wake: None,
            has_run: false,
            retried: Retried::default(),
            ticket: None,
            definition: None,
            rounds: 0,
            questions: BTreeSet::new(),
            answers: Vec::new(),
        }
    }

    /// The method and params of the next or current message.
    pub(super) fn message(&self) -> (&str, &Object) {
        match &self.step {
            Some((method, params)) => (method, params),
            None => (&self.request.method, &self.request.params),
        }
    }

    pub(super) fn flight(&mut self) -> Option<&mut Flight> {
        match &mut self.state {
            State::Response(flight) => Some(flight),
            _ => None,
        }
    }

    pub(super) fn subscription(&mut self) -> Option<&mut Subscription> {
        match &mut self.work {
            Work::Subscription(subscription) => Some(subscription),
            _ => None,
        }
    }

    /// Whether the call outlives its connection: a task, or a watch that has opened.
    pub(super) fn is_durable(&self) -> bool {
        match &self.work {
            Work::Task(_) => true,
            Work::Subscription(subscription) => subscription.is_durable(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Calls {
    entries: BTreeMap<Key, Box<Call>>,
    pub(super) by_wire: BTreeMap<u64, Key>,
    pub(super) wire_ids: Counter,
    /// Numbers own calls, and places in the outbox.
    pub(super) serials: Counter,
    pub(super) plain: usize,
    pub(super) subscriptions: usize,
    pub(super) own: usize,
}

impl Calls {
    pub(super) fn get(&mut self, key: Key) -> Option<&mut Call> {
        self.entries.get_mut(&key).map(|call| &mut **call)
    }

    pub(super) fn flight(&mut self, key: Key) -> Option<&mut Flight> {
        self.get(key)?.flight()
    }

    pub(super) fn subscription(&mut self, key: Key) -> Option<&mut Subscription> {
        self.get(key)?.subscription()
    }

    pub(super) fn set_fate(&mut self, key: Key, fate: Fate) {
        if let Some(flight) = self.flight(key) {
            flight.fate = fate;
        }
    }

    /// The call that waits for a response with this id.
    pub(super) fn awaiting(&self, id: &RequestId) -> Option<Key> {
        self.by_wire.get(&id.counter()?).copied()
    }

    pub(super) fn insert(&mut self, key: Key, call: Call) {
        *self.count(key, &call) += 1;
        self.entries.insert(key, Box::new(call));
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Box<Call>> {
        let call = self.entries.remove(&key)?;
        *self.count(key, &call) -= 1;
        Some(call)
    }

    /// A snapshot, for the rare events that concern every call.
    pub(super) fn keys(&self, wanted: impl Fn(Key, &Call) -> bool) -> Vec<Key> {
        self.entries.iter().filter(|(key, call)| wanted(**key, call)).map(|(key, _)| *key).collect()
    }

    pub(super) fn first_of(&self, job: Job) -> Option<Key> {
        self.entries.range(Key::Own(job, 0)..=Key::Own(job, u64::MAX)).map(|(key, _)| *key).next()
    }

    fn count(&mut self, key: Key, call: &Call) -> &mut usize {
        match (key, &call.work) {
            (Key::Own(..), _) => &mut self.own,
            (Key::App(_), Work::Subscription(_)) => &mut self.subscriptions,
            (Key::App(_), _) => &mut self.plain,
        }
    }
}
