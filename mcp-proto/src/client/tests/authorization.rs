use super::rig::*;

fn authorizing() -> Config {
    with(http(), |config| (config.authorization, config.limits.max_authorizations) = (true, 2))
}

impl Rig {
    fn challenge(&mut self, x: u64) -> &mut Self {
        self.head(x, 401, &[("www-authenticate", "Bearer")]).end(x)
    }

    fn authorized(&mut self, x: u64) -> &mut Self {
        self.on(Event::authorized(self.x(x)))
    }
}

#[test]
fn a_refused_call_waits_for_credentials_with_its_timeout_paused() {
    let mut rig = Rig::connected(authorizing(), MODERN);
    rig.call_within(1, 1000).call_within(2, 2000).skip().wait(400).authorized(1).challenge(1);
    rig.sees(&[r#"authorize x1 after 401 ["Bearer"], attempt 0"#]).cut(1);
    rig.after(1600).sees(&["abort x2", "2 fails: no result within 2s"]).wait(100_000);
    rig.authorized(1).authorized(1).sees(&["x3: tools/call #3"]);
    rig.after(600).sees(&["abort x3", "1 fails: no result within 1s"]).is_idle();
}

#[test]
fn retries_are_bounded() {
    let mut rig = Rig::connected(authorizing(), MODERN);
    rig.call(1).challenge(1).authorized(1).skip().challenge(2);
    rig.sees(&[r#"authorize x2 after 401 ["Bearer"], attempt 1"#]).authorized(2).skip();
    rig.challenge(3).sees(&["1 fails unrun: HTTP 401 with no JSON-RPC response"]).is_idle();
}

#[test]
fn a_403_is_a_challenge_only_for_want_of_scope() {
    let mut rig = Rig::connected(authorizing(), MODERN);
    rig.call(1).call(2).skip().head(
        1,
        403,
        &[("www-authenticate", "Bearer error=insufficient_scope")],
    );
    rig.sees(&[r#"authorize x1 after 403 ["Bearer error=insufficient_scope"], attempt 0"#]);
    rig.head(2, 403, &[("www-authenticate", "Bearer")]).end(2);
    rig.sees(&["2 fails unrun: HTTP 403 with no JSON-RPC response"]);
}

#[test]
fn a_parked_call_can_fail_be_cancelled_or_reach_its_total_limit() {
    let mut rig = Rig::connected(authorizing(), LEGACY);
    rig.call(1).call(2).call(3).challenge(1).challenge(2).challenge(3).skip();
    rig.on(Event::authorization_failed(rig.x(1), "denied"));
    rig.sees(&["1 fails unrun: authorization failed: denied"]);
    rig.cancel(2).sees(&["abort x2", "2 fails unrun: cancelled"]).authorized(2);
    rig.after(600_000).sees(&["abort x3", "3 fails unrun: no result within 600s"]).is_idle();
}

#[test]
fn a_parked_handshake_pauses_the_calls_that_wait_for_it() {
    let mut rig = Rig::new(authorizing());
    rig.on(Event::connect()).call(1).challenge(1).call(2).skip().wait(300_000);
    rig.authorized(1)
        .sees(&["x2: server/discover #2"])
        .wait(1000)
        .json(2, 2, greeting(MODERN))
        .skip();
    rig.after(59_000).sees(&[
        "abort x3",
        "1 fails: no result within 60s",
        "abort x4",
        "2 fails: no result within 60s",
    ]);
}

#[test]
fn a_refused_resume_is_resumed_and_not_posted_again() {
    let mut rig = Rig::connected(authorizing(), LEGACY);
    rig.call(1).prime(1, "e1").end(1).skip().after_about(250).challenge(2).skip().wait(100_000);
    rig.authorized(2).sees(&["x3: GET after e1"]).challenge(3);
    rig.sees(&[r#"authorize x3 after 401 ["Bearer"], attempt 1"#]);
    rig.cancel(1).sees(&["abort x3", "x4: cancel #1", "1 fails: cancelled"]);
}

#[test]
fn closing_asks_nobody_to_sign_in() {
    let mut rig = Rig::connected(authorizing(), LEGACY);
    rig.on(Event::close()).skip().challenge(1).sees(&["closed"]);
}

#[test]
fn another_user_does_not_see_the_last_ones_private_results() {
    let mut rig = Rig::connected(authorizing(), MODERN);
    rig.read(1, "mine").json(1, 1, json!({"ttlMs": 9000, "cacheScope": "private"}));
    rig.read(2, "ours").json(2, 2, json!({"cacheScope": "public", "ttlMs": 9000})).skip();
    rig.on(Event::user_changed(None)).read(3, "mine").sees(&["x3: resources/read #3"]);
    rig.read(4, "ours").sees(&[r#"4 gives {"cacheScope":"public","ttlMs":9000} from the cache"#]);
}
