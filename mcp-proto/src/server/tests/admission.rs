//! Who may listen, and when a slot comes back.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::rig::*;

fn tools(id: i64) -> Value {
    listen(id, json!({"toolsListChanged": true}))
}

/// Opens a listen, and gives its stream if it is admitted.
fn try_listen(rig: &mut Rig, principal: Option<&str>) -> Option<End> {
    let end = rig.post(tools(1));
    rig.resolve(principal);
    let first = rig.message(end);
    assert_eq!(rig.status(end), 200);
    if first["method"] == method::ACKNOWLEDGED {
        return Some(end);
    }
    assert_eq!(first["error"], json!({"code": -32603, "message": "Subscription limit reached"}));
    assert!(!rig.is_open(end.connection));
    None
}

/// The answer to a legacy client that asks to follow `uri`.
fn subscribe(rig: &mut Rig, pipe: End, uri: &str) -> Vec<String> {
    rig.send(pipe, legacy(1, method::RESOURCES_SUBSCRIBE, json!({"uri": uri})));
    rig.brief(pipe)
}

fn capped(server: usize, principal: usize) -> Rig {
    Rig::with(|config| {
        config.limits.max_subscriptions = server;
        config.limits.max_subscriptions_per_principal = Some(principal);
    })
}

#[test]
fn either_cap_refuses_while_the_other_has_room() {
    let mut rig = capped(3, 2);
    let admitted = ["alice", "alice", "alice", "bob", "bob", "carol"]
        .map(|name| try_listen(&mut rig, Some(name)).is_some());
    assert_eq!(admitted, [true, true, false, true, false, false]);
    let stats = rig.hub.stats();
    assert_eq!(
        (stats.subscriptions, stats.principals, stats.listeners, stats.topics),
        (3, 2, 3, 1)
    );
}

#[test]
fn a_listen_with_no_principal_is_refused_under_that_cap() {
    assert_eq!(try_listen(&mut capped(9, 9), None), None);
    assert_eq!(try_listen(&mut capped(9, 0), Some("alice")), None);
}

#[test]
fn without_that_cap_the_resolver_is_never_asked() {
    let mut rig = Rig::new();
    let end = rig.post(tools(1));
    assert!(!rig.resolve(Some("alice")));
    assert_eq!(rig.brief(end), ["subscriptions/acknowledged @1"]);
}

#[test]
fn a_slot_comes_back_once_and_only_to_its_principal() {
    let mut rig = capped(9, 2);
    let [first, second, bobs] =
        ["alice", "alice", "bob"].map(|name| try_listen(&mut rig, Some(name)).unwrap());
    rig.disconnect(first);
    rig.tell_hub(HubEvent::gone(first.connection));
    let third = try_listen(&mut rig, Some("alice")).unwrap();
    assert_eq!(try_listen(&mut rig, Some("alice")), None);

    for end in [second, third] {
        rig.disconnect(end);
    }
    assert_eq!(rig.hub.stats().principals, 1);
    // A driver that is dropped says nothing but this.
    rig.tell_hub(HubEvent::gone(bobs.connection));
    assert_eq!(rig.hub.stats(), HubStats::default());
}

#[test]
fn a_listen_that_is_gone_before_an_answer_keeps_no_slot() {
    let mut rig = capped(1, 1);
    let pipe = rig.pipe();
    rig.send(pipe, tools(1));
    rig.send(pipe, cancel(1));
    rig.resolve(Some("alice"));

    rig.hub_is_late = true;
    rig.send(pipe, tools(2));
    rig.resolve(Some("alice"));
    rig.send(pipe, cancel(2));
    rig.catch_up();
    assert_eq!((rig.messages(pipe).len(), rig.hub.stats()), (0, HubStats::default()));
}

