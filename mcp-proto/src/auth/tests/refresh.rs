use std::format;
use std::prelude::rust_2024::*;

use serde_json::json;

use super::world::*;
use crate::auth::*;

#[test]
fn concurrent_refusals_cause_one_refresh() {
    let mut world = World::signed_in(1);
    let waiters = [(); 3].map(|()| world.start_refusal(0, "Bearer", 1, 0));
    world.run(0);
    let late = world.start_refusal(0, "Bearer", 1, 0);
    for waiter in waiters.into_iter().chain([late]) {
        assert_eq!(world.token(waiter).unwrap(), "access-2");
    }
    assert_eq!(world.refreshes, 1);
    assert_eq!(form(world.last_request().body())["resource"], ENDPOINT);
}

#[test]
fn a_process_that_waited_for_the_lock_reads_again_instead_of_refreshing() {
    let mut world = World::signed_in(2);
    let second = world.start_refusal(1, "Bearer", 1, 0);
    world.run_until(1, |action| matches!(action, Action::Lock(_)));
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-2");
    world.run(1);
    assert_eq!(world.token(second).unwrap(), "access-2");
    assert_eq!((world.refreshes, world.reuses), (1, 0));
}

#[test]
fn a_refresh_outlives_its_callers() {
    let mut world = World::signed_in(1);
    let waiter = world.start_refusal(0, "Bearer", 1, 0);
    world.run_until(0, is_token_request);
    world.handle(0, Event::cancel(waiter));
    world.run(0);
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-2");
    assert!(world.answers.is_empty());
    assert_eq!(world.processes[0].flow.poll_timeout(), None);
}

#[test]
fn new_tokens_are_saved_before_they_are_used() {
    let mut world = World::signed_in(1);
    let waiter = world.start_refusal(0, "Bearer", 1, 0);
    world.run_until(0, is_swap);
    let meanwhile = world.start_request(0);
    assert_eq!(world.token(meanwhile).unwrap(), "access-1");
    assert!(!world.answers.contains_key(&waiter));
    world.run(0);
    assert_eq!(world.token(waiter).unwrap(), "access-2");
}

#[test]
fn a_sign_in_whose_write_seemed_to_fail_does_not_undo_a_later_refresh() {
    let mut world = World::new(user());
    world.add_process(user());
    let waiter = world.start_refusal(0, "Bearer", 0, 0);
    world.run_until(0, is_swap);
    world.carry_out(0, world.processes[0].todo[0].clone());
    world.answer(0, |op| Event::failed(op, "no answer"));
    world.start_refusal(1, "Bearer", 1, 0);
    world.run(1);
    world.pass(1);
    world.run(0);
    assert_eq!(world.token(waiter).unwrap(), "access-2");
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-2");
}

#[test]
fn a_refusal_gets_one_refresh_then_a_sign_in_and_then_fails() {
    let mut world = World::signed_in(1);
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-2");
    assert_eq!((world.refreshes, world.sign_ins.len()), (1, 0));
    assert_eq!(world.refuse("Bearer", 1).unwrap(), "access-3");
    assert_eq!((world.refreshes, world.sign_ins.len()), (1, 1));
    assert_eq!(world.refuse("Bearer", 2), Err(Error::TokenRejected));
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-3");
    // Another call starts from the beginning.
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-4");
    assert_eq!((world.refreshes, world.sign_ins.len()), (2, 1));
}

