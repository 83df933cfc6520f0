//! A client in virtual time, and the words that stories are told in.

pub(super) use alloc::string::{String, ToString};
pub(super) use alloc::vec::Vec;
pub(super) use alloc::{format, vec};
pub(super) use core::time::Duration;

pub(super) use serde_json::{Value, json};

use super::transcript::Transcript;
pub(super) use crate::Instant;
pub(super) use crate::client::*;
pub(super) use crate::model::Filter;
pub(super) use crate::wire::{Headers, Object, ProtocolVersion, ResponseHead, RpcError, meta};

pub(super) const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
pub(super) const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

pub(super) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(super) fn object(value: Value) -> Object {
    Object::encode(&value).unwrap()
}

pub(super) fn request(method: &'static str, params: Value) -> Request {
    Request::new(method, object(params))
}

pub(super) fn echo() -> Request {
    request("tools/call", json!({"name": "echo"}))
}

pub(super) fn child() -> Config {
    Config::new(TransportKind::Child, "host", "1")
}

pub(super) fn http() -> Config {
    Config::new(TransportKind::http("https://example.com/mcp"), "host", "1")
}

pub(super) fn with(mut config: Config, change: impl FnOnce(&mut Config)) -> Config {
    change(&mut config);
    config
}

pub(super) fn greeting(version: ProtocolVersion) -> Value {
    let changes = json!({"listChanged": true});
    let resources = json!({"listChanged": true, "subscribe": true});
    let capabilities = json!({"tools": changes, "resources": resources});
    match version.is_modern() {
        true => json!({"supportedVersions": [version], "capabilities": capabilities}),
        false => json!({"protocolVersion": version, "capabilities": capabilities}),
    }
}

/// Fails the test if it is dropped with actions that the story has not named.
pub(super) struct Rig {
    pub(super) client: Client,
    pub(super) now: Instant,
    pub(super) log: Transcript,
    /// Every action so far.
    pub(super) actions: Vec<Action>,
    /// The server is not reading, so writes do not complete.
    pub(super) stalled: bool,
    pub(super) pipe: PipeId,
}

/// Setting out, and checking.
impl Rig {
    pub(super) fn new(config: Config) -> Self {
        let (client, log) = (Client::new(config), Transcript::default());
        Self { client, now: Instant::ZERO, log, actions: vec![], stalled: false, pipe: PipeId(0) }
    }

    /// Connected. A legacy HTTP server names the session `s1` and keeps the stream `x0` open.
    pub(super) fn connected(mut config: Config, version: ProtocolVersion) -> Self {
        config.era = if version.is_modern() { Era::Modern } else { Era::Legacy };
        let is_http = matches!(config.transport, TransportKind::Http { .. });
        let mut rig = Self::new(config);
        rig.on(Event::connect());
        match (is_http, version.is_modern()) {
            (false, _) => _ = rig.result(1, greeting(version)),
            (true, true) => _ = rig.json(1, 1, greeting(version)),
            (true, false) => _ = rig.session(1, 1, "s1", version).accept(2).stream(3),
        }
        assert_eq!(rig.log.lines.pop(), Some(format!("connected {version}")));
        let exchanges = rig.actions.iter().filter(|it| matches!(it, Action::Http { .. }));
        (rig.log.wire_base, rig.log.exchange_base) = (1, exchanges.count() as u64);
        rig.skip();
        rig
    }

    pub(super) fn on(&mut self, event: Event) -> &mut Self {
        self.client.handle(self.now, event);
        while let Some(action) = self.client.poll_action() {
            self.log.add(&action);
            match action {
                Action::Open { pipe } => self.pipe = pipe,
                Action::Write { pipe, .. } if !self.stalled => {
                    self.client.handle(self.now, Event::written(pipe));
                }
                _ => {}
            }
            self.actions.push(action);
        }
        self
    }

    /// Exactly these actions were taken since the last check.
    #[track_caller]
    pub(super) fn sees(&mut self, expected: &[&str]) -> &mut Self {
        assert_eq!(core::mem::take(&mut self.log.lines), expected);
        self
    }

    #[track_caller]
    pub(super) fn quiet(&mut self) -> &mut Self {
        self.sees(&[])
    }

