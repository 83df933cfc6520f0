//! Any events in any order, from an application and a server that follow no rule, leave the
//! client's invariants standing.

#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mcp_fuzz::{Pick, object};
use mcp_proto::Instant;
use mcp_proto::client::{
    Action, Backoff, CacheMode, CallId, Config, Era, Event, ExchangeId, InputId, PipeId,
    ProgressMode, Request, StoreAnswer, StoreConfig, StoreOperation, StoreOutcome, StoreRequest,
    TransportKind,
};
use mcp_proto::model::Filter;
use mcp_proto::sim::CheckedClient;
use mcp_proto::wire::{Headers, ResponseHead, RpcError};

const REQUESTS: &[(&str, &str)] = &[
    ("tools/call", r#"{"name":"t","arguments":{"a":1}}"#),
    ("tools/call", r#"{"name":"u"}"#),
    ("tools/list", "{}"),
    ("resources/read", r#"{"uri":"a:"}"#),
    ("resources/read", r#"{"uri":"a:/b"}"#),
    ("resources/subscribe", r#"{"uri":"a:"}"#),
    ("resources/unsubscribe", r#"{"uri":"a:"}"#),
    ("logging/setLevel", r#"{"level":"info"}"#),
    ("ping", "{}"),
];

/// The server's messages. `ID` is a recent request's id, and `<N>` a number that never comes back.
const MESSAGES: &[&str] = &[
    r#""id":ID,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}"#,
    r#""id":ID,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true}}}"#,
    r#""id":ID,"result":{}"#,
    r#""id":ID,"result":{"tools":[{"name":"t","title":"<N>","inputSchema":{"type":"object"}}],"ttlMs":9000}"#,
    r#""id":ID,"result":{"tools":[],"nextCursor":"<N>","ttlMs":9000}"#,
    r#""id":ID,"result":{"contents":[{"text":"<N>"}],"ttlMs":9000,"cacheScope":"public"}"#,
    r#""id":ID,"result":{"contents":[{"text":"<N>"}],"ttlMs":9000,"cacheScope":"private"}"#,
    r#""id":ID,"result":{"resultType":"input_required","requestState":"<N>"}"#,
    r#""id":ID,"result":{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"},"b":{"method":"roots/list"}}}"#,
    r#""id":ID,"result":{"resultType":"task","taskId":"k","status":"working","pollIntervalMs":0}"#,
    r#""id":ID,"result":{"taskId":"k","status":"input_required","inputRequests":{"<N>":{"method":"roots/list"}}}"#,
    r#""id":ID,"result":{"taskId":"k","status":"completed","result":{}}"#,
    r#""id":ID,"error":{"code":-32601,"message":""}"#,
    r#""id":ID,"error":{"code":-32603,"message":""}"#,
    r#""id":ID,"error":{"code":-32020,"message":""}"#,
    r#""id":ID,"error":{"code":-32022,"message":"","data":{"supported":["2026-07-28","2025-11-25"]}}"#,
    r#""id":ID,"result":7"#,
    r#""id":ID,"method":"roots/list""#,
    r#""id":ID,"method":"ping""#,
    r#""method":"notifications/progress","params":{"progressToken":ID,"progress":<N>}"#,
    r#""method":"notifications/cancelled","params":{"requestId":ID,STAMP}"#,
    r#""method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true},STAMP}"#,
    r#""method":"notifications/subscriptions/acknowledged","params":{"notifications":{"resourceSubscriptions":["a:"]},STAMP}"#,
    r#""method":"notifications/tools/list_changed","params":{STAMP}"#,
    r#""method":"notifications/resources/updated","params":{"uri":"a:",STAMP}"#,
    r#""method":"notifications/resources/updated","params":{"uri":"a:/<N>",STAMP}"#,
];
const STAMP: &str = r#""_meta":{"io.modelcontextprotocol/subscriptionId":ID}"#;

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    transport: Pick,
    era: Pick,
    has_store: bool,
    ops: Vec<Op<'a>>,
}

#[derive(Arbitrary, Debug)]
enum Op<'a> {
    Connect,
    Close,
    Wait(Pick),
    WaitForTimer,
    GoBackInTime,
    Call {
        call: Pick,
        request: Pick,
        cache: Pick,
        extends: bool,
    },
    Listen {
        call: Pick,
        durable: bool,
    },
    Next(Pick),
    Cancel(Pick),
    Answer {
        input: Pick,
        refuses: bool,
    },
    UserChanged,
    /// A whole sound response, so that short inputs get past the handshake.
    Respond {
        to: Pick,
        message: Pick,
    },
    Message {
        on: Pick,
        id: Pick,
        message: Pick,
        event_id: bool,
    },
    Bytes {
        on: Pick,
        bytes: &'a [u8],
    },
    Head {
        to: Pick,
        status: Pick,
        streams: bool,
    },
    End(Pick),
    Fail {
        what: Pick,
        sent: bool,
    },
    Authorize {
        what: Pick,
        works: bool,
    },
    Written,
    Exited,
    Store {
        request: Pick,
        works: bool,
    },
}

struct Driver {
    client: CheckedClient,
    now: Instant,
    serial: u64,
    pipe: Option<PipeId>,
    /// Each with the id of the latest request when it began.
    exchanges: Vec<(ExchangeId, u64)>,
    ids: Vec<u64>,
    inputs: Vec<InputId>,
    store_requests: Vec<StoreRequest>,
    store: std::collections::HashMap<std::sync::Arc<str>, bytes::Bytes>,
}

fuzz_target!(|input: Input| {
    let http = TransportKind::http("http://localhost/mcp");
    let transport = input.transport.of(&[http, TransportKind::Child, TransportKind::Stream]);
    let mut config = Config::new(transport, "host", "1");
    config.era = input.era.of(&[Era::Auto, Era::Legacy, Era::Modern]);
    config.capabilities = serde_json::from_str(r#"{"roots":{}}"#).unwrap();
    (config.authorization, config.restart) = (true, Some(Backoff::default()));
    config.cache.store = input.has_store.then(|| StoreConfig::new("server"));
    let limits = &mut config.limits;
    (limits.max_message_bytes, limits.max_calls, limits.max_subscriptions) = (512, 3, 2);
    (limits.max_backlog, limits.max_pages, limits.max_input_rounds) = (2, 3, 2);

    let mut driver = Driver {
        client: CheckedClient::new(config, None),
        now: Instant::ZERO,
        serial: 0,
        pipe: None,
        exchanges: Vec::new(),
        ids: Vec::new(),
        inputs: Vec::new(),
        store_requests: Vec::new(),
        store: Default::default(),
    };
    driver.tell(Event::connect());
    for op in input.ops {
        driver.events(op).unwrap_or_default().into_iter().for_each(|event| driver.tell(event));
    }
    driver.client.finish().unwrap();
});

impl Driver {
    fn tell(&mut self, event: Event) {
        for action in self.client.handle(self.now, event).unwrap() {
            match action {
                Action::Open { pipe } => self.pipe = Some(pipe),
                Action::Write { bytes, .. } => self.note_ids(&bytes),
                Action::Http { exchange, body, .. } => {
                    self.note_ids(&body);
                    self.exchanges.push((exchange, self.ids.last().copied().unwrap_or(0)));
                }
                Action::Input { input, .. } => self.inputs.push(input),
                Action::Store(request) => self.store_requests.push(request),
                _ => {}
            }
        }
    }

    fn note_ids(&mut self, bytes: &[u8]) {
        let messages = serde_json::Deserializer::from_slice(bytes).into_iter::<serde_json::Value>();
        let requests = messages.flatten().filter(|message| message.get("method").is_some());
        self.ids.extend(requests.filter_map(|request| request["id"].as_u64()));
    }

    fn message(&mut self, message: Pick, id: u64) -> String {
        self.serial += 1;
        let members = message.of(MESSAGES).replace("STAMP", STAMP).replace("ID", &id.to_string());
        format!(r#"{{"jsonrpc":"2.0",{}}}"#, members.replace("<N>", &self.serial.to_string()))
    }

    fn events(&mut self, op: Op) -> Option<Vec<Event>> {
        let call_id = |pick: Pick| CallId(pick.of(&[0, 1, 2, 3, 4]));
        let exchange = |pick: Pick| pick.recent(&self.exchanges).map(|(exchange, _)| exchange);
        Some(vec![match op {
            Op::Connect => Event::connect(),
            Op::Close => Event::close(),
            Op::Wait(time) => {
                self.now = self.now + time.duration();
                return None;
            }
            Op::WaitForTimer => {
                self.now = self.client.poll_timeout()?;
                Event::tick()
            }
            Op::GoBackInTime => {
                self.now = Instant::ZERO;
                return None;
            }
            Op::Call { call, request, cache, extends } => {
                let (method, params) = request.of(REQUESTS);
                let mut request = Request::new(method, object(params));
                request.cache = cache.of(&[CacheMode::Use, CacheMode::Refresh, CacheMode::Bypass]);
                request.progress = if extends { ProgressMode::Extend } else { ProgressMode::Off };
                Event::call(call_id(call), request)
            }
            Op::Listen { call, durable } => {
                let open = if durable { Event::watch } else { Event::listen };
                open(call_id(call), Filter::new().tools().resource("a:"), None)
            }
            Op::Next(call) => Event::next(call_id(call)),
            Op::Cancel(call) => Event::cancel(call_id(call)),
            Op::Answer { input, refuses } => {
                let answer = if refuses { Err(RpcError::internal("")) } else { Ok(object("{}")) };
                Event::answer(input.recent(&self.inputs)?, answer)
            }
            Op::UserChanged => Event::user_changed(None),
            Op::Respond { to, message } => {
                if let Some(pipe) = self.pipe {
                    let line = self.message(message, to.recent(&self.ids)?) + "\n";
                    return Some(vec![Event::written(pipe), Event::read(pipe, line)]);
                }
                let (exchange, id) = to.recent(&self.exchanges)?;
                let body = Event::body(exchange, self.message(message, id));
                return Some(vec![
                    Event::head(exchange, head(200, false)),
                    body,
                    Event::end(exchange),
                ]);
            }
            Op::Message { on, id, message, event_id } => {
                let (exchange, text) = (exchange(on), self.message(message, id.recent(&self.ids)?));
                match (self.pipe, event_id) {
                    (Some(pipe), _) => Event::read(pipe, text + "\n"),
                    (None, false) => Event::body(exchange?, format!("data: {text}\n\n")),
                    (None, true) => {
                        Event::body(exchange?, format!("id: {}\ndata: {text}\n\n", self.serial))
                    }
                }
            }
            Op::Bytes { on, bytes } => match self.pipe {
                Some(pipe) => Event::read(pipe, bytes.to_vec()),
                None => Event::body(exchange(on)?, bytes.to_vec()),
            },
            Op::Head { to, status, streams } => {
                let status = status.of(&[200, 202, 307, 400, 401, 404, 405, 503]);
                Event::head(exchange(to)?, head(status, streams))
            }
            Op::End(what) => match self.pipe {
                Some(pipe) => Event::pipe_ended(pipe, None),
                None => Event::end(exchange(what)?),
            },
            Op::Fail { what, sent } => match self.pipe {
                Some(pipe) if sent => Event::pipe_ended(pipe, Some("reset".into())),
                Some(pipe) => Event::open_failed(pipe, "no such file"),
                None => Event::failed(exchange(what)?, sent, "reset"),
            },
            Op::Authorize { what, works: true } => Event::authorized(exchange(what)?),
            Op::Authorize { what, works: false } => {
                Event::authorization_failed(exchange(what)?, "")
            }
            Op::Written => Event::written(self.pipe?),
            Op::Exited => Event::exited(self.pipe?, "exit status: 1"),
            Op::Store { request, works } => self.answer_from_store(request, works)?,
        }])
    }

    /// The store may be late or fail, but is honest: no client could tell if it were not.
    fn answer_from_store(&mut self, request: Pick, works: bool) -> Option<Event> {
        let StoreRequest { id, key, operation, .. } = request.recent(&self.store_requests)?;
        self.store_requests.retain(|other| other.id != id);
        let found = match operation {
            _ if !works => None,
            StoreOperation::Get => self.store.get(&key).cloned(),
            StoreOperation::Put { value, .. } => self.store.insert(key, value).and(None),
            StoreOperation::Delete => self.store.remove(&key).and(None),
            other => unreachable!("{other:?}"),
        };
        let outcome = if works {
            found.map_or(StoreOutcome::Done, StoreOutcome::Found)
        } else {
            StoreOutcome::Failed
        };
        Some(Event::store(StoreAnswer::new(
            id,
            outcome,
            self.now.since_origin().as_millis() as u64,
        )))
    }
}

fn head(status: u16, streams: bool) -> ResponseHead {
    let headers = Headers::new()
        .with("content-type", if streams { "text/event-stream" } else { "application/json" })
        .with("mcp-session-id", "s")
        .with("www-authenticate", "Bearer")
        .with("location", "/moved");
    ResponseHead::new(status, headers)
}
