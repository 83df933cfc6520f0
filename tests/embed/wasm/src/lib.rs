//! One HTTP client as a WebAssembly module with no imports. `tests/peers/wasm/client.ts` drives it.
//!
//! Events and actions cross the boundary as JSON, in one buffer that the module owns.

use std::cell::RefCell;
use std::time::Duration;

use mcp_proto::Instant;
use mcp_proto::client::{
    Action, CallId, Client, Config, Era, Event, ExchangeId, Notice, ProgressMode, Request,
    TransportKind, Update,
};
use mcp_proto::model::Filter;
use mcp_proto::wire::{Headers, Object, ResponseHead};
use serde::Deserialize;
use serde_json::{Value, json};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
    static CLIENT: RefCell<Option<Client>> = RefCell::default();
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Input {
    Connect { url: String, legacy: bool, seed: u64 },
    Call { call: u64, method: String, params: Object },
    Watch { call: u64, filter: Filter },
    Next(u64),
    Cancel(u64),
    Close,
    Tick,
    Head { exchange: u64, status: u16, headers: Vec<(String, String)> },
    Body(u64),
    End(u64),
    Failed { exchange: u64, error: String },
}

/// Makes the buffer `size` bytes long, keeping its contents, and says where it is.
#[unsafe(no_mangle)]
pub extern "C" fn mcp_buffer(size: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(size, 0);
        buffer.as_mut_ptr()
    })
}

/// Handles the event in the first `size` bytes of the buffer; the rest is a body's bytes.
///
/// `now` is in milliseconds. Says whether the event was well formed.
#[unsafe(no_mangle)]
pub extern "C" fn mcp_handle(now: f64, size: usize) -> bool {
    let buffer = BUFFER.take();
    let Some((json, bytes)) = buffer.split_at_checked(size) else { return false };
    let Ok(input) = serde_json::from_slice(json) else { return false };
    let event = match input {
        Input::Connect { url, legacy, seed } => {
            let mut config = Config::new(TransportKind::http(&url), "wasm-client", "1.0");
            config.era = if legacy { Era::Legacy } else { Era::Auto };
            config.seed = seed;
            CLIENT.set(Some(Client::new(config)));
            Event::connect()
        }
        Input::Call { call, method, params } => {
            let mut request = Request::new(method, params);
            request.progress = ProgressMode::Report;
            Event::call(CallId(call), request)
        }
        Input::Watch { call, filter } => Event::watch(CallId(call), filter, None),
        Input::Next(call) => Event::next(CallId(call)),
        Input::Cancel(call) => Event::cancel(CallId(call)),
        Input::Close => Event::close(),
        Input::Tick => Event::tick(),
        Input::Head { exchange, status, headers } => {
            Event::head(ExchangeId(exchange), ResponseHead::new(status, Headers::received(headers)))
        }
        Input::Body(exchange) => Event::body(ExchangeId(exchange), bytes.to_vec()),
        Input::End(exchange) => Event::end(ExchangeId(exchange)),
        // `fetch` does not tell whether the request left.
        Input::Failed { exchange, error } => Event::failed(ExchangeId(exchange), true, error),
    };
    let now = Instant::from_elapsed(Duration::from_micros((now * 1e3) as u64));
    CLIENT.with_borrow_mut(|client| client.as_mut().map(|it| it.handle(now, event))).is_some()
}

/// Puts the next action in the buffer and gives its size, or 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn mcp_poll_action() -> usize {
    let poll = || CLIENT.with_borrow_mut(|client| client.as_mut()?.poll_action());
    let Some(action) = std::iter::from_fn(poll).find_map(describe) else { return 0 };
    BUFFER.set(action.to_string().into_bytes());
    BUFFER.with_borrow(Vec::len)
}

/// When a tick is due, in milliseconds, or infinity.
#[unsafe(no_mangle)]
pub extern "C" fn mcp_poll_timeout() -> f64 {
    let deadline = CLIENT.with_borrow(|client| client.as_ref()?.poll_timeout());
    deadline.map_or(f64::INFINITY, |at| at.since_origin().as_secs_f64() * 1e3)
}

fn describe(action: Action) -> Option<Value> {
    let news = |call: CallId, news: Value| json!({"kind": "news", "call": call.0, "news": news});
    Some(match action {
        Action::Http { exchange, target, head, body, .. } => json!({
            "kind": "http",
            "exchange": exchange.0,
            "target": target,
            "method": head.method.as_str(),
            // Not `head.headers` itself, whose serialized form hides the session id.
            "headers": head.headers.iter().collect::<Vec<_>>(),
            "body": (!body.is_empty()).then(|| String::from_utf8_lossy(&body)),
        }),
        Action::Abort { exchange } => json!({"kind": "abort", "exchange": exchange.0}),
        Action::Settled { call, outcome: Ok(reply) } => {
            json!({"kind": "result", "call": call.0, "result": reply.result})
        }
        Action::Settled { call, outcome: Err(error) } => {
            json!({"kind": "error", "call": call.0, "error": error.to_string()})
        }
        Action::Subscribed { call, honored, .. } => news(call, json!({"honored": honored})),
        Action::Update { call, update: Update::Changed(it) } => news(call, json!({"changed": it})),
        Action::Update { call, .. } => news(call, json!({"resync": true})),
        Action::Notice(Notice::Progress { call, params, .. }) => news(call, json!(params)),
        Action::Closed => json!({"kind": "closed"}),
        _ => return None,
    })
}
