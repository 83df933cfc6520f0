//! The smol server, against the client machine in both eras and against raw HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use mcp_proto::client::{Action, CallId, Era, Event, Notice, ProgressMode, Request, Update};
use mcp_proto::model::{CallToolResult, Change, Filter, ReadResourceResult, ResourceContents};
use mcp_proto::wire::{Object, method};
use serde_json::{Value, json};

use crate::http_client::HttpClient;

const ERAS: [Era; 2] = [Era::Auto, Era::Legacy];
const VALUE: &str = "counter://value";

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smol-server"));
        let mut process = command.arg("0").stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: url.split('/').nth(2).unwrap().into() }
    }

    fn client(&self, era: Era) -> HttpClient {
        HttpClient::connect(&self.address, era)
    }

    fn raw(&self, request: &str) -> String {
        let (mut socket, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn tool(name: &str, arguments: Value) -> Request {
    Request::call_tool(name, &Object::encode(&arguments).unwrap())
}

fn result(client: &mut HttpClient) -> Object {
    match client.next() {
        Action::Settled { outcome, .. } => outcome.unwrap().result,
        other => panic!("{other:?}"),
    }
}

fn text(client: &mut HttpClient) -> String {
    result(client).decode::<CallToolResult>().unwrap().first_text().unwrap().into()
}

#[test]
fn progress_streams_before_the_result() {
    for era in ERAS {
        let server = Server::start();
        let mut client = server.client(era);
        let mut count = tool("count", json!({"steps": 3, "ms": 1}));
        count.progress = ProgressMode::Report;
        client.handle(Event::call(CallId(1), count));
        for step in [1.0, 2.0, 3.0] {
            let Action::Notice(Notice::Progress { params, .. }) = client.next() else { panic!() };
            assert_eq!(params.field("progress").unwrap(), Some(step));
        }
        assert_eq!(text(&mut client), "3");
    }
}

#[test]
fn clients_of_both_eras_hear_of_a_change_that_a_third_makes() {
    let server = Server::start();
    let listeners = ERAS.map(|era| {
        let mut client = server.client(era);
        client.handle(Event::watch(CallId(1), Filter::new().resource(VALUE), None));
        assert!(matches!(client.next(), Action::Subscribed { .. }));
        client
    });
    let mut third = server.client(Era::Auto);
    third.handle(Event::call(CallId(1), tool("count", json!({"steps": 1, "ms": 0}))));
    assert_eq!(text(&mut third), "1");

    for mut client in listeners {
        client.handle(Event::next(CallId(1)));
        let update = Update::Changed(Change::updated(VALUE));
        assert_eq!(client.next(), Action::Update { call: CallId(1), update });
        let params = Object::encode(&json!({"uri": VALUE})).unwrap();
        client.handle(Event::call(CallId(2), Request::new(method::RESOURCES_READ, params)));
        let read: ReadResourceResult = result(&mut client).decode().unwrap();
        assert_eq!(read.contents, [ResourceContents::text(VALUE, "1")]);
    }
}

#[test]
fn cancelling_drops_the_handler() {
    for era in ERAS {
        let server = Server::start();
        let mut client = server.client(era);
        let wait_until_counting = |client: &mut HttpClient, handlers: &str| {
            let seen = (0..10_000).any(|_| {
                client.handle(Event::call(CallId(2), tool("counting", json!({}))));
                text(client) == handlers
            });
            assert!(seen, "never saw {handlers} handlers");
        };
        client.handle(Event::call(CallId(1), tool("count", json!({"steps": 1, "ms": 600_000}))));
        wait_until_counting(&mut client, "1");
        client.handle(Event::cancel(CallId(1)));
        assert!(matches!(client.next(), Action::Settled { call: CallId(1), outcome: Err(_) }));
        wait_until_counting(&mut client, "0");
    }
}

#[test]
fn a_slow_legacy_call_in_chunks_becomes_a_stream_when_its_timer_fires() {
    let server = Server::start();
    let post = |session: &str, method: &str, params: Value| {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let (body, json) = (body.to_string(), "Content-Type: application/json");
        server.raw(&format!(
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\n{json}\r\n{session}\
             Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
            body.len()
        ))
    };
    let info = json!({"name": "t", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let greeting = post("", "initialize", hello);
    let session = greeting.split_inclusive('\n').find(|it| it.starts_with("mcp-session-id"));

    let count = json!({"name": "count", "arguments": {"steps": 1, "ms": 2000}});
    let response = post(session.unwrap(), "tools/call", count);
    assert!(response.contains("text/event-stream") && response.contains(r#""1""#), "{response}");
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let server = Server::start();
    let (size, json) = ((16 << 20) + 1, "content-type: application/json");
    let large = format!("content-length: {size}\r\n{json}\r\n\r\n{}", " ".repeat(size));
    for (request, status, cause) in [
        ("GET /other HTTP/1.1\r\nhost: localhost\r\n\r\n".into(), 404, "no MCP endpoint"),
        ("GET /mcp HTTP/1.1\r\nhost: other.example\r\n\r\n".into(), 403, "allowed_hosts"),
        (format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\n{large}"), 413, "max_message_bytes"),
        (format!("GET /mcp HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(1 << 17)), 400, "64 KiB"),
    ] {
        let response = server.raw(&request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
        assert!(response.contains(cause), "{response}");
    }
}
