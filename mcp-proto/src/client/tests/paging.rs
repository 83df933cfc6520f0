use super::rig::*;

fn page(items: Value, cursor: Value) -> Value {
    json!({"tools": items, "nextCursor": cursor})
}

#[test]
fn pages_are_joined_with_the_shortest_lifetime_and_the_narrowest_scope() {
    let mut rig = Rig::connected(child(), MODERN);
    let hinted = |items, cursor, ttl, scope| json!({"tools": items, "nextCursor": cursor, "ttlMs": ttl, "cacheScope": scope, "x": 1});
    rig.list(1).sees(&["tools/list #1"]);
    rig.result(1, hinted(json!([1, 2]), json!(""), 900, "public")).sees(&["tools/list #2"]);
    assert_eq!(rig.params()["cursor"], "");
    rig.wait(100).result(2, hinted(json!([]), json!("b"), 500, "private")).sees(&["tools/list #3"]);
    rig.result(3, hinted(json!([3]), Value::Null, 700, "public"));
    let joined = r#"{"x":1,"tools":[1,2,3],"ttlMs":500,"cacheScope":"private"}"#;
    rig.sees(&[&format!("1 gives {joined}")]).is_idle();

    rig.wait(499).list(2).sees(&[&format!("2 gives {joined} from the cache")]);
    rig.wait(1).list(3).sees(&["tools/list #4"]);
}

#[test]
fn each_of_the_four_lists_is_walked() {
    let mut rig = Rig::connected(child(), LEGACY);
    let lists = [
        ("tools/list", "tools"),
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ];
    for (n, (method, member)) in (1..).step_by(2).zip(lists) {
        rig.send(1, request(method, json!({}))).result(n, json!({member: [1], "nextCursor": "a"}));
        rig.skip().result(n + 1, json!({member: [2], "nextCursor": ""}));
        rig.sees(&[&format!(r#"1 gives {{"{member}":[1,2]}}"#)]);
    }
}

#[test]
fn a_caller_can_ask_for_one_page() {
    let mut rig = Rig::connected(child(), MODERN);
    rig.send(1, Request { all_pages: false, ..request("tools/list", json!({})) });
    rig.send(2, request("tools/list", json!({"cursor": "a"}))).skip();
    for n in [1, 2] {
        rig.result(n, json!({"nextCursor": "b", "ttlMs": 9000}));
        rig.sees(&[&format!(r#"{n} gives {{"nextCursor":"b","ttlMs":9000}}"#)]);
    }
    rig.list(3).sees(&["tools/list #3"]);
}

#[test]
fn a_list_that_does_not_end_is_an_error() {
    let limits = |it: &mut Config| (it.limits.max_pages, it.limits.max_list_bytes) = (3, 100);
    let mut rig = Rig::connected(with(child(), limits), MODERN);
    let empty = |cursor: &str| page(json!([]), json!(cursor));
    rig.list(1).result(1, empty("a")).skip().result(2, empty("a"));
    rig.sees(&["1 fails: invalid response: the list's cursors go round in a circle"]);
    rig.list(2).result(3, empty("a")).result(4, empty("b")).skip().result(5, empty("c"));
    rig.sees(&["2 fails: past the limit of 3 (max_pages)"]);
    rig.list(3).skip().result(6, page(json!(["x".repeat(100)]), Value::Null));
    rig.sees(&["3 fails: past the limit of 100 (max_list_bytes)"]);
    rig.list(4).skip().result(7, json!({"tools": {}}));
    rig.sees(&["4 fails: invalid response: tools is not an array"]).is_idle();
}

#[test]
fn a_walk_starts_again_in_a_new_session() {
    let mut rig = Rig::connected(http(), LEGACY);
    rig.list(1).json(1, 1, page(json!(["old"]), json!("a"))).status(2, 404);
    rig.session(3, 3, "s2", LEGACY).accept(4).stream(5).skip();
    assert_eq!(*rig.params(), json!({}));
    rig.json(6, 4, json!({"tools": ["new"]})).sees(&[r#"1 gives {"tools":["new"]}"#]);
}
