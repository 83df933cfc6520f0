//! Legacy HTTP sessions: whose they are and when they end.

use alloc::string::ToString;

use super::rig::*;

fn ping(rig: &mut Rig, session: &Session) -> u16 {
    let end = rig.post_in(session, legacy(9, method::PING, json!({})));
    rig.status(end)
}

#[test]
fn a_session_belongs_to_the_principal_that_opened_it() {
    let mut rig = Rig::new();
    let alice = rig.begin_session(LEGACY, Some("alice"));
    for principal in [Some("bob"), None] {
        assert_eq!(ping(&mut rig, &Session { principal, ..alice.clone() }), 404);
    }
    assert_eq!(ping(&mut rig, &Session { id: "unknown".into(), ..alice.clone() }), 404);
    rig.post_in(&alice, legacy_work(1));
    assert_eq!(rig.job().request.principal(), Some(&"alice".into()));
}

#[test]
fn delete_ends_the_session_and_all_in_it() {
    let mut rig = Rig::new();
    let session = rig.session();
    let (call, stream) = (rig.post_in(&session, legacy_work(1)), rig.get(&session, ""));
    let deleted = rig.http(HttpMethod::Delete, &[(header::SESSION_ID, &session.id)], "", None);
    assert_eq!((rig.status(deleted), rig.cancelled.len(), rig.seen(stream).ended), (200, 1, true));
    // A 404 would make the client send the call again, though it has begun.
    assert_eq!((rig.status(call), rig.brief(call)), (200, ["1 -32600".into()].into()));
    assert_eq!((ping(&mut rig, &session), rig.hub.stats()), (404, HubStats::default()));
}

#[test]
fn a_session_expires_only_after_it_has_had_no_work_and_no_stream() {
    let idle = seconds(30 * 60);
    let mut rig = Rig::new();
    let session = rig.session();
    rig.advance(idle - INSTANT);
    assert_eq!(ping(&mut rig, &session), 200);
    rig.advance(idle - INSTANT);

    let stream = rig.get(&session, "");
    rig.advance(idle * 2);
    let call = rig.post_in(&session, legacy_work(1));
    rig.disconnect(stream);
    rig.disconnect(call);
    rig.advance(idle * 2);
    let job = rig.job();
    rig.reply(&job, json!({}));

    rig.advance(idle / 2);
    rig.publish(Change::Tools);
    rig.advance(idle / 2 - INSTANT);
    assert_eq!(rig.hub.stats().sessions, 1);
    rig.advance(INSTANT);
    assert_eq!((ping(&mut rig, &session), rig.hub.stats()), (404, HubStats::default()));
}

#[test]
fn a_session_that_never_finishes_its_handshake_expires_soon() {
    let mut rig = Rig::new();
    let (silent, eager) = (rig.begin_session(LEGACY, None), rig.begin_session(LEGACY, None));
    rig.post_in(&eager, legacy_work(1));
    rig.advance(seconds(30) - INSTANT);
    assert_eq!(ping(&mut rig, &silent), 200);
    rig.advance(INSTANT);
    assert_eq!([&silent, &eager].map(|session| ping(&mut rig, session)), [404, 200]);
}

#[test]
fn a_session_that_is_refused_or_abandoned_leaves_nothing() {
    let mut rig = Rig::with(|config| config.limits.max_sessions = 1);
    let invalid =
        rig.http(HttpMethod::Post, &[], &legacy(0, "initialize", json!({})).to_string(), None);
    assert_eq!(rig.brief(invalid), ["0 -32602"]);
    rig.hub_is_late = true;
    let abandoned = rig.http(HttpMethod::Post, &[], &initialize(LEGACY).to_string(), None);
    rig.disconnect(abandoned);
    rig.catch_up();
    assert_eq!((rig.connections.len(), rig.hub.stats()), (0, HubStats::default()));

    rig.session();
    let refused = rig.http(HttpMethod::Post, &[], &initialize(LEGACY).to_string(), None);
    assert_eq!((rig.status(refused), rig.header(refused, header::SESSION_ID)), (503, None));
    assert!(rig.text(refused).contains("max_sessions"));
    assert_eq!((rig.connections.len(), rig.hub.stats().listeners), (1, 1));
}

