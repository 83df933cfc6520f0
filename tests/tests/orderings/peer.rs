//! A real client whose HTTP server is played by the test, which can say what no sound server would.

use std::time::Duration;

use mcp_proto::Instant;
use mcp_proto::client::{
    Action, CallId, Config, Era, Error, Event, ExchangeId, Reply, Request, TransportKind,
};
use mcp_proto::sim::{CheckedClient, Tape, Violation};
use mcp_proto::wire::{Headers, Message, Object, RequestId, ResponseHead, header};

pub(crate) type Actions = Result<Vec<Action>, Violation>;

#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) client: CheckedClient,
    pub(crate) now: Instant,
    era: Era,
    sessions: u32,
}

/// A request that the client has posted.
#[derive(Clone, Debug)]
pub(crate) struct Posted {
    pub(crate) exchange: ExchangeId,
    pub(crate) id: RequestId,
}

impl Peer {
    /// A client that has finished its handshake.
    pub(crate) fn connected(era: Era, tape: Option<&Tape>) -> Self {
        let mut config = Config::new(TransportKind::http("http://localhost/mcp"), "host", "1");
        config.era = era;
        config.standalone_stream = false;
        let client = CheckedClient::new(config, tape);
        let mut peer = Self { client, now: Instant::ZERO, era, sessions: 0 };
        peer.tell(Event::connect()).and_then(|it| peer.shake_hands(it)).expect("a handshake");
        peer
    }

    pub(crate) fn tell(&mut self, event: Event) -> Actions {
        self.client.handle(self.now, event)
    }

    /// Moves the clock to the client's next deadline.
    pub(crate) fn wait(&mut self) -> Actions {
        self.now = self.client.poll_timeout().unwrap_or(self.now + Duration::from_secs(1));
        self.tell(Event::tick())
    }

    pub(crate) fn call(&mut self, call: u64, method: &'static str, params: &str) -> Actions {
        self.tell(Event::call(CallId(call), Request::new(method, object(params))))
    }

    /// Answers the client's own requests among `actions`, and those that follow. Returns the rest.
    pub(crate) fn shake_hands(&mut self, mut actions: Vec<Action>) -> Actions {
        let is_own = |action: &Action| matches!(action, Action::Http { call: None, .. });
        while let Some(index) = actions.iter().position(is_own) {
            let action = actions.remove(index);
            let Action::Http { exchange, .. } = action else { unreachable!() };
            actions.extend(match (posted(&[action]), self.era) {
                (None, _) => self.respond(exchange, 202, Headers::new(), "")?,
                (Some(posted), Era::Legacy) => {
                    self.sessions += 1;
                    let headers = json().with(header::SESSION_ID, self.sessions.to_string());
                    let body = result(&posted.id, INITIALIZED);
                    self.respond(exchange, 200, headers, &body)?
                }
                (Some(posted), _) => self.answer(&posted, DISCOVERED)?,
            });
        }
        Ok(actions)
    }

    pub(crate) fn answer(&mut self, posted: &Posted, members: &str) -> Actions {
        self.respond(posted.exchange, 200, json(), &result(&posted.id, members))
    }

    pub(crate) fn respond(
        &mut self,
        to: ExchangeId,
        status: u16,
        headers: Headers,
        body: &str,
    ) -> Actions {
        let mut actions = self.tell(Event::head(to, ResponseHead::new(status, headers)))?;
        actions.extend(self.tell(Event::body(to, body.to_owned()))?);
        actions.extend(self.tell(Event::end(to))?);
        Ok(actions)
    }

    pub(crate) fn begin_stream(&mut self, exchange: ExchangeId) -> Actions {
        let headers = Headers::new().with(header::CONTENT_TYPE, "text/event-stream");
        self.tell(Event::head(exchange, ResponseHead::new(200, headers)))
    }

    /// Sends a notification on a listen's stream. `members` end in a comma, if there are any.
    pub(crate) fn notify(&mut self, listen: &Posted, method: &str, members: &str) -> Actions {
        let meta = format!(r#""_meta":{{"io.modelcontextprotocol/subscriptionId":{}}}"#, listen.id);
        let message =
            format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{{{members}{meta}}}}}"#);
        self.tell(Event::body(listen.exchange, format!("data: {message}\n\n")))
    }
}

const INITIALIZED: &str =
    r#""protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}"#;
const DISCOVERED: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{}"#;

fn json() -> Headers {
    Headers::new().with(header::CONTENT_TYPE, "application/json")
}

pub(crate) fn object(json: &str) -> Object {
    Object::parse(json.to_owned()).expect("the test's own JSON")
}

pub(crate) fn result(id: &RequestId, members: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{members}}}}}"#)
}

/// The first request among `actions`.
pub(crate) fn posted(actions: &[Action]) -> Option<Posted> {
    actions.iter().find_map(|action| match action {
        Action::Http { exchange, body, .. } => match Message::decode(body.clone(), 128) {
            Ok(Message::Request(request)) => Some(Posted { exchange: *exchange, id: request.id }),
            _ => None,
        },
        _ => None,
    })
}

/// How `call` ended, if that is among `actions`.
pub(crate) fn outcome(actions: &[Action], call: u64) -> Option<&Result<Reply, Error>> {
    actions.iter().find_map(|action| match action {
        Action::Settled { call: settled, outcome } if settled.0 == call => Some(outcome),
        _ => None,
    })
}
