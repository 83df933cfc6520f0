use super::rig::*;

const FIRST: PipeId = PipeId(1);
const EXITED: &str = "the server exited (status 1)";

fn restarting(attempts: u32) -> Config {
    with(child(), |config| config.restart = Some(Backoff { attempts, ..Backoff::default() }))
}

#[test]
fn a_child_that_exits_fails_its_calls_with_its_status_and_the_end_of_its_stderr() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.call(1).skip().on(Event::stderr(FIRST, "early ".repeat(1000)));
    rig.on(Event::stderr(FIRST, " ".repeat(2040))).on(Event::stderr(FIRST, "no disk\n"));
    let cause = format!("{EXITED}: no disk");
    rig.exit().sees(&["Kill p1", &format!("disconnected: {cause}"), &format!("1 fails: {cause}")]);
    rig.call(2).sees(&[&format!("2 fails unrun: {cause}")]).is_idle();
}

#[test]
fn output_that_is_read_after_the_exit_still_counts() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.call(1).call(2).skip().on(Event::exited(FIRST, "status 1"));
    rig.on(Event::pipe_ended(FIRST, Some("broken pipe".into()))).call(3).quiet();
    rig.result(1, json!({})).sees(&["1 gives {}"]);
    rig.output(&rig.response(2, json!({})).to_string()).on(Event::pipe_ended(FIRST, None)).sees(&[
        "2 gives {}",
        "Kill p1",
        &format!("disconnected: {EXITED}"),
        &format!("3 fails unrun: {EXITED}"),
    ]);
}

#[test]
fn an_exit_counts_even_if_a_grandchild_holds_the_output_open() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.on(Event::exited(FIRST, "status 1"));
    rig.after(1000).sees(&["Kill p1", &format!("disconnected: {EXITED}")]).is_idle();
}

#[test]
fn a_child_that_only_closes_its_output_is_stopped() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.on(Event::pipe_ended(FIRST, None)).after(1000);
    rig.sees(&["disconnected: the connection failed: the server closed its output", "EndInput p1"]);
    rig.after(2000).sees(&["Terminate p1"]).after(2000).sees(&["Kill p1"]).is_idle();
}

#[test]
fn a_child_that_cannot_be_started_fails_at_once_and_is_not_restarted() {
    let mut rig = Rig::new(restarting(5));
    rig.on(Event::connect()).skip().on(Event::open_failed(FIRST, "not found"));
    rig.sees(&["Kill p1", "disconnected: the connection failed: not found"]).is_idle();
}

#[test]
fn closing_ends_the_input_then_terminates_then_kills() {
    let mut rig = Rig::connected(child(), LEGACY);
    rig.stalled = true;
    rig.call(1).call(2).skip().on(Event::close()).sees(&[
        "1 fails: the client is closed",
        "2 fails unrun: the client is closed",
        "cancel #1",
        "EndInput p1",
    ]);
    rig.after(2000).sees(&["Terminate p1"]).on(Event::close());
    rig.after(2000).sees(&["Kill p1", "closed"]).is_idle();
    assert_eq!(rig.client.stats(), Stats::default());

    rig.call(3).sees(&["3 fails unrun: the client is closed"]);
    rig.on(Event::close()).on(Event::connect()).sees(&["disconnected: the client is closed"]);
}

#[test]
fn a_child_that_exits_by_itself_gets_no_signal_but_its_group_is_swept() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.on(Event::close()).sees(&["EndInput p1"]).says(notification("message", json!({})));
    rig.on(Event::pipe_ended(FIRST, None)).quiet();
    rig.on(Event::exited(FIRST, "status 0")).sees(&["Kill p1", "closed"]).is_idle();
}

#[test]
fn a_client_that_never_connected_closes_at_once() {
    Rig::new(child()).on(Event::close()).sees(&["closed"]).is_idle();
}

#[test]
fn a_plain_stream_has_no_exit_to_wait_for_and_no_signal() {
    let stream = || Config::new(TransportKind::Stream, "host", "1");
    let mut rig = Rig::connected(stream(), MODERN);
    rig.on(Event::pipe_ended(FIRST, Some("reset".into())));
    rig.sees(&["Kill p1", "disconnected: the connection failed: reset"]).is_idle();

    let mut rig = Rig::connected(stream(), MODERN);
    rig.on(Event::close()).sees(&["EndInput p1"]).after(2000).sees(&["Kill p1", "closed"]);
}

#[test]
fn reconnecting_waits_for_the_old_child_and_keeps_only_unsent_calls() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.stalled = true;
    rig.call(1).call(2).skip().stalled = false;
    rig.on(Event::connect()).sees(&["1 fails: the client reconnected", "cancel #1", "EndInput p1"]);
    rig.exit().sees(&["Kill p1", "open p2", "server/discover #2"]);
    let answer = format!("{}\n", rig.response(2, greeting(MODERN)));
    rig.on(Event::read(FIRST, answer)).on(Event::exited(FIRST, "status 0")).quiet();
    rig.result(2, greeting(MODERN)).sees(&["connected 2026-07-28", "tools/call #3"]);
}

#[test]
fn a_child_is_restarted_with_backoff_until_the_attempts_are_used_up() {
    let mut rig = Rig::connected(restarting(2), LEGACY);
    rig.call(1).skip().exit();
    rig.sees(&["Kill p1", &format!("restarting: {EXITED}"), &format!("1 fails: {EXITED}")]);
    rig.call(2).after_about(250).sees(&["open p2", "initialize #2"]);
    rig.result(2, greeting(LEGACY));
    rig.sees(&["notifications/initialized", "connected 2025-11-25", "tools/call #3"]);
    rig.result(3, json!({})).skip().wait(29_999).exit().skip();
    rig.after_about(500).sees(&["open p3", "initialize #4"]);
    rig.exit().sees(&["Kill p3", &format!("disconnected: {EXITED}")]).is_idle();

    rig.on(Event::connect())
        .skip()
        .exit()
        .skip()
        .after_about(250)
        .sees(&["open p5", "initialize #6"]);
}

#[test]
fn a_child_that_lasted_starts_from_the_first_delay_again() {
    let mut rig = Rig::connected(restarting(1), MODERN);
    for n in 1..4 {
        rig.wait(30_000).exit().skip().after_about(250).skip().result(n, greeting(MODERN));
        rig.sees(&["connected 2026-07-28"]);
    }
    rig.wait(30_000).exit().skip().on(Event::close()).sees(&["closed"]).is_idle();
}
