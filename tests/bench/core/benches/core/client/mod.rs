//! Operations on a modern client, from the application's command to its outcome.

mod rig;

use mcp_proto::client::{CallId, Event, Request, TransportKind};
use mcp_proto::model::Filter;
use mcp_proto::wire::{Object, ObjectWriter, meta, method};
use serde_json::{Value, json};

use self::rig::Rig;
use crate::SMALL;
use crate::driven::Recording;

/// Visits every one of a table's entries, in an order that gives a processor's cache no help.
const STRIDE: usize = 7919;

pub fn pipe_call(bytes: usize, in_flight: usize, recording: Recording) -> impl FnMut() {
    call(Rig::connected(TransportKind::Stream, recording), bytes, in_flight)
}

/// The client has listed the tools, and so looks for headers to mirror at each call.
pub fn http_call(tools: usize, in_flight: usize) -> impl FnMut() {
    let mut rig = Rig::connected(TransportKind::http("http://127.0.0.1/mcp"), Recording::Off);
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let tools = (0..tools).map(|n| json!({"name": format!("echo{n}"), "inputSchema": schema}));
    rig.call(Request::new(method::TOOLS_LIST, Object::new()));
    rig.answer_oldest(&cacheable(json!({"tools": Value::from_iter(tools)})));
    rig.take_reply();
    call(rig, SMALL, in_flight)
}

/// Starts one call and finishes the oldest.
fn call(mut rig: Rig, bytes: usize, in_flight: usize) -> impl FnMut() {
    let text = "x".repeat(bytes);
    let params = Object::encode(&json!({"name": "echo0", "arguments": {"text": text}})).unwrap();
    let request = Request::new(method::TOOLS_CALL, params);
    let content = json!([{"type": "text", "text": text}]);
    let result = json!({"resultType": "complete", "content": content}).to_string();
    (1..in_flight).for_each(|_| rig.call(request.clone()));
    move || {
        rig.call(request.clone());
        rig.answer_oldest(&result);
        assert!(rig.take_reply().result.as_bytes().len() > bytes);
    }
}

pub fn cache_hit(entries: usize) -> impl FnMut() {
    let (mut rig, mut n) = (with_cached(entries), 0);
    move || {
        n = (n + STRIDE) % entries;
        rig.call(read(n));
        assert!(rig.take_reply().cached);
    }
}

/// Hears that a cached resource has changed, and reads it again from the server.
pub fn change_and_reread(entries: usize) -> impl FnMut() {
    let (mut rig, mut n, result) = (with_cached(entries), 0, contents());
    let (call, stream) = listen(&mut rig, "note://all");
    move || {
        n = (n + STRIDE) % entries;
        rig.tell(Event::next(call));
        rig.receive(updated(stream, n));
        rig.call(read(n));
        rig.answer_oldest(&result);
        assert!(!rig.take_reply().cached);
    }
}

/// Hands one change to the subscription that it is for.
pub fn update(subscriptions: usize) -> impl FnMut() {
    let (mut rig, mut n) = (Rig::connected(TransportKind::Stream, Recording::Off), 0);
    let streams: Vec<_> = (0..subscriptions).map(|n| listen(&mut rig, &uri(n))).collect();
    move || {
        n = (n + STRIDE) % subscriptions;
        let (call, stream) = streams[n];
        rig.tell(Event::next(call));
        rig.receive(updated(stream, n));
        assert_eq!(rig.updated.take(), Some(call));
    }
}

fn with_cached(entries: usize) -> Rig {
    let (mut rig, result) = (Rig::connected(TransportKind::Stream, Recording::Off), contents());
    for n in 0..entries {
        rig.call(read(n));
        rig.answer_oldest(&result);
        rig.take_reply();
    }
    rig
}

/// Returns the subscription's call and its id on the wire.
fn listen(rig: &mut Rig, uri: &str) -> (CallId, u64) {
    let filter = json!({"resourceSubscriptions": [uri]});
    let call = rig.next_call();
    rig.tell(Event::listen(call, serde_json::from_value::<Filter>(filter.clone()).unwrap(), None));
    let id = rig.take_oldest().id;
    let params = json!({"notifications": filter, "_meta": {meta::SUBSCRIPTION_ID: id}});
    let method = "notifications/subscriptions/acknowledged";
    rig.receive(format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params})));
    (call, id)
}

fn updated(stream: u64, n: usize) -> String {
    let (method, key) = ("notifications/resources/updated", meta::SUBSCRIPTION_ID);
    let params = format!(r#"{{"uri":"{}","_meta":{{"{key}":{stream}}}}}"#, uri(n));
    format!("{{\"jsonrpc\":\"2.0\",\"method\":\"{method}\",\"params\":{params}}}\n")
}

fn read(n: usize) -> Request {
    Request::new(method::RESOURCES_READ, ObjectWriter::new().string("uri", &uri(n)).finish())
}

fn uri(n: usize) -> String {
    format!("note://all/{n}")
}

fn contents() -> String {
    cacheable(json!({"contents": [{"uri": "note://text", "text": "x".repeat(SMALL)}]}))
}

fn cacheable(mut result: Value) -> String {
    result["resultType"] = "complete".into();
    result["ttlMs"] = 60_000.into();
    result["cacheScope"] = "public".into();
    result.to_string()
}
