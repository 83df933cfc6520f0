//! Events in any order, sensible or not, must leave nothing behind.

use alloc::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::input::interactive;
use super::rig::*;

fn filter() -> Filter {
    Filter::new().tools().resource("a")
}

/// Does one thing, to one of the last few calls, ids or exchanges.
fn step(rig: &mut Rig, calls: &mut u64, (kind, back): (u8, u64)) {
    let recent = |last: u64| last.saturating_sub(back);
    let last_id = rig.log.messages.iter().rev().find_map(|message| message["id"].as_u64());
    let n = recent(last_id.unwrap_or(0));
    let count = |wanted: fn(&&Action) -> bool| rig.actions.iter().filter(wanted).count() as u64;
    let x = recent(count(|action| matches!(action, Action::Http { .. })));
    let input = recent(count(|action| matches!(action, Action::Input { .. })));
    let call = if kind < 5 { *calls + 1 } else { recent(*calls) };
    *calls = call.max(*calls);
    match kind {
        0 => rig.call_within(call, 700),
        1 => rig.list(call),
        2 => rig.listen(call, filter()),
        3 => rig.watch(call, filter()),
        4 => rig.send(call, Request { needs_definition: true, ..echo() }),
        5 => rig.cancel(call),
        6 => rig.next(call),
        7 => rig.answer(input, json!({})),
        8 => rig.on(Event::connect()),
        9 => rig.exit().end(x),
        10 => rig.cut(x),
        11 => rig.status(x, 404),
        12 => rig.status(x, 401),
        13 => rig.on(Event::authorized(ExchangeId(x))),
        14 => rig.prime(x, &format!("e{n}")),
        15 => rig.head(x, 307, &[("location", "/b")]),
        16 => rig.session(x, n, "s", LEGACY).accept(x + 1),
        17 => {
            rig.stalled = back == 0;
            rig.on(Event::written(rig.pipe))
        }
        18 | 19 => {
            rig.now = rig.now + ms(300 << (3 * back));
            rig.on(Event::tick())
        }
        _ => {
            let message = message(rig, kind, n);
            rig.says(message.clone()).stream(x).event(x, message)
        }
    };
}

fn message(rig: &Rig, kind: u8, n: u64) -> Value {
    let roots = json!({"r": {"method": "roots/list"}});
    match kind {
        20 => rig.response(n, greeting(MODERN)),
        21 => rig.response(n, greeting(LEGACY)),
        22 => rig.response(n, json!({"nextCursor": n, "status": "working", "ttlMs": 900})),
        23 => rig.response(n, json!({"resultType": "input_required", "inputRequests": roots})),
        24 => rig.response(n, json!({"resultType": "task", "taskId": "t"})),
        25 => rig.response(n, json!({"status": "input_required", "inputRequests": roots})),
        26 => rig.failure(n, -32020, Value::Null),
        27 => rig.failure(n, -32022, json!({"supported": [LEGACY]})),
        28 => rig.acknowledgement(n, filter()),
        29 => rig.stamped(n, "resources/updated", json!({"uri": "a"})),
        30 => notification("cancelled", json!({"requestId": n})),
        _ => server_request(&n.to_string(), "roots/list", json!({})),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_call_settles_once_and_closing_leaves_nothing(
        (over_http, modern) in any::<(bool, bool)>(),
        steps in prop::collection::vec((0..32_u8, 0..3_u64), 0..120),
    ) {
        let config = with(interactive(if over_http { http() } else { child() }), |config| {
            (config.authorization, config.restart) = (true, Some(Backoff::default()));
        });
        let mut rig = Rig::new(config);
        rig.on(Event::connect());
        match modern {
            true => rig.result(1, greeting(MODERN)).json(1, 1, greeting(MODERN)),
            false => rig.error(1, -32601).result(2, greeting(LEGACY)).status(1, 400),
        };
        rig.session(2, 2, "s", LEGACY).accept(3).stream(4);

        let mut calls = 0;
        steps.into_iter().for_each(|it| step(&mut rig, &mut calls, it));
        rig.on(Event::close());
        let closing = rig.now;
        while let Some(deadline) = rig.client.poll_timeout() {
            prop_assert!(deadline - closing <= ms(4000));
            rig.now = deadline;
            rig.on(Event::tick());
        }
        rig.skip();

        let mut settled = BTreeSet::new();
        for action in &rig.actions {
            match action {
                Action::Settled { call, .. } => prop_assert!(settled.insert(call.0)),
                Action::Http { call: Some(call), .. }
                | Action::Input { call: Some(call), .. }
                | Action::Subscribed { call, .. }
                | Action::Update { call, .. } => prop_assert!(!settled.contains(&call.0)),
                _ => {}
            }
        }
        prop_assert_eq!(settled, (1..=calls).collect());
        prop_assert_eq!(rig.actions.last(), Some(&Action::Closed));
        prop_assert_eq!(Stats { late_messages: 0, ..rig.client.stats() }, Stats::default());
    }
}
