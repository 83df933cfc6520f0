//! Any events in any order, from clients and handlers that follow no rule, leave the invariants of
//! the connections and their hub standing.

#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mcp_fuzz::{Pick, object, small_server};
use mcp_proto::Instant;
use mcp_proto::model::{Change, Progress};
use mcp_proto::server::{Action, ConnectionId, DispatchId, Event, ExchangeId, Principal, Reply};
use mcp_proto::sim::{CheckedServer, Violation};
use mcp_proto::wire::{Headers, HttpMethod, RequestHead, header};

/// A method and its params. `META` makes a request modern, and `ID` is a small number.
const MESSAGES: &[(&str, &str)] = &[
    (
        "initialize",
        r#"{"protocolVersion":"2025-11-25","capabilities":{"roots":{}},"clientInfo":{"name":"","version":""}}"#,
    ),
    (
        "initialize",
        r#"{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"","version":""}}"#,
    ),
    ("notifications/initialized", "{}"),
    ("notifications/cancelled", r#"{"requestId":ID}"#),
    ("ping", "{}"),
    ("tools/call", r#"{"name":"t","_meta":{"progressToken":ID}}"#),
    ("tools/call", r#"{"name":"t",META}"#),
    ("resources/subscribe", r#"{"uri":"a:ID"}"#),
    ("resources/unsubscribe", r#"{"uri":"a:ID"}"#),
    ("subscriptions/listen", r#"{"notifications":{"toolsListChanged":true},META}"#),
    ("subscriptions/listen", r#"{"notifications":{"resourceSubscriptions":["a:0","a:1"]},META}"#),
    ("subscriptions/listen", r#"{"notifications":{},META}"#),
    ("server/discover", "{META}"),
];
const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"roots":{}},"progressToken":1}"#;

const RESULTS: &[&str] = &[
    r#"{"content":[]}"#,
    r#"{"resultType":"input_required","requestState":"s"}"#,
    r#"{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"},"b":{"method":"roots/list"}}}"#,
];

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    caps_principals: bool,
    ops: Vec<Op<'a>>,
}

#[derive(Arbitrary, Debug)]
enum Op<'a> {
    Wait(Pick),
    Publish(Pick),
    Shutdown,
    Mail(Pick),
    AllMail,
    Open,
    Write {
        pipe: Pick,
        body: Body<'a>,
    },
    Post {
        session: Pick,
        principal: Pick,
        body: Body<'a>,
    },
    Get {
        session: Pick,
        principal: Pick,
        resume: Option<Pick>,
    },
    Delete {
        session: Pick,
        principal: Pick,
    },
    /// Events that one connection handles before it is polled.
    Events {
        connection: Pick,
        first: Happening,
        second: Option<Happening>,
    },
    Drop(Pick),
}

#[derive(Arbitrary, Debug)]
enum Body<'a> {
    Message { id: Pick, message: Pick },
    Answer { id: Pick, refuses: bool },
    Batch([(Pick, Pick); 2]),
    Bytes(&'a [u8]),
}

#[derive(Arbitrary, Debug)]
enum Happening {
    Written,
    InputEnded,
    Broken,
    Sent(Pick),
    Disconnected(Pick),
    Reply { dispatch: Pick, result: Pick },
    Abandon(Pick),
    Progress { dispatch: Pick, value: u8 },
    Release(Pick),
    Resolved { dispatch: Pick, principal: Pick },
}

#[derive(Default)]
struct Seen {
    connections: Vec<ConnectionId>,
    pipes: Vec<ConnectionId>,
    exchanges: Vec<(ConnectionId, ExchangeId)>,
    dispatches: Vec<(ConnectionId, DispatchId)>,
    sessions: Vec<String>,
    event_ids: Vec<String>,
}

fuzz_target!(|input: Input| {
    let mut config = small_server();
    config.limits.max_subscriptions_per_principal = input.caps_principals.then_some(1);
    let mut server = CheckedServer::new(config, None);
    let (mut seen, mut now) = (Seen::default(), Instant::ZERO);
    for op in input.ops {
        if let Some(verdict) = apply(&mut server, &mut seen, &mut now, op) {
            verdict.unwrap();
        }
        while let Some((connection, action)) = server.poll_action() {
            seen.note(connection, action);
        }
    }
    server.finish().unwrap();
});

fn apply(
    server: &mut CheckedServer,
    seen: &mut Seen,
    now: &mut Instant,
    op: Op,
) -> Option<Result<(), Violation>> {
    let (method, mut headers, session, who, body) = match op {
        Op::Wait(time) => {
            *now = *now + time.duration();
            return Some(server.advance(*now));
        }
        Op::Publish(change) => {
            let changes = [Change::Tools, Change::updated("a:0"), Change::updated("a:1")];
            return Some(server.publish(change.of(&changes)));
        }
        Op::Shutdown => return Some(server.shutdown()),
        Op::Mail(which) => return Some(server.deliver(which.recent(&server.mail())?)),
        Op::AllMail => loop {
            if let Err(violation) = server.deliver(*server.mail().first()?) {
                return Some(Err(violation));
            }
        },
        Op::Open => {
            let opened = server.open(None);
            return Some(opened.map(|pipe| seen.pipes.push(pipe)));
        }
        Op::Write { pipe, body } => {
            let line = [&body.encode().0, &b"\n"[..]].concat();
            return Some(server.handle(pipe.recent(&seen.pipes)?, [Event::read(line)]));
        }
        Op::Events { connection, first, second } => {
            let connection = connection.recent(&seen.connections)?;
            let events =
                [first].into_iter().chain(second).filter_map(|it| seen.event(connection, it));
            return Some(server.handle(connection, events));
        }
        Op::Drop(connection) => {
            server.drop_connection(connection.recent(&seen.connections)?);
            return None;
        }
        Op::Post { session, principal, body } => {
            let (body, headers) = body.encode();
            (HttpMethod::Post, headers, session, principal, body)
        }
        Op::Get { session, principal, resume } => {
            let mut headers = Headers::new();
            if let Some(id) = resume.and_then(|it| it.recent(&seen.event_ids)) {
                headers.push(header::LAST_EVENT_ID, id);
            }
            (HttpMethod::Get, headers, session, principal, Vec::new())
        }
        Op::Delete { session, principal } => {
            (HttpMethod::Delete, Headers::new(), session, principal, Vec::new())
        }
    };
    headers.push(header::HOST, "localhost");
    headers.push(header::CONTENT_TYPE, "application/json");
    if let Some(session) = session.recent(&seen.sessions) {
        headers.push(header::SESSION_ID, session);
    }
    let routed = server.request(RequestHead::new(method, headers), body.into(), principal(who));
    Some(routed.map(|(connection, exchange)| {
        seen.note_connection(connection);
        seen.exchanges.push((connection, exchange));
    }))
}

fn principal(pick: Pick) -> Option<Principal> {
    pick.of(&[None, Some("ann"), Some("bob")]).map(Principal::from)
}

impl Body<'_> {
    /// The bytes, and the headers that a modern request needs.
    fn encode(&self) -> (Vec<u8>, Headers) {
        let message = |id: Pick, message: Pick| {
            let ((method, params), id) = (message.of(MESSAGES), id.of(&["0", "1", "2", "3"]));
            let params = params.replace("ID", id).replace("META", META);
            let id =
                if method.starts_with("notif") { String::new() } else { format!(r#""id":{id},"#) };
            format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{params}}}"#)
        };
        let mut headers = Headers::new();
        let text = match *self {
            Self::Bytes(bytes) => return (bytes.into(), headers),
            Self::Message { id, message: which } => {
                if let (method, params) = which.of(MESSAGES)
                    && params.contains("META")
                {
                    headers.push(header::PROTOCOL_VERSION, "2026-07-28");
                    headers.push(header::METHOD, method);
                    headers.push(header::NAME, "t");
                }
                message(id, which)
            }
            Self::Answer { id, refuses } => {
                let outcome = if refuses {
                    r#""error":{"code":1,"message":""}"#
                } else {
                    r#""result":{"roots":[]}"#
                };
                format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, id.of(&Vec::from_iter(0..24)))
            }
            Self::Batch(members) => {
                format!("[{}]", members.map(|(id, it)| message(id, it)).join(","))
            }
        };
        (text.into(), headers)
    }
}

impl Seen {
    fn note_connection(&mut self, connection: ConnectionId) {
        self.connections.retain(|other| *other != connection);
        self.connections.push(connection);
    }

    fn note(&mut self, connection: ConnectionId, action: Action) {
        self.note_connection(connection);
        match action {
            Action::Dispatch(request) | Action::Resolve(request) => {
                self.dispatches.push((connection, request.dispatch()));
            }
            Action::Respond { response, .. } => {
                self.sessions
                    .extend(response.head.headers.get(header::SESSION_ID).map(String::from));
            }
            Action::Send { bytes, .. } | Action::End { bytes, .. } => {
                let text = String::from_utf8_lossy(&bytes);
                self.event_ids.extend(
                    text.lines().filter_map(|it| it.strip_prefix("id: ")).map(String::from),
                );
            }
            _ => {}
        }
    }

    fn event(&self, connection: ConnectionId, happening: Happening) -> Option<Event> {
        fn its<T: Copy>(
            all: &[(ConnectionId, T)],
            connection: ConnectionId,
            pick: Pick,
        ) -> Option<T> {
            let own = all.iter().filter(|(owner, _)| *owner == connection);
            pick.recent(&own.map(|(_, it)| *it).collect::<Vec<_>>())
        }
        let exchange = |pick| its(&self.exchanges, connection, pick);
        let dispatch = |pick| its(&self.dispatches, connection, pick);
        Some(match happening {
            Happening::Written => Event::written(),
            Happening::InputEnded => Event::input_ended(),
            Happening::Broken => Event::broken(),
            Happening::Sent(which) => Event::sent(exchange(which)?),
            Happening::Disconnected(which) => Event::disconnected(exchange(which)?),
            Happening::Reply { dispatch: which, result } => {
                Event::reply(dispatch(which)?, Reply::complete(object(result.of(RESULTS))))
            }
            Happening::Abandon(which) => Event::reply(dispatch(which)?, Reply::abandoned()),
            Happening::Progress { dispatch: which, value } => {
                Event::progress(dispatch(which)?, Progress::new(value))
            }
            Happening::Release(which) => Event::release(dispatch(which)?, which.duration()),
            Happening::Resolved { dispatch: which, principal: who } => {
                Event::resolved(dispatch(which)?, principal(who))
            }
        })
    }
}