    /// Passes over actions that another story is about.
    pub(super) fn skip(&mut self) -> &mut Self {
        self.log.lines.clear();
        self
    }

    /// Nothing happens for this long.
    #[track_caller]
    pub(super) fn wait(&mut self, millis: u64) -> &mut Self {
        self.now = self.now + ms(millis);
        self.on(Event::tick()).quiet()
    }

    /// The next deadline is exactly this far away, and it comes.
    #[track_caller]
    pub(super) fn after(&mut self, millis: u64) -> &mut Self {
        assert_eq!(self.reach_deadline(), ms(millis));
        self
    }

    /// The next deadline is this far away, less a jitter of under half, and it comes.
    #[track_caller]
    pub(super) fn after_about(&mut self, millis: u64) -> &mut Self {
        let waited = self.reach_deadline();
        assert!(ms(millis) / 2 < waited && waited <= ms(millis), "waited {waited:?}");
        self
    }

    #[track_caller]
    fn reach_deadline(&mut self) -> Duration {
        self.quiet();
        let deadline = self.client.poll_timeout().expect("a deadline");
        let waited = deadline - self.now;
        self.now = deadline;
        self.on(Event::tick());
        waited
    }

    /// The tables are empty and no timer is set.
    #[track_caller]
    pub(super) fn is_idle(&mut self) -> &mut Self {
        assert!(self.client.stats().is_idle(), "{:?}", self.client.stats());
        assert_eq!(self.client.poll_timeout(), None);
        self.quiet()
    }

    /// The params of the last message sent.
    pub(super) fn params(&self) -> &Value {
        &self.log.messages.last().unwrap()["params"]
    }

    /// A header of the last HTTP request.
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.log.headers.get(name)
    }

    /// The id that stories call `#n`.
    pub(super) fn id(&self, n: u64) -> u64 {
        n + self.log.wire_base
    }

    pub(super) fn x(&self, n: u64) -> ExchangeId {
        ExchangeId(n + self.log.exchange_base)
    }
}

/// The application.
impl Rig {
    pub(super) fn call(&mut self, call: u64) -> &mut Self {
        self.send(call, echo())
    }

    pub(super) fn call_within(&mut self, call: u64, millis: u64) -> &mut Self {
        self.send(call, Request { timeout: Some(ms(millis)), ..echo() })
    }

    pub(super) fn send(&mut self, call: u64, request: Request) -> &mut Self {
        self.on(Event::call(CallId(call), request))
    }

    pub(super) fn list(&mut self, call: u64) -> &mut Self {
        self.send(call, request("tools/list", json!({})))
    }

    pub(super) fn read(&mut self, call: u64, uri: &str) -> &mut Self {
        self.send(call, request("resources/read", json!({"uri": uri})))
    }

    pub(super) fn listen(&mut self, call: u64, filter: Filter) -> &mut Self {
        self.on(Event::listen(CallId(call), filter, None))
    }

    pub(super) fn watch(&mut self, call: u64, filter: Filter) -> &mut Self {
        self.on(Event::watch(CallId(call), filter, None))
    }

    pub(super) fn next(&mut self, call: u64) -> &mut Self {
        self.on(Event::next(CallId(call)))
    }

    pub(super) fn cancel(&mut self, call: u64) -> &mut Self {
        self.on(Event::cancel(CallId(call)))
    }

    pub(super) fn answer(&mut self, input: u64, result: Value) -> &mut Self {
        self.on(Event::answer(InputId(input), Ok(object(result))))
    }
}

/// Messages, for either binding.
impl Rig {
    pub(super) fn response(&self, n: u64, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id(n), "result": result})
    }

    pub(super) fn failure(&self, n: u64, code: i64, data: Value) -> Value {
        let error = json!({"code": code, "message": "no", "data": data});
        json!({"jsonrpc": "2.0", "id": self.id(n), "error": error})
    }

    pub(super) fn stamped(&self, n: u64, name: &str, mut params: Value) -> Value {
        params["_meta"] = json!({meta::SUBSCRIPTION_ID: self.id(n)});
        notification(name, params)
    }

    pub(super) fn acknowledgement(&self, n: u64, honored: Filter) -> Value {
        self.stamped(n, "subscriptions/acknowledged", json!({"notifications": honored}))
    }
}

pub(super) fn notification(name: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params})
}

