use super::rig::*;

fn tools() -> Filter {
    Filter::new().tools()
}

fn everything() -> Filter {
    tools().prompts().resources().resource("a")
}

fn listening(config: Config, filter: Filter) -> Rig {
    let mut rig = Rig::connected(config, MODERN);
    rig.listen(1, filter.clone()).acknowledge(1, filter).skip();
    rig
}

fn cancellation(rig: &Rig, n: u64) -> Value {
    notification("cancelled", json!({"requestId": rig.id(n), "reason": "too slow"}))
}

#[test]
fn opening_waits_for_the_acknowledgement_and_the_first_one_wins() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.listen(1, tools().prompts()).next(1).sees(&["subscriptions/listen #1"]);
    assert_eq!(rig.params()["notifications"], json!(tools().prompts()));
    rig.changed(1, "tools").sees(&["note tools/list_changed for 1"]);
    rig.acknowledge(1, tools()).sees(&[r#"1 honors {"toolsListChanged":true} as #1"#]);
    rig.acknowledge(1, Filter::new().prompts()).quiet();
    rig.changed(1, "tools").sees(&["note tools/list_changed for 1", "1 hears Tools"]);
}

#[test]
fn the_wait_has_the_request_timeout_and_the_open_stream_has_none() {
    let mut rig = listening(child(), tools());
    assert_eq!(rig.client.poll_timeout(), None);
    rig.listen(2, tools()).on(Event::listen(CallId(3), tools(), Some(ms(100)))).skip();
    rig.after(100).sees(&["3 fails: no result within 100ms", "cancel #3"]);
    rig.after(59_900).sees(&["2 fails: no result within 60s", "cancel #2"]).wait(86_400_000);
}

#[test]
fn an_error_a_cancellation_or_a_broken_stream_fails_the_open() {
    let mut rig = Rig::connected(http(), MODERN);
    (1..=4).for_each(|call| _ = rig.listen(call, tools()).skip());
    rig.refuse(1, 1, 200, -32603).sees(&["1 fails: no (JSON-RPC error -32603)"]);
    rig.stream(2).stream(4);
    rig.event(2, cancellation(&rig, 2)).end(2);
    rig.sees(&["2 fails: cancelled by the server: too slow"]);
    rig.stream(3).cut(3).sees(&["3 fails: the connection failed: reset"]);
    rig.event(4, rig.stamped(4, "subscriptions/acknowledged", json!({"notifications": 1})));
    let line = rig.log.lines.pop().unwrap();
    assert!(line.starts_with("4 fails: invalid response: the filter: "), "{line}");
    rig.sees(&["abort x4"]).is_idle();
}

#[test]
fn a_bare_result_opens_a_subscription_that_is_already_over() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.listen(1, tools()).skip().result(1, json!({}));
    rig.sees(&["1 honors {} as #1", "1 gives {}"]).is_idle();
}

#[test]
fn changes_arrive_in_order_one_for_each_ask_and_waiting_duplicates_collapse() {
    let mut rig = listening(child(), everything());
    rig.updated(1, "a").changed(1, "tools").changed(1, "prompts").updated(1, "a");
    rig.changed(1, "resources").changed(1, "tools").skip();
    rig.next(1).sees(&["1 hears a"]).updated(1, "a").skip();
    for heard in ["1 hears Tools", "1 hears Prompts", "1 hears Resources", "1 hears a"] {
        rig.next(1).sees(&[heard]);
    }
    rig.next(1).quiet();
}

#[test]
fn abandoning_a_wait_loses_nothing() {
    let mut rig = listening(child(), everything());
    rig.next(1).next(1).updated(1, "a").sees(&["note resources/updated for 1", "1 hears a"]);
    rig.updated(1, "b").sees(&["note resources/updated for 1"]).next(1).sees(&["1 hears b"]);
}

#[test]
fn nothing_outside_the_honored_filter_is_delivered() {
    let mut rig = listening(child(), Filter::new().prompts());
    rig.changed(1, "tools").changed(1, "resources").updated(1, "a").skip().next(1).quiet();

    let mut rig = listening(child(), Filter::new().resource("a"));
    rig.changed(1, "prompts").updated(1, "elsewhere").skip().next(1).sees(&["1 hears elsewhere"]);
}

#[test]
fn however_a_subscription_ends_its_backlog_drains_first() {
    type Ending = fn(&mut Rig) -> &mut Rig;
    let endings: [(Ending, &str); 4] = [
        (|rig| rig.result(1, json!({})), "1 gives {}"),
        (|rig| rig.error(1, -32603), "1 fails: no (JSON-RPC error -32603)"),
        (|rig| rig.says(cancellation(rig, 1)), "1 fails: cancelled by the server: too slow"),
        (|rig| rig.exit(), "1 fails: the server exited (status 1)"),
    ];
    for (end, outcome) in endings {
        let mut rig = listening(child(), everything());
        end(rig.updated(1, "a").changed(1, "tools").skip());
        rig.log.lines.retain(|line| !line.starts_with("Kill") && !line.starts_with("disconnected"));
        rig.sees(&["1 hears a", "1 hears Tools", outcome]).next(1).is_idle();
    }

    let mut rig = listening(child(), tools());
    rig.changed(1, "tools").skip().on(Event::close());
    rig.sees(&["1 hears Tools", "1 fails: the client is closed", "cancel #1", "EndInput p1"]);
}

