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
