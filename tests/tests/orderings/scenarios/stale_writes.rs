//! Fetches of one key race each other, invalidations and two resets.
//!
//! Each fetch has its own value. After every move a copy of the client is asked for the key, and
//! must give exactly what the reference model holds: a wrong write cannot hide behind a later one.

use mcp_proto::client::{Action, CacheMode, CallId, Era, Event, Request, Update};
use mcp_proto::model::Filter;
use mcp_proto::sim::Tape;
use mcp_proto::wire::{Headers, method};

use crate::explore::{Outcome, World, check, explore};
use crate::peer::{Peer, Posted, object, outcome, posted};

const LISTEN: u64 = 100;
const PROBE: u64 = 101;
const PING: u64 = 102;
const RESETS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Move {
    StartFetch(usize),
    AnswerFetch(usize),
    AnnounceChange,
    Reset(Reset),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reset {
    /// A legacy session is renewed. Calls in the old one may still be answered.
    NewSession,
    /// The results are private, and the credentials become another user's.
    NewUser,
}

#[derive(Clone, Copy)]
enum Subject {
    Tools,
    Resource,
}

#[derive(Clone)]
struct StaleWrites {
    peer: Peer,
    subject: Subject,
    reset: Reset,
    listen: Option<Posted>,
    /// By number; `None` once answered.
    fetches: Vec<Option<Posted>>,
    fetches_left: usize,
    changes_left: usize,
    resets_left: usize,
    /// The model: fetches before this number may not write, and this one's value is cached.
    first_fresh: usize,
    cached: Option<usize>,
}

impl StaleWrites {
    fn new(subject: Subject, reset: Reset, tape: Option<&Tape>) -> Self {
        let era = if reset == Reset::NewSession { Era::Legacy } else { Era::Modern };
        let mut peer = Peer::connected(era, tape);
        let listen = (era == Era::Modern).then(|| open_listen(&mut peer));
        Self {
            peer,
            subject,
            reset,
            fetches_left: if listen.is_some() { 3 } else { 4 },
            changes_left: usize::from(listen.is_some()),
            listen,
            fetches: Vec::new(),
            resets_left: RESETS,
            first_fresh: 0,
            cached: None,
        }
    }

    fn request(&self) -> Request {
        match self.subject {
            Subject::Tools => Request::new(method::TOOLS_LIST, object("{}")),
            Subject::Resource => Request::new(method::RESOURCES_READ, object(r#"{"uri":"a:"}"#)),
        }
    }

    fn value(&self, fetch: usize) -> String {
        match self.subject {
            Subject::Tools => {
                format!(r#""tools":[{{"name":"{fetch}","inputSchema":{{"type":"object"}}}}]"#)
            }
            Subject::Resource => format!(r#""contents":[{{"uri":"a:","text":"{fetch}"}}]"#),
        }
    }

    fn spoil(&mut self) {
        (self.first_fresh, self.cached) = (self.fetches.len(), None);
    }

    /// The original is asked when a copy disagrees, since only it is on tape.
    fn check_cache(&mut self) -> Outcome {
        self.probe(self.peer.clone()).or_else(|_| {
            let copy = self.peer.clone();
            let original = std::mem::replace(&mut self.peer, copy);
            self.probe(original)
        })
    }

    fn probe(&self, mut peer: Peer) -> Outcome {
        let actions = peer.tell(Event::call(CallId(PROBE), self.request()))?;
        let served = outcome(&actions, PROBE).map(|it| it.as_ref().map(|it| it.result.to_string()));
        let agrees = match (&served, self.cached) {
            (Some(Ok(served)), Some(fetch)) => served.contains(&self.value(fetch)),
            (served, cached) => served.is_none() && cached.is_none(),
        };
        check!(agrees, "the cache should hold fetch {:?}, and gives {served:?}", self.cached);
        Ok(())
    }
}

fn open_listen(peer: &mut Peer) -> Posted {
    let filter = Filter::new().tools().resource("a:");
    let listen = posted(&peer.tell(Event::listen(CallId(LISTEN), filter, None)).unwrap()).unwrap();
    let honored = r#""notifications":{"toolsListChanged":true,"resourceSubscriptions":["a:"]},"#;
    peer.begin_stream(listen.exchange).unwrap();
    peer.notify(&listen, method::ACKNOWLEDGED, honored).unwrap();
    peer.tell(Event::next(CallId(LISTEN))).unwrap();
    listen
}

impl World for StaleWrites {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let started = self.fetches.len();
        let waiting = (0..started).filter(|&fetch| self.fetches[fetch].is_some());
        (waiting.map(Move::AnswerFetch))
            .chain((self.fetches_left > 0).then_some(Move::StartFetch(started)))
            .chain((self.changes_left > 0).then_some(Move::AnnounceChange))
            .chain((self.resets_left > 0).then_some(Move::Reset(self.reset)))
            .collect()
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        match *next {
            Move::StartFetch(fetch) => {
                self.fetches_left -= 1;
                let mut request = self.request();
                request.cache = CacheMode::Refresh;
                let actions = self.peer.tell(Event::call(CallId(fetch as u64), request))?;
                self.fetches.push(Some(posted(&actions).ok_or("the fetch was not sent")?));
            }
            Move::AnswerFetch(fetch) => {
                let posted = self.fetches[fetch].take().expect("a waiting fetch");
                let scope = if self.reset == Reset::NewUser { "private" } else { "public" };
                let value = self.value(fetch);
                let members = format!(r#"{value},"ttlMs":60000,"cacheScope":"{scope}""#);
                let actions = self.peer.answer(&posted, &members)?;
                let reply = outcome(&actions, fetch as u64).and_then(|it| it.as_ref().ok());
                let is_its_own = reply.is_some_and(|it| it.result.to_string().contains(&value));
                check!(is_its_own, "the caller gets its result, stale or not, but: {actions:?}");
                self.cached = self.cached.max(Some(fetch).filter(|it| *it >= self.first_fresh));
            }
            Move::AnnounceChange => {
                self.changes_left -= 1;
                let listen = self.listen.clone().expect("a listen");
                let (method, members) = match self.subject {
                    Subject::Tools => (method::TOOLS_CHANGED, ""),
                    Subject::Resource => (method::RESOURCE_UPDATED, r#""uri":"a:","#),
                };
                let actions = self.peer.notify(&listen, method, members)?;
                let changed =
                    |it: &Action| matches!(it, Action::Update { update: Update::Changed(_), .. });
                check!(actions.iter().any(changed), "the consumer heard nothing: {actions:?}");
                self.spoil();
            }
            Move::Reset(Reset::NewUser) => {
                self.resets_left -= 1;
                self.peer.tell(Event::user_changed(None))?;
                self.spoil();
            }
            Move::Reset(Reset::NewSession) => {
                self.resets_left -= 1;
                let ping = posted(&self.peer.call(PING, method::PING, "{}")?).ok_or("no ping")?;
                let refused = self.peer.respond(ping.exchange, 404, Headers::new(), "")?;
                let again = posted(&self.peer.shake_hands(refused)?).ok_or("no second ping")?;
                self.peer.answer(&again, "")?;
                self.spoil();
            }
        }
        self.check_cache()
    }

    fn finish(&mut self) -> Outcome {
        Ok(self.peer.client.finish().map(drop)?)
    }
}

#[test]
fn stale_writes_across_changes_and_users() {
    for (name, subject) in [("a list", Subject::Tools), ("a resource", Subject::Resource)] {
        let start = |tape: Option<&Tape>| StaleWrites::new(subject, Reset::NewUser, tape);
        explore(&format!("stale writes: {name}, a change, two users"), 9, start).require(3_700);
    }
}

#[test]
fn stale_writes_across_sessions() {
    for (name, subject) in [("a list", Subject::Tools), ("a resource", Subject::Resource)] {
        let start = |tape: Option<&Tape>| StaleWrites::new(subject, Reset::NewSession, tape);
        explore(&format!("stale writes: {name}, two new sessions"), 10, start).require(3_700);
    }
}
