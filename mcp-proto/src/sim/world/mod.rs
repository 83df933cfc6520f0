//! Clients, a server, and all that lies between them.

mod carry;
mod network;
mod step;
mod tool_calls;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use bytes::Bytes;
use hmac_sha256::Hash;

use self::network::Wire;
pub use self::step::{ClientId, Link, Step};
use self::tool_calls::ToolCalls;
use super::invariants::ENDS;
use super::violation::{Verdict, Violation, ensure, violated};
use super::{CheckedClient, CheckedServer, Tape};
use crate::Instant;
use crate::client::{self, StoreId, StoreRequest};
use crate::model::Change;
use crate::server::{self, ConnectionId, DispatchId, Principal};

/// More than any run without a livelock needs in order to come to rest.
const PATIENCE: usize = 10_000;

type Handler = dyn Fn(&server::Request, &[Change]) -> Vec<server::Event>;

/// Clients and a server in virtual time; see the [module](super).
///
/// Clones are cheap and independent, so a search can try each step on its own.
#[derive(Clone)]
pub struct Sim {
    now: Instant,
    tape: Option<Tape>,
    hosts: Vec<Host>,
    wires: BTreeMap<Link, Wire>,
    server: CheckedServer,
    handler: Rc<Handler>,
    scripts: BTreeMap<(ConnectionId, DispatchId), VecDeque<server::Event>>,
    published: Vec<Change>,
    tool_calls: ToolCalls,
    store: BTreeMap<Arc<str>, Bytes>,
    store_requests: BTreeMap<(ClientId, StoreId), StoreRequest>,
}

#[derive(Clone, Debug)]
struct Host {
    client: Rc<CheckedClient>,
    principal: Option<Principal>,
    has_child: bool,
    for_application: VecDeque<client::Action>,
}

impl Sim {
    /// Makes a server with no clients. All machines are recorded on `tape` if there is one.
    ///
    /// `handler` is given each request that the server dispatches, and the changes published so
    /// far. It returns a script: the progress, reply and other events, which then take a step each.
    pub fn new(
        config: server::Config,
        handler: impl Fn(&server::Request, &[Change]) -> Vec<server::Event> + 'static,
        tape: Option<&Tape>,
    ) -> Self {
        Self {
            now: Instant::ZERO,
            tape: tape.cloned(),
            hosts: Vec::new(),
            wires: BTreeMap::new(),
            server: CheckedServer::new(config, tape),
            handler: Rc::new(handler),
            scripts: BTreeMap::new(),
            published: Vec::new(),
            tool_calls: ToolCalls::default(),
            store: BTreeMap::new(),
            store_requests: BTreeMap::new(),
        }
    }

    /// Adds a client that the server knows as `principal`. Whatever its URL, it reaches the server
    /// as `localhost`; a child is a new connection to the same server.
    pub fn add_client(&mut self, config: client::Config, principal: Option<Principal>) -> ClientId {
        self.hosts.push(Host {
            has_child: config.transport == client::TransportKind::Child,
            client: Rc::new(CheckedClient::new(config, self.tape.as_ref())),
            principal,
            for_application: VecDeque::new(),
        });
        ClientId(self.hosts.len() - 1)
    }

    /// Gives a client an event from its application.
    pub fn handle(&mut self, client: ClientId, event: client::Event) -> Result<(), Violation> {
        self.tool_calls.made(&event);
        self.tell_client(client, event)?;
        self.carry()
    }

    /// Takes a client's next action for its application: an outcome, an update, input or a notice.
    pub fn poll_action(&mut self, client: ClientId) -> Option<client::Action> {
        self.hosts[client.0].for_application.pop_front()
    }

    /// Announces a change on the server.
    pub fn publish(&mut self, change: Change) -> Result<(), Violation> {
        self.published.push(change.clone());
        self.server.publish(change)
    }

    /// Begins to stop the server.
    pub fn shutdown(&mut self) -> Result<(), Violation> {
        self.server.shutdown()
    }