#[test]
fn the_honored_filter_is_what_is_asked_for_and_declared() {
    let mut rig = Rig::new();
    let end = rig.post(listen("l", json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": ["a:"]})));
    let honored = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:"]});
    let params = json!({"notifications": honored, "_meta": {meta::SUBSCRIPTION_ID: "l"}});
    assert_eq!(rig.message(end), notification(method::ACKNOWLEDGED, params));
}

#[test]
fn a_listen_of_which_nothing_is_honored_completes_at_once() {
    let mut rig = Rig::with(|config| config.limits.max_subscriptions = 1);
    let end = rig.post(listen(1, json!({"promptsListChanged": true})));
    let messages = rig.messages(end);
    assert_eq!(brief(&messages), ["subscriptions/acknowledged @1", "1 ok"]);
    assert_eq!(messages[1]["result"]["_meta"][meta::SUBSCRIPTION_ID], 1);
    assert_eq!(messages[1]["result"]["resultType"], "complete");
    assert_eq!((rig.seen(end).ended, rig.hub.stats()), (true, HubStats::default()));
}

#[test]
fn filters_past_a_limit_are_refused_in_both_eras() {
    let mut rig =
        Rig::with(|config| (config.limits.max_filter_uris, config.limits.max_uri_bytes) = (2, 3));
    let pipe = rig.legacy_pipe(LEGACY);
    for (id, uris) in [
        (1, json!(["a", "b", "c"])),
        (2, json!(["long"])),
        (3, json!("a")),
        (4, json!(["a", "max"])),
    ] {
        rig.send(pipe, listen(id, json!({"resourceSubscriptions": uris})));
    }
    assert_eq!(
        rig.brief(pipe),
        ["1 -32602", "2 -32602", "3 -32602", "subscriptions/acknowledged @4"]
    );
    for (id, uri) in [(5, "long"), (6, "a"), (7, "b"), (8, "a"), (9, "c")] {
        rig.send(pipe, legacy(id, method::RESOURCES_SUBSCRIBE, json!({"uri": uri})));
    }
    assert_eq!(rig.brief(pipe), ["5 -32602", "6 ok", "7 ok", "8 ok", "9 -32602"]);
}

#[test]
fn the_lists_that_a_legacy_client_follows_do_not_count_as_uris() {
    for limit in [0, 1, 5] {
        let mut rig = Rig::with(|config| config.limits.max_filter_uris = limit);
        let pipe = rig.legacy_pipe(LEGACY);
        for n in 0..limit {
            assert_eq!(subscribe(&mut rig, pipe, &n.to_string()), ["1 ok"]);
        }
        assert_eq!(subscribe(&mut rig, pipe, "more"), ["1 -32602"]);
    }
}

#[test]
fn shutdown_sends_pending_changes_then_the_result_and_refuses_later_listens() {
    let mut rig = Rig::new();
    let end = rig.post(listen(1, json!({"toolsListChanged": true, "resourcesListChanged": true})));
    rig.messages(end);
    rig.hub_is_late = true;
    rig.publish(Change::Tools);
    rig.publish(Change::Resources);
    rig.tell_hub(HubEvent::shutdown());
    rig.catch_up();
    assert_eq!(rig.brief(end), ["tools/list_changed @1", "resources/list_changed @1", "1 ok"]);

    let late = rig.post(tools(2));
    assert_eq!((rig.status(late), rig.hub.stats()), (503, HubStats::default()));
    assert!(rig.connections.is_empty());
}

#[test]
fn a_listen_that_is_being_admitted_when_its_connection_drains_ends_gracefully() {
    let mut rig = capped(9, 9);
    let pipe = rig.pipe();
    rig.hub_is_late = true;
    rig.send(pipe, tools(1));
    rig.send(pipe, tools(2));
    rig.resolve(Some("alice"));
    rig.tell(pipe.connection, Event::input_ended());
    rig.resolve(Some("alice"));
    rig.catch_up();
    assert_eq!(
        rig.brief(pipe),
        ["subscriptions/acknowledged @1", "1 ok", "subscriptions/acknowledged @2", "2 ok"]
    );
    assert!(!rig.is_open(pipe.connection));
}

#[test]
fn long_uris_share_one_budget_which_locks_out_no_ordinary_listener() {
    let mut rig = Rig::with(|config| config.limits.max_followed_bytes = 40 << 10);
    let uris = ["a", "b", "c"].map(|letter| letter.repeat(8 << 10));
    let pipe = rig.legacy_pipe(LEGACY);
    let follow = |rig: &mut Rig, id, count| {
        rig.send(pipe, listen(id, json!({"resourceSubscriptions": uris[..count]})));
        rig.brief(pipe)
    };
    assert_eq!(follow(&mut rig, 1, 3), ["subscriptions/acknowledged @1"]);
    assert_eq!(follow(&mut rig, 2, 3), ["2 -32603"]);
    assert_eq!(follow(&mut rig, 3, 2), ["subscriptions/acknowledged @3"]);
    for (id, uri) in (4..).zip(&uris) {
        rig.send(pipe, legacy(id, method::RESOURCES_SUBSCRIBE, json!({"uri": uri})));
    }
    assert_eq!(rig.brief(pipe), ["4 ok", "5 ok", "6 -32603"]);

    rig.send(pipe, cancel(1));
    assert_eq!(follow(&mut rig, 7, 3), ["7 -32603"]);
    rig.send(pipe, cancel(3));
    assert_eq!(follow(&mut rig, 8, 3), ["subscriptions/acknowledged @8"]);
}

#[test]
fn a_legacy_client_may_fill_the_budget_for_uris_to_the_byte() {
    let mut rig = Rig::with(|config| config.limits.max_followed_bytes = 32 << 10);
    let pipe = rig.legacy_pipe(LEGACY);
    for letter in ["a", "b", "c", "d"] {
        assert_eq!(subscribe(&mut rig, pipe, &letter.repeat(8 << 10)), ["1 ok"]);
    }
    assert_eq!(subscribe(&mut rig, pipe, "e"), ["1 -32603"]);
}

#[test]
fn a_listen_with_a_long_id_is_refused() {
    let mut rig = Rig::with(|config| config.limits.max_subscription_id_bytes = 5);
    let [fits, long] =
        ["abc", "abcd"].map(|id| rig.post(listen(id, json!({"toolsListChanged": true}))));
    assert_eq!(rig.brief(fits), ["subscriptions/acknowledged @\"abc\""]);
    assert_eq!(rig.brief(long), ["\"abcd\" -32600"]);
}

#[test]
fn the_application_can_narrow_or_refuse_a_subscription_in_both_eras() {
    let mut rig = Rig::with(|config| config.screen_subscriptions = true);
    let pipe = rig.legacy_pipe(LEGACY);
    for id in [1, 2, 3] {
        rig.send(pipe, listen(id, json!({"resourceSubscriptions": ["a:/"]})));
        rig.send(pipe, legacy(id + 10, method::RESOURCES_SUBSCRIBE, json!({"uri": "a:/"})));
    }
    assert_eq!((rig.messages(pipe).len(), rig.hub.stats().topics), (0, 2));

    for narrowed in [
        json!({"notifications": {"resourceSubscriptions": ["a:/mine"]}}),
        json!({"uri": "a:/mine"}),
    ] {
        let job = rig.job();
        rig.reply(&job, narrowed);
    }
    for job in [rig.job(), rig.job()] {
        rig.tell(
            job.connection,
            Event::reply(job.request.dispatch(), RpcError::new(1, "no").into()),
        );
    }
    for job in [rig.job(), rig.job()] {
        rig.reply(&job, json!({}));
    }
    assert_eq!(
        rig.brief(pipe),
        ["subscriptions/acknowledged @1", "11 ok", "2 1", "12 1", "3 -32602", "13 -32602"]
    );
    rig.publish(Change::updated("a:/theirs"));
    rig.publish(Change::updated("a:/mine"));
    assert_eq!(rig.brief(pipe), ["resources/updated a:/mine", "resources/updated a:/mine @1"]);
    assert_eq!(rig.connections[&pipe.connection].stats().calls, 1);
}
