//! A hub, its connections and a catalog of echo tools, whose clients read all that they are sent.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use mcp_proto::model::{ResourcesCapability, Tool};
use mcp_proto::server::{
    Action, Catalog, Config, Connection, ConnectionId, Event, ExchangeId, HttpRoute, Hub,
    HubAction, HubEvent, Reply, Request, Routed,
};
use mcp_proto::trace::Encoder;
use mcp_proto::wire::{Headers, HttpMethod, RequestHead, header};
use serde_json::json;

use crate::driven::{Driven, Recording};

const COMMON_HEADERS: [(&str, &str); 3] = [
    (header::HOST, "127.0.0.1:8000"),
    (header::CONTENT_TYPE, "application/json"),
    (header::ACCEPT, "application/json, text/event-stream"),
];

pub struct Rig {
    pub hub: Driven<Hub>,
    config: Arc<Config>,
    catalog: Catalog<()>,
    encoder: Option<Encoder>,
    connections: HashMap<ConnectionId, Box<Driven<Connection>>>,
    running: VecDeque<(ConnectionId, Request)>,
    output: Output,
    counter: u64,
}

/// What the clients have been sent.
#[derive(Default)]
pub struct Output {
    pub bytes: usize,
    pub writes: usize,
    pub session: Option<String>,
}

impl Output {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.writes += 1;
    }
}

impl Rig {
    pub fn new(tools: usize, recording: Recording) -> Self {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        let mut catalog = Catalog::new();
        for n in 0..tools {
            catalog.insert(Tool::new(format!("echo{n}"), schema.clone()), ()).unwrap();
        }
        let mut config = Config::new("bench", "0");
        config.capabilities.resources = Some(ResourcesCapability::new().subscribe(true));
        catalog.declare(&mut config.capabilities);
        let (config, mut encoder) = (Arc::new(config), recording.encoder());
        Self {
            hub: Driven::new(config.clone(), encoder.as_mut()),
            config,
            catalog,
            encoder,
            connections: HashMap::new(),
            running: VecDeque::new(),
            output: Output::default(),
            counter: 0,
        }
    }

    pub fn connect(&mut self) -> ConnectionId {
        self.counter += 1;
        let connection = Driven::new(self.config.clone(), self.encoder.as_mut());
        self.connections.insert(ConnectionId(self.counter), Box::new(connection));
        ConnectionId(self.counter)
    }

    pub fn http(
        &mut self,
        method: HttpMethod,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> (ConnectionId, ExchangeId) {
        let headers = Headers::received(COMMON_HEADERS.iter().chain(headers).copied());
        let head = self.config.check(RequestHead::new(method, headers)).unwrap();
        let (connection, request) = match self.config.route(head, body, None) {
            HttpRoute::Serve(request) => (self.connect(), request),
            HttpRoute::Open(new) => {
                (self.connect(), new.named(u128::from(self.counter).to_le_bytes()))
            }
            HttpRoute::Forward(name, request) => (self.hub.session(&name, None).unwrap(), request),
            HttpRoute::Refuse(response) => panic!("refused: {response:?}"),
        };
        self.counter += 1;
        let exchange = ExchangeId(self.counter);
        self.tell(connection, Event::request(exchange, request));
        (connection, exchange)
    }

    /// Runs the handler of the request that has waited longest.
    pub fn finish_oldest(&mut self) {
        let (connection, request) = self.running.pop_front().expect("a dispatch");
        let reply = match self.catalog.route(&request, |_| true) {
            Routed::Tool { arguments, .. } => {
                let arguments: serde_json::Value = arguments.decode().unwrap();
                Reply::text(arguments["text"].as_str().unwrap())
            }
            other => other.into_reply(),
        };
        assert!(reply.as_result().is_ok());
        self.tell(connection, Event::reply(request.dispatch(), reply));
    }

    pub fn take_output(&mut self) -> Output {
        mem::take(&mut self.output)
    }

    pub fn tell(&mut self, connection: ConnectionId, event: Event) {
        self.step(connection, event);
        self.deliver();
    }

    pub fn tell_hub(&mut self, event: HubEvent) {
        self.hub.handle(event);
        self.deliver();
    }

    fn deliver(&mut self) {
        while let Some(action) = self.hub.poll_action() {
            if let HubAction::Deliver { connection, message } = action {
                self.step(connection, Event::hub(message));
            }
        }
    }

    fn step(&mut self, id: ConnectionId, event: Event) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.handle(event);
        while let Some(action) = connection.poll_action() {
            match action {
                Action::Dispatch(request) => self.running.push_back((id, request)),
                Action::Hub(message) => self.hub.handle(HubEvent::message(id, message)),
                Action::Write(bytes) => {
                    self.output.add(&bytes);
                    connection.handle(Event::written());
                }
                Action::Send { exchange, bytes } => {
                    self.output.add(&bytes);
                    connection.handle(Event::sent(exchange));
                }
                Action::Respond { response, .. } => {
                    assert!(response.head.is_success(), "{response:?}");
                    self.output.add(&response.body);
                    self.output.session =
                        response.head.headers.get(header::SESSION_ID).map(String::from);
                }
                Action::Closed => {
                    self.connections.remove(&id);
                    return self.hub.handle(HubEvent::gone(id));
                }
                _ => {}
            }
        }
    }
}