    /// The virtual time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// What could happen next with no fault and no passing of time.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (link, wire) in &self.wires {
            steps.extend(wire.can_go_up().then_some(Step::Up(*link)));
            steps.extend((!wire.down.is_empty()).then_some(Step::Down(*link)));
        }
        steps.extend(self.server.mail().into_iter().map(Step::Mail));
        steps.extend(self.scripts.keys().map(|&(at, dispatch)| Step::Handler(at, dispatch)));
        steps.extend(self.store_requests.keys().map(|&(client, id)| Step::Store(client, id)));
        steps
    }

    /// What could go wrong next. That includes [`Step::Timer`], by which all else is late.
    pub fn faults(&self) -> Vec<Step> {
        let mut faults = Vec::new();
        faults.extend(self.next_deadline().map(|_| Step::Timer));
        for (link, wire) in &self.wires {
            faults.extend(wire.can_split().then_some(Step::Split(*link)));
            faults.extend((!wire.deaf).then_some(Step::Cut(*link)));
        }
        faults.extend(self.store_requests.keys().map(|&(client, id)| Step::StoreFails(client, id)));
        faults.extend(self.server.connections().map(Step::Evict));
        faults.push(Step::Restart);
        faults
    }

    /// Lets one thing happen. A step that is not possible now does nothing.
    pub fn take(&mut self, step: Step) -> Result<(), Violation> {
        match step {
            Step::Up(link) => self.go_up(link)?,
            Step::Down(link) => self.go_down(link)?,
            Step::Mail(mail) => self.server.deliver(mail)?,
            Step::Handler(connection, dispatch) => self.run_script(connection, dispatch)?,
            Step::Store(client, id) => self.answer_from_store(client, id, true)?,
            Step::Timer => self.advance()?,
            Step::Split(link) => self.wires.get_mut(&link).into_iter().for_each(Wire::split),
            Step::Cut(link) => self.wires.get_mut(&link).into_iter().for_each(Wire::cut),
            Step::StoreFails(client, id) => self.answer_from_store(client, id, false)?,
            Step::Evict(connection) => self.evict(connection),
            Step::Restart => {
                self.server
                    .connections()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|it| self.evict(it));
                self.server = self.server.restarted();
            }
        }
        self.carry()
    }

    /// Takes `count` steps that `seed` chooses, about one in ten of them a fault, and returns them.
    pub fn run(&mut self, seed: u64, count: usize) -> Result<Vec<Step>, Violation> {
        let mut random = Hash::hash(&seed.to_be_bytes());
        (0..count)
            .map(|_| {
                random = Hash::hash(&random);
                let [die, high, low, ..] = random;
                let steps = Some(self.steps()).filter(|steps| !steps.is_empty() && die % 10 > 0);
                let choices = steps.unwrap_or_else(|| self.faults());
                let step = choices[usize::from(u16::from_be_bytes([high, low])) % choices.len()];
                self.take(step).map(|()| step)
            })
            .collect()
    }

    /// Takes [`steps`](Self::steps) until there is none. No time passes.
    pub fn settle(&mut self) -> Result<(), Violation> {
        for _ in 0..PATIENCE {
            match self.steps().first() {
                Some(&step) => self.take(step)?,
                None => return Ok(()),
            }
        }
        violated!(ENDS, "there is no end to {:?}", self.steps())
    }

    /// Stops the faults, and checks that every call ends. Then closes the clients and the server,
    /// and checks that nothing is left.
    pub fn finish(&mut self) -> Result<(), Violation> {
        self.wait_until(|sim| sim.hosts.iter().all(|host| !host.client.is_waiting()))?;
        for client in (0..self.hosts.len()).map(ClientId) {
            self.handle(client, client::Event::close())?;
        }
        self.settle()?;
        self.shutdown()?;
        self.wait_until(|sim| sim.next_deadline().is_none())?;
        ensure!(self.hosts.iter().all(|it| it.client.is_closed()), ENDS, "a client never closed");
        self.server.check_empty()
    }

    fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Verdict {
        for _ in 0..PATIENCE {
            self.settle()?;
            if done(self) {
                return Ok(());
            }
            self.take(Step::Timer)?;
        }
        violated!(ENDS, "still waiting after {:?}", self.now.since_origin())
    }

    fn next_deadline(&self) -> Option<Instant> {
        let clients = self.hosts.iter().filter_map(|host| host.client.poll_timeout());
        clients.chain(self.server.poll_timeout()).min()
    }

    fn advance(&mut self) -> Verdict {
        self.now = self.now.max(self.next_deadline().unwrap_or_default());
        self.server.advance(self.now)?;
        for client in (0..self.hosts.len()).map(ClientId) {
            if self.hosts[client.0].client.poll_timeout().is_some_and(|at| at <= self.now) {
                self.tell_client(client, client::Event::tick())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (now, steps) = (self.now, self.steps());
        f.debug_struct("Sim").field("now", &now).field("steps", &steps).finish_non_exhaustive()
    }
}