#[test]
fn credentials_survive_everything_but_a_definite_rejection() {
    for (status, body) in [
        (503, r#"{"error":"invalid_grant"}"#),
        (429, ""),
        (400, "<html>"),
        (400, r#"{"error":"temporarily_unavailable"}"#),
        (307, "{}"),
        (200, "{}"),
        (200, r#"{"access_token":"a\r\nb"}"#),
        (200, r#"{"access_token":"a","token_type":"DPoP"}"#),
    ] {
        let mut world = World::signed_in(1);
        world.serve(TOKEN, Response::new(status, body).location("https://elsewhere.example"));
        assert!(world.refuse("Bearer", 0).is_err(), "{status} {body}");
        assert_eq!(world.last_request().url(), TOKEN);
        world.withdraw(TOKEN);
        assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-2");
        assert!(world.sign_ins.is_empty());
    }
}

#[test]
fn a_refresh_that_times_out_frees_the_lock_and_keeps_the_credentials() {
    let mut world = World::signed_in(1);
    let waiter = world.start_refusal(0, "Bearer", 1, 0);
    world.run_until(0, is_token_request);
    let op = op_of(&world.processes[0].todo[0]);
    world.pass(30);
    assert!(matches!(world.token(waiter), Err(Error::Unavailable { .. })));
    assert_eq!(world.locks, []);
    world.handle(0, Event::fetched(op, Response::new(400, r#"{"error":"invalid_grant"}"#)));
    assert!(world.processes[0].todo.is_empty());
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-1");
}

#[test]
fn a_refused_refresh_leads_to_a_sign_in_and_erases_only_what_was_rejected() {
    for (code, keeps_tokens, keeps_client) in [
        ("invalid_scope", true, true),
        ("invalid_grant", false, true),
        ("invalid_client", false, false),
    ] {
        let mut world = World::signed_in(1);
        world.serve(TOKEN, Response::new(400, json!({"error": code}).to_string()));
        let waiter = world.start_refusal(0, "Bearer", 1, 0);
        world.run_until(0, is_sign_in);
        let record = world.record();
        assert_eq!(record.tokens.is_some(), keeps_tokens, "{code}");
        assert_eq!(record.registration.is_some(), keeps_client, "{code}");
        assert_eq!(world.last_request().url().ends_with("/register"), !keeps_client);
        assert_eq!(world.locks, [], "others do not wait for the user");
        world.withdraw(TOKEN);
        world.run(0);
        assert_eq!(world.token(waiter).unwrap(), "access-2");
    }
}

#[test]
fn a_reply_without_a_refresh_token_keeps_the_old_one() {
    let mut world = World::signed_in(1);
    world.serve(TOKEN, ok(&json!({"access_token": "access-9", "expires_in": "60", "scope": 1})));
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-9");
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-1");
    // The very same reply again is an answer too.
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-9");
}

#[test]
fn the_refresh_margin_scales_with_the_lifetime() {
    for (lifetime, due) in [(10, 8), (600, 480), (86_400, 86_100)] {
        let mut world = World::new(user());
        world.lifetime = lifetime;
        world.refuse("Bearer", 0).unwrap();
        world.pass(due - 1);
        assert_eq!(world.request().unwrap(), "access-1");
        assert_eq!(world.refreshes, 0);
        world.pass(1);
        assert_eq!(world.request().unwrap(), "access-1", "an early refresh holds nothing up");
        assert_eq!(world.request().unwrap(), "access-2");
    }
}

#[test]
fn a_failing_early_refresh_is_not_repeated_for_every_request() {
    let mut world = World::signed_in(1);
    world.serve(TOKEN, Response::new(503, ""));
    world.pass(3400);
    for _ in 0..5 {
        assert_eq!(world.request().unwrap(), "access-1");
    }
    assert_eq!(world.urls().iter().filter(|&&url| url == TOKEN).count(), 1);
}

#[test]
fn a_request_waits_for_an_expired_token_but_never_starts_a_sign_in() {
    let mut world = World::signed_in(1);
    world.pass(3600);
    assert_eq!(world.request().unwrap(), "access-2");
    world.pass(3600);
    world.issued += 1;
    assert_eq!(world.request().unwrap(), "");
    assert!(world.sign_ins.is_empty());
}

#[test]
fn the_user_changes_with_a_sign_in_and_not_with_a_refresh() {
    let mut world = World::signed_in(2);
    world.refuse("Bearer", 0).unwrap();
    assert_eq!(world.credentials().user, 1);
    world.refuse("Bearer", 1).unwrap();
    assert_eq!(world.credentials().user, 2);
    let other = world.start_refusal(1, "Bearer", 1, 0);
    world.run(1);
    assert_eq!(world.answers[&other].as_ref().unwrap().user, 2);
}

#[test]
fn records_stay_under_their_keys_which_show_no_query() {
    let key = |endpoint: &str, config| Flow::new(endpoint, config).unwrap().store_key();
    assert_eq!(key(ENDPOINT, user()), "https://mcp.example/mcp user");
    assert_eq!(
        key(
            "https://mcp.example/mcp?key=hush",
            Config::for_machine(Registered::new("c1").secret("s"))
        ),
        "https://mcp.example/mcp?GGOSZm8jA45BKASQtt2YHpu6KgmNnrg-1WnP6jr8aTI machine c1"
    );
}

#[test]
fn a_version_1_record_stays_readable() {
    let client = json!({"id": "c1", "authentication": {"client_secret_post": "hush"}});
    let record = json!({
        "version": 1,
        "endpoint": ENDPOINT,
        "issuer": ISSUER,
        "resource": ENDPOINT,
        "resource_metadata": null,
        "registration":
            {"issuer": ISSUER, "redirect_uri": REDIRECT, "client": client, "expires_at": null},
        "tokens": {
            "sign_in": "s",
            "client_id": "c1",
            "access_token": "access-0",
            "refresh_token": "refresh-0",
            "scopes": ["read"],
            "issued_at": 1_700_000_000,
            "expires_at": 1_700_003_600,
        },
    });
    let mut world = World::new(user());
    world.stored = Some(record.to_string().into());
    assert_eq!(world.request().unwrap(), "access-1");
    let sent = form(world.last_request().body());
    assert_eq!([&sent["refresh_token"], &sent["client_secret"]], ["refresh-0", "hush"]);
}

#[test]
fn a_record_that_cannot_be_read_is_reported_and_left_alone() {
    let good = String::from(World::signed_in(1).stored.unwrap().expose());
    for (text, cause) in [
        (good.replace("\"version\": 1", "\"version\": 2"), "version 2"),
        (good.replacen("mcp.example", "other.example", 1), "`endpoint`"),
        (good.replace("1800000000", "\"access-1\""), "damaged at line"),
    ] {
        let mut world = World::new(user());
        world.stored = Some(text.as_str().into());
        let error = world.refuse("Bearer", 0).unwrap_err();
        assert!(matches!(error, Error::Record(_)), "trying again would not help: {error}");
        let error = error.to_string();
        assert!(error.contains(cause) && !error.contains("access-1"), "{error}");
        assert_eq!(world.stored.unwrap().expose(), text);
    }
}

#[test]
fn waiters_past_the_limit_are_refused_and_the_others_served() {
    let mut config = user();
    config.max_waiters = 2;
    let mut world = World::new(config);
    let [first, _, third] = [(); 3].map(|()| world.start_refusal(0, "Bearer", 0, 0));
    assert_eq!(world.token(third), Err(Error::Busy));
    world.run(0);
    assert_eq!(world.token(first).unwrap(), "access-1");
}

#[test]
fn no_secret_appears_in_debug_output_or_an_error() {
    let mut config = user();
    config.registered = Some(Registered::new("id").secret("hush/hush"));
    let mut world = World::new(config);
    let mut shown = String::new();
    for generation in [0, 1] {
        world.start_refusal(0, "Bearer", generation, 0);
        while let Some(action) = world.processes[0].todo.pop_front() {
            shown += &format!("{action:?} {:?}", world.processes[0].flow);
            let event = world.carry_out(0, action);
            shown += &format!("{event:?}");
            world.handle(0, event);
        }
    }
    let echo = "refresh-2 hush/hush hush%2Fhush";
    let refusal = json!({"error": "invalid_client", "error_description": echo});
    world.serve(TOKEN, Response::new(401, refusal.to_string()));
    let error = world.refuse("Bearer", 0).unwrap_err();
    shown += &format!("{error} {:?}", world.answers);
    assert!(shown.contains("invalid_client <secret> <secret> <secret>"));
    let exchange = world.requests.iter().find(|request| request.url() == TOKEN).unwrap();
    let verifier = &form(exchange.body())["code_verifier"];
    for secret in ["access-", "refresh-", "hush", "the-code", "Basic ", verifier] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
    assert_eq!(world.stored_refresh_token().unwrap(), "refresh-2");
}
