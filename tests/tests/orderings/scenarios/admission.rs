//! Listens race for slots while their clients cancel or leave and the server shuts down.
//!
//! The simulator's own model of the two caps judges every answer of the hub. At the end of each
//! ordering, all mail is delivered, and then only listens that are still wanted may hold a slot.

use bytes::Bytes;
use mcp_proto::model::Change;
use mcp_proto::server::{Action, ConnectionId, DispatchId, Event, ExchangeId, Principal};
use mcp_proto::sim::{CheckedServer, Mail, Tape};
use mcp_proto::wire::{Headers, HttpMethod, RequestHead, header, method};

use crate::explore::{Outcome, World, explore};
use crate::system::server_config;

const LISTEN: &str = r#"{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#;
const CANCEL: &str =
    r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#;

#[derive(Clone, Copy, Debug)]
enum Move {
    Resolve(&'static str),
    /// Cancels on a pipe, and disconnects on HTTP.
    GiveUp(&'static str),
    /// The connection's task is dropped.
    Vanish(&'static str),
    Deliver(Mail),
    Publish,
    Shutdown,
}

#[derive(Clone)]
struct Listener {
    name: &'static str,
    connection: ConnectionId,
    exchange: Option<ExchangeId>,
    resolving: Option<DispatchId>,
    may_vanish: bool,
    gone: bool,
}

#[derive(Clone)]
struct Admission {
    server: CheckedServer,
    listeners: Vec<Listener>,
    extras: Vec<Move>,
}

impl Admission {
    /// There is room for two listens in all and one for each principal. A listener's name is its
    /// principal's and its transport's.
    fn new(names: &[&'static str], extras: &[Move], tape: Option<&Tape>) -> Self {
        let mut config = server_config();
        config.limits.max_subscriptions = 2;
        config.limits.max_subscriptions_per_principal = Some(1);
        let mut server = CheckedServer::new(config, tape);
        let listeners = names.iter().map(|name| listen(&mut server, name)).collect();
        Self { server, listeners, extras: extras.into() }
    }

    fn listener(&mut self, name: &str) -> &mut Listener {
        self.listeners.iter_mut().find(|it| it.name == name).expect("a listener")
    }

    /// Every client reads at once.
    fn give_credit(&mut self) -> Outcome {
        while let Some((connection, action)) = self.server.poll_action() {
            match action {
                Action::Write(_) => self.server.handle(connection, [Event::written()])?,
                Action::Send { exchange, .. } => {
                    self.server.handle(connection, [Event::sent(exchange)])?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn listen(server: &mut CheckedServer, name: &'static str) -> Listener {
    let (connection, exchange) = if name.ends_with("pipe") {
        let connection = server.open(None).unwrap();
        server.handle(connection, [Event::read(format!("{LISTEN}\n"))]).unwrap();
        (connection, None)
    } else {
        let headers = Headers::new()
            .with(header::HOST, "localhost")
            .with(header::CONTENT_TYPE, "application/json")
            .with(header::PROTOCOL_VERSION, "2026-07-28")
            .with(header::METHOD, method::LISTEN);
        let head = RequestHead::new(HttpMethod::Post, headers);
        let (connection, exchange) = server.request(head, Bytes::from(LISTEN), None).unwrap();
        (connection, Some(exchange))
    };
    let mut resolving = None;
    while let Some((_, action)) = server.poll_action() {
        if let Action::Resolve(request) = action {
            resolving = Some(request.dispatch());
        }
    }
    assert!(resolving.is_some(), "the listen reaches the resolver");
    Listener { name, connection, exchange, resolving, may_vanish: exchange.is_some(), gone: false }
}

impl World for Admission {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let mut moves = self.extras.clone();
        for listener in &self.listeners {
            moves.extend(listener.resolving.map(|_| Move::Resolve(listener.name)));
            if !listener.gone {
                moves.push(Move::GiveUp(listener.name));
                moves.extend(listener.may_vanish.then_some(Move::Vanish(listener.name)));
            }
        }
        moves.extend(self.server.mail().into_iter().map(Move::Deliver));
        moves
    }

    fn describe(next: &Move) -> String {
        match next {
            Move::Deliver(mail) => mail.to_string(),
            other => format!("{other:?}"),
        }
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        match *next {
            Move::Resolve(name) => {
                let Listener { connection, resolving, .. } = self.listener(name);
                let principal = name.split(' ').next().map(Principal::from);
                let (connection, event) =
                    (*connection, resolving.take().map(|it| Event::resolved(it, principal)));
                self.server.handle(connection, event)?;
            }
            Move::GiveUp(name) | Move::Vanish(name) => {
                self.listener(name).gone = true;
                let Listener { connection, exchange, .. } = *self.listener(name);
                match (next, exchange) {
                    (Move::Vanish(_), _) => self.server.drop_connection(connection),
                    (_, Some(exchange)) => {
                        self.server.handle(connection, [Event::disconnected(exchange)])?
                    }
                    (_, None) => {
                        self.server.handle(connection, [Event::read(format!("{CANCEL}\n"))])?
                    }
                }
            }
            Move::Deliver(mail) => self.server.deliver(mail)?,
            Move::Publish => {
                self.extras.retain(|it| !matches!(it, Move::Publish));
                self.server.publish(Change::Tools)?;
            }
            Move::Shutdown => {
                self.extras.retain(|it| !matches!(it, Move::Shutdown));
                self.server.shutdown()?;
            }
        }
        self.give_credit()
    }

    fn finish(&mut self) -> Outcome {
        while let Some(&mail) = self.server.mail().first() {
            self.apply(&Move::Deliver(mail))?;
        }
        Ok(self.server.finish()?)
    }
}

#[test]
fn admission_of_one_principal_with_cancel_disconnect_and_shutdown() {
    let start = |tape: Option<&Tape>| {
        Admission::new(&["ann on a pipe", "ann over HTTP"], &[Move::Publish, Move::Shutdown], tape)
    };
    explore("admission: cancel, disconnect, shutdown", 6, start).require(30_000);
}

#[test]
fn admission_of_three_principals_to_two_slots() {
    let start = |tape: Option<&Tape>| {
        let mut world =
            Admission::new(&["ann on a pipe", "bob on a pipe", "cy over HTTP"], &[], tape);
        for name in ["ann on a pipe", "bob on a pipe", "cy over HTTP"] {
            world.apply(&Move::Resolve(name)).unwrap();
        }
        world
    };
    explore("admission: three principals, two slots", 6, start).require(20_000);
}