#[test]
fn shutdown_lets_a_session_finish_its_work() {
    let mut rig = Rig::new();
    let session = rig.session();
    let (call, stream) = (rig.post_in(&session, legacy_work(1)), rig.get(&session, ""));
    rig.tell(session.connection, Event::shutdown());
    let late = rig.get(&session, "");
    assert_eq!(
        (rig.seen(stream).ended, rig.status(late), ping(&mut rig, &session)),
        (true, 503, 503)
    );
    let job = rig.job();
    rig.reply(&job, json!({}));
    assert_eq!((rig.brief(call), rig.is_open(session.connection)), (["1 ok".into()].into(), false));
}

#[test]
fn without_sessions_each_legacy_request_stands_alone() {
    let mut rig = Rig::with(|config| config.sessions = false);
    let greeting = rig.http(HttpMethod::Post, &[], &initialize(LEGACY).to_string(), None);
    assert_eq!(rig.header(greeting, header::SESSION_ID), None);
    assert_eq!(
        rig.message(greeting)["result"]["capabilities"],
        json!({"tools": {}, "resources": {}, "logging": {}})
    );

    for (named, version) in [(LEGACY, LEGACY), ("", "2025-03-26")] {
        let end = rig.http(
            HttpMethod::Post,
            &[(header::PROTOCOL_VERSION, named)],
            &legacy_work(1).to_string(),
            None,
        );
        let job = rig.job();
        assert_eq!(job.request.version().as_str(), version);
        rig.reply(&job, json!({}));
        assert_eq!(rig.message(end), result(1, json!({})));
    }
    let stream = rig.http(HttpMethod::Get, &[(header::SESSION_ID, "any")], "", None);
    assert_eq!(
        (rig.status(stream), rig.connections.len(), rig.hub.stats()),
        (405, 0, HubStats::default())
    );
}

#[test]
fn a_modern_request_cannot_enter_a_session_inside_a_batch() {
    let mut rig = Rig::new();
    let session = rig.begin_session("2025-03-26", None);
    let ping = legacy(3, method::PING, json!({}));
    let end =
        rig.post_in(&session, json!([listen(1, json!({"toolsListChanged": true})), work(2), ping]));
    assert_eq!(brief(rig.message(end).as_array().unwrap()), ["1 -32600", "2 -32600", "3 ok"]);
    assert_eq!((rig.jobs(), rig.hub.stats().subscriptions), (0, 0));
}

#[test]
fn a_large_handshake_counts_as_buffered_while_its_session_lasts() {
    let mut rig = Rig::new();
    let mut greeting = initialize(LEGACY);
    greeting["params"]["clientInfo"]["title"] = "x".repeat(1 << 20).into();
    let end = rig.http(HttpMethod::Post, &[], &greeting.to_string(), None);
    assert!(rig.connections[&end.connection].stats().buffered_bytes > 1 << 20);
    rig.advance(seconds(30));
    assert!(!rig.is_open(end.connection));
}

#[test]
fn without_sessions_a_request_cannot_fall_back_to_a_revision_that_is_turned_off() {
    let mut rig = Rig::with(|config| {
        (config.sessions, config.versions) = (false, [ProtocolVersion::LATEST].into());
    });
    for (named, refusal) in [("", "1 -32020"), (LEGACY, "1 -32022")] {
        let headers = [(header::PROTOCOL_VERSION, named)];
        let end = rig.http(HttpMethod::Post, &headers, &legacy_work(1).to_string(), None);
        assert_eq!(
            (rig.jobs(), rig.status(end), rig.brief(end)),
            (0, 400, [refusal.into()].into())
        );
    }
}
