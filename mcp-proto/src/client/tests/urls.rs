//! URIs and URLs that a server names.

use super::rig::*;

#[test]
fn a_listen_follows_the_callers_uris_however_the_server_acknowledges_them() {
    let mut rig = Rig::connected(child(), MODERN);
    let honored = Filter::new().resource("NOTE://a").resource("note://b").resource("note://c");
    rig.listen(1, Filter::new().resource("note://a")).acknowledge(1, honored);
    assert_eq!(rig.client.stats().followed_uris, 1);
    rig.read(2, "note://a").result(2, json!({"ttlMs": 9000})).updated(1, "note://a/draft").skip();
    rig.read(3, "note://a").sees(&["resources/read #3"]);
}

#[test]
fn a_query_that_a_redirect_repeats_stays_out_of_the_error() {
    let mut rig = Rig::connected(http(), MODERN);
    rig.call(1).skip().head(1, 301, &[("location", "/mcp/?key=secret")]).sees(&[
        "abort x1",
        "1 fails unrun: HTTP 301 leads to /mcp/; configure that URL if it is the right one",
    ]);
}

#[cfg(feature = "trace")]
#[test]
fn a_query_that_a_redirect_repeats_stays_out_of_a_trace_that_still_replays() {
    let record = |event: Event| {
        let mut rig = Rig::connected(http(), MODERN);
        rig.call(1).on(event).skip();
        serde_json::to_string(rig.actions.last().unwrap()).unwrap()
    };
    let headers = Headers::received([("location", "https://example.com/mcp/?key=secret#top")]);
    let event = Event::head(ExchangeId(2), ResponseHead::new(307, headers));
    let (recorded, action) = (serde_json::to_string(&event).unwrap(), record(event));
    assert!(action.contains("/mcp/?alias-"), "{action}");
    assert!(!recorded.contains("secret") && !action.contains("secret"), "{recorded} {action}");
    assert_eq!(record(serde_json::from_str(&recorded).unwrap()), action);
}
