//! Operations on a server, from the bytes of a request to those of its response.

mod rig;

use bytes::Bytes;
use mcp_proto::model::Change;
use mcp_proto::server::{ConnectionId, Event, ExchangeId, HubEvent};
use mcp_proto::wire::{HttpMethod, header, meta, method};
use serde_json::{Value, json};

use self::rig::Rig;
use crate::SMALL;
use crate::driven::Recording;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

pub fn http_call(bytes: usize, tools: usize, recording: Recording) -> impl FnMut() {
    let mut rig = Rig::new(tools, recording);
    let body = Bytes::from(request(1, method::TOOLS_CALL, &modern(echo(bytes))));
    let [version, method] = modern_headers(method::TOOLS_CALL);
    move || {
        rig.http(HttpMethod::Post, &[version, method, (header::NAME, "echo0")], body.clone());
        rig.finish_oldest();
        assert!(rig.take_output().bytes > bytes);
    }
}

pub fn list(tools: usize) -> impl FnMut() {
    let mut rig = Rig::new(tools, Recording::Off);
    let body = Bytes::from(request(1, method::TOOLS_LIST, &modern(json!({}))));
    move || {
        rig.http(HttpMethod::Post, &modern_headers(method::TOOLS_LIST), body.clone());
        rig.finish_oldest();
        assert!(rig.take_output().bytes > tools * "inputSchema".len());
    }
}

/// Starts one call and finishes the oldest.
pub fn pipe_call(in_flight: usize, recording: Recording) -> impl FnMut() {
    let mut rig = Rig::new(1, recording);
    let (pipe, params) = (rig.connect(), modern(echo(SMALL)));
    rig.tell(pipe, Event::open(None));
    let mut calls = (0..).map(move |id| request(id, method::TOOLS_CALL, &params));
    let mut start = move |rig: &mut Rig| rig.tell(pipe, Event::read(calls.next().unwrap()));
    (1..in_flight).for_each(|_| start(&mut rig));
    move || {
        start(&mut rig);
        rig.finish_oldest();
        assert!(rig.take_output().bytes > SMALL);
    }
}

/// Starts a call in the next session and finishes the oldest.
pub fn session_call(sessions: usize, in_flight: usize) -> impl FnMut() {
    let mut rig = Rig::new(1, Recording::Off);
    let names: Vec<_> = (0..sessions).map(|_| open_session(&mut rig)).collect();
    let (params, mut id) = (echo(SMALL).to_string(), 0);
    let mut start = move |rig: &mut Rig| {
        id += 1;
        let body = request(id, method::TOOLS_CALL, &params);
        rig.http(HttpMethod::Post, &session_headers(&names[id % sessions]), body.into());
    };
    (1..in_flight).for_each(|_| start(&mut rig));
    move || {
        start(&mut rig);
        rig.finish_oldest();
        assert!(rig.take_output().bytes > SMALL);
    }
}

pub fn open_and_end_session(sessions: usize) -> impl FnMut() {
    let mut rig = Rig::new(1, Recording::Off);
    (1..sessions).for_each(|_| drop(open_session(&mut rig)));
    move || {
        let name = open_session(&mut rig);
        rig.http(HttpMethod::Delete, &session_headers(&name), Bytes::new());
        assert_eq!(rig.hub.stats().sessions, sessions - 1);
    }
}

pub fn listen_and_leave(listeners: usize) -> impl FnMut() {
    let mut rig = Rig::new(1, Recording::Off);
    (1..listeners).for_each(|n| _ = listen(&mut rig, listen_request(n)));
    let body = listen_request(0);
    move || {
        let (connection, exchange) = listen(&mut rig, body.clone());
        rig.tell(connection, Event::disconnected(exchange));
        assert_eq!(rig.hub.stats().subscriptions, listeners - 1);
    }
}

/// Each listener that does not match follows a resource of its own.
pub fn publish(matching: usize, listeners: usize) -> impl FnMut() {
    let mut rig = Rig::new(1, Recording::Off);
    for n in 0..listeners {
        listen(&mut rig, listen_request(if n % (listeners / matching) == 0 { 0 } else { n }));
    }
    move || {
        rig.tell_hub(HubEvent::publish(Change::updated("note://0")));
        assert_eq!(rig.take_output().writes, matching);
    }
}

fn open_session(rig: &mut Rig) -> String {
    let info = r#"{"name":"bench","version":"0"}"#;
    let params =
        format!(r#"{{"protocolVersion":"{LEGACY}","capabilities":{{}},"clientInfo":{info}}}"#);
    rig.http(HttpMethod::Post, &[], request(0, method::INITIALIZE, &params).into());
    let name = rig.take_output().session.expect("a session");
    let initialized = br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    rig.http(HttpMethod::Post, &session_headers(&name), Bytes::from_static(initialized));
    name
}

fn listen(rig: &mut Rig, body: Bytes) -> (ConnectionId, ExchangeId) {
    let stream = rig.http(HttpMethod::Post, &modern_headers(method::LISTEN), body);
    assert_eq!(rig.take_output().writes, 1);
    stream
}

fn listen_request(resource: usize) -> Bytes {
    let uri = format!("note://{resource}");
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
    request(1, method::LISTEN, &modern(json!({"notifications": filter}))).into()
}

fn echo(bytes: usize) -> Value {
    json!({"name": "echo0", "arguments": {"text": "x".repeat(bytes)}})
}

fn modern(mut params: Value) -> String {
    params[meta::KEY] = json!({
        meta::PROTOCOL_VERSION: MODERN,
        meta::CLIENT_INFO: {"name": "bench", "version": "0"},
        meta::CLIENT_CAPABILITIES: {},
    });
    params.to_string()
}

fn request(id: usize, method: &str, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
}

fn modern_headers(method: &str) -> [(&str, &str); 2] {
    [(header::PROTOCOL_VERSION, MODERN), (header::METHOD, method)]
}

fn session_headers(name: &str) -> [(&str, &str); 2] {
    [(header::PROTOCOL_VERSION, LEGACY), (header::SESSION_ID, name)]
}