pub(super) fn server_request(id: &str, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// A server on a pipe.
impl Rig {
    pub(super) fn output(&mut self, text: &str) -> &mut Self {
        self.on(Event::read(self.pipe, text.to_string()))
    }

    pub(super) fn says(&mut self, message: Value) -> &mut Self {
        self.output(&format!("{message}\n"))
    }

    pub(super) fn result(&mut self, n: u64, result: Value) -> &mut Self {
        self.says(self.response(n, result))
    }

    pub(super) fn error(&mut self, n: u64, code: i64) -> &mut Self {
        self.says(self.failure(n, code, Value::Null))
    }

    pub(super) fn progress(&mut self, n: u64, progress: u64) -> &mut Self {
        self.says(notification(
            "progress",
            json!({"progressToken": self.id(n), "progress": progress}),
        ))
    }

    pub(super) fn acknowledge(&mut self, n: u64, honored: Filter) -> &mut Self {
        self.says(self.acknowledgement(n, honored))
    }

    /// Announces on the listen `#n` that a list has changed.
    pub(super) fn changed(&mut self, n: u64, list: &str) -> &mut Self {
        self.says(self.stamped(n, &format!("{list}/list_changed"), json!({})))
    }

    pub(super) fn updated(&mut self, n: u64, uri: &str) -> &mut Self {
        self.says(self.stamped(n, "resources/updated", json!({"uri": uri})))
    }

    pub(super) fn exit(&mut self) -> &mut Self {
        let pipe = self.pipe;
        self.on(Event::pipe_ended(pipe, None)).on(Event::exited(pipe, "status 1"))
    }
}

/// A server over HTTP.
impl Rig {
    pub(super) fn head(&mut self, x: u64, status: u16, headers: &[(&str, &str)]) -> &mut Self {
        let head = ResponseHead::new(status, Headers::received(headers.iter().copied()));
        self.on(Event::head(self.x(x), head))
    }

    pub(super) fn body(&mut self, x: u64, text: &str) -> &mut Self {
        self.on(Event::body(self.x(x), text.to_string()))
    }

    pub(super) fn end(&mut self, x: u64) -> &mut Self {
        self.on(Event::end(self.x(x)))
    }

    pub(super) fn cut(&mut self, x: u64) -> &mut Self {
        self.on(Event::failed(self.x(x), true, "reset"))
    }

    pub(super) fn status(&mut self, x: u64, status: u16) -> &mut Self {
        self.head(x, status, &[]).end(x)
    }

    pub(super) fn accept(&mut self, x: u64) -> &mut Self {
        self.status(x, 202)
    }

    pub(super) fn document(&mut self, x: u64, status: u16, message: Value) -> &mut Self {
        self.head(x, status, &[("content-type", "application/json")]);
        self.body(x, &message.to_string()).end(x)
    }

    /// Answers `#n` with plain JSON.
    pub(super) fn json(&mut self, x: u64, n: u64, result: Value) -> &mut Self {
        self.document(x, 200, self.response(n, result))
    }

    pub(super) fn refuse(&mut self, x: u64, n: u64, status: u16, code: i64) -> &mut Self {
        self.document(x, status, self.failure(n, code, Value::Null))
    }

    /// Answers `initialize`.
    pub(super) fn session(
        &mut self,
        x: u64,
        n: u64,
        name: &str,
        version: ProtocolVersion,
    ) -> &mut Self {
        let response = self.response(n, greeting(version)).to_string();
        self.head(x, 200, &[("mcp-session-id", name)]).body(x, &response).end(x)
    }

    pub(super) fn stream(&mut self, x: u64) -> &mut Self {
        self.head(x, 200, &[("content-type", "text/event-stream")])
    }

    pub(super) fn event(&mut self, x: u64, message: Value) -> &mut Self {
        self.body(x, &format!("data: {message}\n\n"))
    }

    pub(super) fn result_event(&mut self, x: u64, n: u64, result: Value) -> &mut Self {
        self.event(x, self.response(n, result))
    }

    /// Opens a stream, and sends an event that has only an id.
    pub(super) fn prime(&mut self, x: u64, id: &str) -> &mut Self {
        self.stream(x).body(x, &format!("id: {id}\ndata:\n\n"))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.quiet();
        }
    }
}
