//! A client whose server answers with text that was prepared beforehand.

use std::collections::VecDeque;
use std::sync::Arc;

use mcp_proto::client::{
    Action, CallId, Client, Config, Event, ExchangeId, PipeId, Reply, Request, TransportKind,
};
use mcp_proto::wire::{Headers, ResponseHead, header};
use serde_json::json;

use crate::driven::{Driven, Recording};

pub struct Rig {
    /// The last subscription that was given an update.
    pub updated: Option<CallId>,
    client: Driven<Client>,
    pipe: PipeId,
    unanswered: VecDeque<Sent>,
    reply: Option<Reply>,
    calls: u64,
}

pub struct Sent {
    pub id: u64,
    exchange: Option<ExchangeId>,
}

impl Sent {
    /// Parsing the message would cost as much as the client does.
    fn new(message: &[u8], exchange: Option<ExchangeId>) -> Self {
        let key = br#""id":"#;
        let at = message.windows(key.len()).position(|text| text == key).expect("a request");
        let digits = message[at + key.len()..].iter().take_while(|byte| byte.is_ascii_digit());
        Self { id: digits.fold(0, |id, digit| id * 10 + u64::from(digit - b'0')), exchange }
    }
}

impl Rig {
    pub fn connected(transport: TransportKind, recording: Recording) -> Self {
        let config = Arc::new(Config::new(transport, "bench", "0"));
        let mut rig = Self {
            updated: None,
            client: Driven::new(config, recording.encoder().as_mut()),
            pipe: PipeId(0),
            unanswered: VecDeque::new(),
            reply: None,
            calls: 0,
        };
        rig.tell(Event::connect());
        let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
        let greeting = json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities});
        rig.answer_oldest(&greeting.to_string());
        rig
    }

    pub fn next_call(&mut self) -> CallId {
        self.calls += 1;
        CallId(self.calls)
    }

    pub fn call(&mut self, request: Request) {
        let call = self.next_call();
        self.tell(Event::call(call, request));
    }

    pub fn take_reply(&mut self) -> Reply {
        self.reply.take().expect("a reply")
    }

    pub fn take_oldest(&mut self) -> Sent {
        self.unanswered.pop_front().expect("a request")
    }

    pub fn answer_oldest(&mut self, result: &str) {
        let Sent { id, exchange } = self.take_oldest();
        let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"#);
        let response = [&start, result, "}\n"].concat();
        let Some(exchange) = exchange else { return self.receive(response) };
        let headers = Headers::received([(header::CONTENT_TYPE, "application/json")]);
        self.tell(Event::head(exchange, ResponseHead::new(200, headers)));
        self.tell(Event::body(exchange, response));
        self.tell(Event::end(exchange));
    }

    pub fn receive(&mut self, line: String) {
        self.tell(Event::read(self.pipe, line));
    }

    pub fn tell(&mut self, event: Event) {
        self.client.handle(event);
        while let Some(action) = self.client.poll_action() {
            match action {
                Action::Open { pipe } => self.pipe = pipe,
                Action::Write { pipe, bytes } => {
                    self.unanswered.push_back(Sent::new(&bytes, None));
                    self.client.handle(Event::written(pipe));
                }
                Action::Http { exchange, body, .. } => {
                    self.unanswered.push_back(Sent::new(&body, Some(exchange)));
                }
                Action::Settled { outcome, .. } => self.reply = Some(outcome.unwrap()),
                Action::Update { call, .. } => self.updated = Some(call),
                _ => {}
            }
        }
    }
}
