use std::format;
use std::prelude::rust_2024::*;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::world::*;
use crate::auth::*;

fn lacking(scope: &str) -> String {
    format!(r#"Bearer error="insufficient_scope", scope="{scope}""#)
}

#[test]
fn nothing_is_fetched_until_the_server_asks() {
    let mut world = World::new(user());
    assert_eq!(world.request().unwrap(), "");
    assert!(world.requests.is_empty());
}

#[test]
fn a_sign_in_registers_and_uses_pkce_and_the_resource() {
    let mut world = World::new(user());
    assert_eq!(world.refuse("Bearer", 0).unwrap(), "access-1");
    let register = "https://as.example/register";
    assert_eq!(world.urls(), [RESOURCE_METADATA, SERVER_METADATA, register, TOKEN]);
    let registration: Value = serde_json::from_str(world.requests[2].body()).unwrap();
    assert_eq!(registration["application_type"], "native");
    assert_eq!(registration["redirect_uris"], json!([REDIRECT]));

    let (page, exchange) = (&world.sign_ins[0], form(world.last_request().body()));
    let digest = hmac_sha256::Hash::hash(exchange["code_verifier"].as_bytes());
    assert_eq!(page["code_challenge"], URL_SAFE_NO_PAD.encode(digest));
    assert_ne!(page["state"], exchange["code_verifier"]);
    assert_eq!([&page["resource"], &exchange["resource"]], [ENDPOINT; 2]);
    assert_eq!(exchange["code"], "the-code");
    assert!(!page.contains_key("scope"));
}

#[test]
fn a_registered_client_comes_before_a_metadata_document_and_that_before_registering() {
    let document = "https://app.example/client.json";
    for (registered, supported, id) in [
        (true, true, "mine"),
        (false, true, document),
        (false, false, "client of https://as.example"),
    ] {
        let mut config = user();
        config.metadata_document = Some(document.into());
        config.registered = registered.then(|| Registered::new("mine"));
        let mut world = World::new(config);
        world.edit(SERVER_METADATA, "client_id_metadata_document_supported", json!(supported));
        world.refuse("Bearer", 0).unwrap();
        assert_eq!(world.sign_ins[0]["client_id"], id);
        world.refuse("Bearer", 0).unwrap();
        assert_eq!(form(world.last_request().body())["client_id"], id);
    }
    let mut world = World::new(user());
    world.edit(SERVER_METADATA, "registration_endpoint", Value::Null);
    assert!(matches!(world.refuse("Bearer", 0), Err(Error::NoRegistration { .. })));
}

#[test]
fn a_redirect_is_checked_before_its_code_or_its_error_is_believed() {
    for (advertised, query, expected) in [
        (true, "state=$&code=c&iss=https%3A%2F%2Fas.example", "access-1"),
        (false, "state=$&code=c#fragment", "access-1"),
        (true, "state=$&code=c", "`iss`"),
        (false, "state=$&code=c&iss=https://as.example/", "`iss`"),
        (false, "state=$&code=c&iss=https://evil.example&iss=https://as.example", "`iss`"),
        (false, "state=$&error=lies&iss=https://evil.example", "`iss`"),
        (false, "state=other&code=c", "`state`"),
        (false, "code=c", "`state`"),
        (false, "state=$", "`code`"),
        (false, "state=$&error=access_denied&error_description=no%1B[2J", "access_denied no [2J"),
    ] {
        let mut world = World::new(user());
        let flag = "authorization_response_iss_parameter_supported";
        world.edit(SERVER_METADATA, flag, json!(advertised));
        let waiter = world.start_refusal(0, "Bearer", 0, 0);
        world.run_until(0, is_sign_in);
        world.carry_out(0, world.processes[0].todo[0].clone());
        let query = query.replace('$', &world.sign_ins[0]["state"]);
        world.answer(0, |op| Event::redirected(op, format!("/callback?{query}")));
        world.run(0);
        let outcome = world.token(waiter).unwrap_or_else(|error| error.to_string());
        assert!(outcome.contains(expected) && !outcome.contains("lies"), "{query}: {outcome}");
        assert_eq!(world.urls().contains(&TOKEN), expected == "access-1");
    }
}

#[test]
fn scopes_come_from_the_challenge_and_else_from_the_metadata() {
    for (header, offline, asked) in [
        ("Bearer scope=write", false, "write"),
        ("Bearer", false, "list read"),
        ("Bearer", true, "list offline_access read"),
    ] {
        let mut world = World::new(user());
        world.edit(RESOURCE_METADATA, "scopes_supported", json!(["read", "list"]));
        world.edit(
            SERVER_METADATA,
            "scopes_supported",
            json!(offline.then_some(["offline_access"])),
        );
        world.refuse(header, 0).unwrap();
        assert_eq!(world.sign_ins[0]["scope"], asked);
    }
}

#[test]
fn a_step_up_keeps_the_scopes_already_granted() {
    let mut world = World::new(user());
    world.refuse("Bearer scope=read", 0).unwrap();
    world.processes.clear();
    world.add_process(user());
    assert_eq!(world.refuse(&lacking("write"), 0).unwrap(), "access-2");
    assert_eq!(world.sign_ins[1]["scope"], "read write");
    assert_eq!(world.urls().iter().filter(|url| url.ends_with("/register")).count(), 1);
}

#[test]
fn a_step_up_that_arrives_during_another_gets_its_own_scopes() {
    let mut world = World::signed_in(1);
    let first = world.start_refusal(0, &lacking("a"), 1, 0);
    world.run_until(0, is_sign_in);
    let [same, other] = ["a", "b"].map(|scope| world.start_refusal(0, &lacking(scope), 1, 0));
    world.run(0);
    let tokens = [first, same, other].map(|waiter| world.token(waiter).unwrap());
    assert_eq!(tokens, ["access-2", "access-2", "access-3"]);
    assert_eq!(world.sign_ins[1]["scope"], "a b");
}

#[test]
fn step_ups_are_bounded() {
    let mut world = World::signed_in(1);
    for (attempt, scope) in (0..).zip(["a", "b", "c"]) {
        world.refuse(&lacking(scope), attempt).unwrap();
    }
    for (scope, attempt) in [("d", 3), ("a", 0), ("", 0)] {
        let required = scope.into();
        assert_eq!(
            world.refuse(&lacking(scope), attempt),
            Err(Error::InsufficientScope { required })
        );
    }
    assert_eq!(world.sign_ins.len(), 3);
}

#[test]
fn a_sign_in_is_abandoned_with_its_last_waiter() {
    let mut world = World::new(user());
    let [first, second] = [(); 2].map(|()| world.start_refusal(0, "Bearer", 0, 0));
    world.run_until(0, is_sign_in);
    world.handle(0, Event::cancel(first));
    assert!(is_sign_in(&world.processes[0].todo[0]));
    world.handle(0, Event::cancel(second));
    assert!(world.processes[0].todo.is_empty());
    assert_eq!(world.processes[0].flow.poll_timeout(), None);
}

#[test]
fn a_client_whose_sign_in_never_returned_registers_again() {
    let mut world = World::signed_in(1);
    let waiter = world.start_refusal(0, &lacking("a"), 1, 0);
    world.run_until(0, is_sign_in);
    world.pass(300);
    assert!(matches!(world.token(waiter), Err(Error::SignIn(_))));
    assert!(!world.urls().contains(&"https://as.example/register"));
    world.refuse(&lacking("a"), 0).unwrap();
    assert!(world.urls().contains(&"https://as.example/register"));
}

#[test]
fn a_secret_is_sent_in_the_way_that_the_server_supports() {
    let machine = || World::new(Config::for_machine(Registered::new("a:b").secret("c d")));
    let mut world = machine();
    world.refuse("Bearer scope=read", 0).unwrap();
    let basic = format!("Basic {}", STANDARD.encode("a%3Ab:c+d"));
    assert!(world.last_request().headers().any(|header| header == ("authorization", &basic)));
    let expected = format!("grant_type=client_credentials&scope=read&resource={ENDPOINT}");
    assert_eq!(form(world.last_request().body()), form(&expected));

    let mut world = machine();
    let methods = json!(["client_secret_post"]);
    world.edit(SERVER_METADATA, "token_endpoint_auth_methods_supported", methods);
    world.refuse("Bearer", 0).unwrap();
    assert_eq!(form(world.last_request().body())["client_secret"], "c d");
    assert!(world.last_request().headers().all(|(name, _)| name != "authorization"));
}

#[test]
fn a_machine_signs_a_new_assertion_for_each_token_and_stays_the_same_user() {
    let mut world = World::new(Config::for_machine(Registered::new("robot").private_key()));
    let claims = |world: &World| -> Value {
        serde_json::from_str(&form(world.last_request().body())["client_assertion"]).unwrap()
    };
    world.refuse("Bearer scope=read", 0).unwrap();
    let first = claims(&world);
    assert_eq!([&first["iss"], &first["sub"], &first["aud"]], ["robot", "robot", ISSUER]);
    world.pass(3600);
    assert_eq!(world.request().unwrap(), "access-2");
    assert_ne!(claims(&world)["jti"], first["jti"]);
    assert_eq!(form(world.last_request().body())["scope"], "read");
    assert_eq!(world.credentials().user, 1);
    assert_eq!(world.refuse("Bearer", 1), Err(Error::TokenRejected));
}
