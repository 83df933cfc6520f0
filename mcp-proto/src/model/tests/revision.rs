use alloc::string::ToString;

use serde_json::{Value, json};

use super::object;
use crate::model::revision;
use crate::wire::ProtocolVersion::{self, *};
use crate::wire::{Object, method};

fn result(version: ProtocolVersion, method: &str, value: &Value) -> Value {
    revision::result(version, method, object(value)).decode().unwrap()
}

fn params(version: ProtocolVersion, method: &str, value: &Value) -> Value {
    revision::params(version, method, object(value)).decode().unwrap()
}

#[test]
fn a_recent_tool_result_is_not_copied() {
    let reply = object(&json!({"content": [{"type": "audio"}], "structuredContent": {}}));
    for version in [V2025_11_25, V2026_07_28] {
        let fitted = revision::result(version, method::TOOLS_CALL, reply.clone());
        assert!(core::ptr::eq(fitted.as_bytes(), reply.as_bytes()));
    }
}

#[test]
fn a_tool_holds_only_what_the_revision_allows() {
    let list = json!({"resultType": "complete", "ttlMs": 1, "cacheScope": "public", "tools": [{
        "name": "a", "inputSchema": {}, "vendor": 1, "annotations": {}, "title": "A",
        "outputSchema": {"type": "object"}, "_meta": {}, "icons": [], "execution": {},
    }]});
    let absent: [(_, &[_]); 5] = [
        (V2026_07_28, &["execution"]),
        (V2025_11_25, &[]),
        (V2025_06_18, &["execution", "icons"]),
        (V2025_03_26, &["execution", "icons", "title", "outputSchema", "_meta"]),
        (V2024_11_05, &["execution", "icons", "title", "outputSchema", "_meta", "annotations"]),
    ];
    for (version, keys) in absent {
        let mut expected =
            if version.is_modern() { list.clone() } else { json!({"tools": list["tools"]}) };
        expected["tools"][0].as_object_mut().unwrap().retain(|key, _| !keys.contains(&&**key));
        assert_eq!(result(version, method::TOOLS_LIST, &list), expected, "{version}");
    }
}

#[test]
fn legacy_structured_output_is_an_object_or_becomes_text() {
    let tool =
        json!({"inputSchema": {"properties": {"a": true}}, "outputSchema": {"type": "array"}});
    assert_eq!(
        result(V2025_11_25, method::TOOLS_LIST, &json!({"tools": [tool]})),
        json!({"tools": [{"inputSchema": {"properties": {"a": {}}}}]})
    );
    let reply = json!({"content": [], "structuredContent": [1]});
    assert_eq!(result(V2026_07_28, method::TOOLS_CALL, &reply), reply);
    assert_eq!(
        result(V2025_11_25, method::TOOLS_CALL, &reply),
        json!({"content": [{"type": "text", "text": "[1]"}]})
    );
}

#[test]
fn content_that_is_too_new_becomes_text() {
    let audio = json!({"type": "audio", "data": "", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "uri": "a:b", "name": "B"});
    let reply = json!({"content": [audio, link], "structuredContent": {}});
    assert_eq!(result(V2025_06_18, method::TOOLS_CALL, &reply), reply);
    assert_eq!(
        result(V2025_03_26, method::TOOLS_CALL, &reply),
        json!({"content": [audio, {"type": "text", "text": "B: a:b"}]})
    );
    let prompt = json!({"messages": [{"role": "user", "content": audio}]});
    let fitted = result(V2024_11_05, method::PROMPTS_GET, &prompt);
    assert_eq!(fitted["messages"][0]["content"]["type"], "text");
}

#[test]
fn numbers_keep_their_spelling() {
    let reply = Object::parse(r#"{"resultType":"complete","n":1e400}"#).unwrap();
    assert_eq!(revision::result(V2024_11_05, "vendor/x", reply).to_string(), r#"{"n":1e400}"#);
}

#[test]
fn a_handshake_holds_only_what_the_revision_allows() {
    let hello = |elicitation: Value| {
        let capabilities =
            json!({"elicitation": elicitation, "sampling": {"tools": {}}, "tasks": {}});
        let info = json!({"name": "a", "title": "A", "icons": []});
        let hello = json!({"clientInfo": info, "capabilities": capabilities});
        params(V2025_06_18, method::INITIALIZE, &hello)
    };
    assert_eq!(
        hello(json!({"form": {}, "url": {}})),
        json!({"clientInfo": {"name": "a", "title": "A"}, "capabilities": {"elicitation": {}, "sampling": {}}})
    );
    assert_eq!(hello(json!({"url": {}}))["capabilities"], json!({"sampling": {}}));
}

#[test]
fn only_2025_11_25_has_an_elicitation_id() {
    let visit = json!({"mode": "url", "message": "", "url": "https://example.com"});
    let legacy = params(V2025_11_25, method::ELICIT, &visit);
    assert!(legacy["elicitationId"].is_string());
    let round =
        |params| json!({"inputRequests": {"a": {"method": method::ELICIT, "params": params}}});
    assert_eq!(result(V2026_07_28, method::TOOLS_CALL, &round(legacy)), round(visit));
}

#[test]
fn a_form_is_respelled_for_2025_06_18() {
    let form = json!({"mode": "form", "requestedSchema": {"required": ["one", "many"], "properties": {
        "one": {"type": "string", "default": "a", "oneOf": [{"const": "a", "title": "A"}]},
        "many": {"type": "array"},
        "flag": {"type": "boolean", "default": true},
    }}});
    assert_eq!(
        params(V2025_06_18, method::ELICIT, &form),
        json!({"requestedSchema": {"required": ["one"], "properties": {
            "one": {"type": "string", "enum": ["a"], "enumNames": ["A"]},
            "flag": {"type": "boolean", "default": true},
        }}})
    );
}

#[test]
fn an_older_sampling_message_holds_one_block() {
    let text = |text| json!({"type": "text", "text": text});
    let message = |content| json!({"role": "user", "content": content});
    let both = message(json!([text("a"), text("b")]));
    assert_eq!(
        params(V2025_06_18, method::CREATE_MESSAGE, &json!({"messages": [both], "tools": []})),
        json!({"messages": [message(text("a")), message(text("b"))]})
    );
    assert_eq!(result(V2025_06_18, method::CREATE_MESSAGE, &both), message(text("a\nb")));
}