#[test]
fn nothing_is_delivered_after_the_end() {
    let mut rig = listening(child(), tools());
    rig.next(1).result(1, json!({})).skip().changed(1, "tools").sees(&["note tools/list_changed"]);
}

#[test]
fn a_backlog_past_the_limit_loses_the_subscription_without_the_last_event() {
    let mut rig = listening(with(child(), |it| it.limits.max_backlog = 2), everything());
    rig.updated(1, "a").updated(1, "b").updated(1, "a").skip().updated(1, "c").sees(&[
        "note resources/updated for 1",
        "1 hears a",
        "1 hears b",
        "1 fails: past the limit of 2 (max_backlog)",
        "cancel #1",
    ]);
    rig.is_idle();
}

#[test]
fn ending_locally_frees_the_servers_slot_and_discards_the_backlog() {
    let mut rig = listening(child(), everything());
    assert_eq!(rig.client.stats().followed_uris, 1);
    rig.updated(1, "a").skip().cancel(1).sees(&["1 fails: cancelled", "cancel #1"]).is_idle();

    let mut rig = Rig::connected(http(), MODERN);
    rig.listen(1, tools()).stream(1);
    rig.event(1, rig.acknowledgement(1, tools())).skip();
    rig.cancel(1).sees(&["abort x1", "1 fails: cancelled"]).is_idle();
}

#[test]
fn concurrent_subscriptions_get_only_their_own_events() {
    let mut rig = listening(child(), everything());
    rig.listen(2, everything()).acknowledge(2, everything()).updated(2, "two").updated(1, "one");
    rig.says(notification("tools/list_changed", json!({}))).skip();
    rig.next(1).next(2).next(1).next(2).sees(&["1 hears one", "2 hears two"]);
}

#[test]
fn other_stamped_notifications_and_foreign_acknowledgements_reach_the_general_handler() {
    let mut rig = listening(child(), tools());
    rig.next(1);
    rig.says(rig.stamped(1, "tasks", json!({}))).sees(&["note tasks for 1"]);
    rig.acknowledge(9, tools()).sees(&["note subscriptions/acknowledged"]);

    rig.send(2, request("subscriptions/listen", json!({}))).sees(&["subscriptions/listen #2"]);
    rig.acknowledge(2, tools()).changed(2, "tools");
    rig.sees(&["note subscriptions/acknowledged for 2", "note tools/list_changed for 2"]);
}

#[test]
fn a_modern_server_cannot_cancel_an_ordinary_call() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.call(1).skip();
    rig.says(cancellation(&rig, 1)).quiet();
}

#[test]
fn the_cache_is_invalidated_before_the_consumer_sees_the_change() {
    let mut rig = listening(child(), tools());
    rig.list(2).result(2, json!({"ttlMs": 60_000})).next(1).skip();
    rig.changed(1, "tools").sees(&["note tools/list_changed for 1", "1 hears Tools"]);
    rig.list(3).sees(&["tools/list #3"]);
}

#[test]
fn a_listen_that_cannot_start_fails_at_once_and_leaves_nothing() {
    let mut rig = Rig::connected(child(), LEGACY);
    rig.listen(1, tools()).sees(&["1 fails unrun: protocol version 2025-11-25 has no \
         subscriptions/listen; use watch or resources/subscribe"]);
    rig.is_idle();

    let mut rig = Rig::new(child());
    rig.listen(1, tools()).sees(&["1 fails unrun: the client is not connected"]).is_idle();
    rig.on(Event::close()).skip().listen(2, tools()).sees(&["2 fails unrun: the client is closed"]);
    rig.is_idle();
}

#[test]
fn a_refusal_after_the_acknowledgement_does_not_make_the_listen_unrun() {
    listening(child(), tools()).error(1, -32601).sees(&["1 fails: no (JSON-RPC error -32601)"]);
}

#[test]
fn subscriptions_and_their_filters_are_bounded() {
    let limits =
        |it: &mut Config| (it.limits.max_subscriptions, it.limits.max_filter_uris) = (2, 1);
    let mut rig = listening(with(child(), limits), everything());
    rig.listen(2, everything().resource("b"));
    rig.sees(&["2 fails unrun: past the limit of 1 (max_filter_uris)"]);
    rig.watch(3, tools()).sees(&["subscriptions/listen #2"]);
    rig.listen(4, tools()).sees(&["4 fails unrun: past the limit of 2 (max_subscriptions)"]);
}
