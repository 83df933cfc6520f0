use serde_json::{Value, from_value, json};

use crate::model::*;

#[test]
fn a_request_needs_exactly_the_capabilities_that_it_uses() {
    let form = || ElicitRequestFormParams::new("", FormSchema::default()).into();
    let url = || ElicitRequestUrlParams::new("", "https://example.com").into();
    let sample = || CreateMessageRequestParams::new([SamplingMessage::user("hi")], 1);
    let cases: [(InputRequest, Value, Value); 11] = [
        (form(), json!({}), json!({"elicitation": {"form": {}}})),
        (form(), json!({"elicitation": {}}), Value::Null),
        (form(), json!({"elicitation": {"url": {}}}), json!({"elicitation": {"form": {}}})),
        (url(), json!({"elicitation": {}}), json!({"elicitation": {"url": {}}})),
        (url(), json!({"elicitation": {"url": {}}}), Value::Null),
        (sample().into(), json!({"roots": {}}), json!({"sampling": {}})),
        (
            sample().include_context(IncludeContext::None).into(),
            json!({"sampling": {}}),
            Value::Null,
        ),
        (
            sample().include_context(IncludeContext::ThisServer).into(),
            json!({"sampling": {}}),
            json!({"sampling": {"context": {}}}),
        ),
        (
            sample().tool_choice(ToolChoice::new()).into(),
            json!({"sampling": {}}),
            json!({"sampling": {"tools": {}}}),
        ),
        (ListRootsRequest::new().into(), json!({}), json!({"roots": {}})),
        (ListRootsRequest::new().into(), json!({"roots": {}}), Value::Null),
    ];
    for (request, declared, missing) in cases {
        let client = from_value(declared).unwrap();
        assert_eq!(json!(request.missing_capabilities(&client)), missing, "{request:?} {client:?}");
    }
}

#[test]
fn the_needs_of_a_round_add_up() {
    let round = InputRequiredResult::new()
        .request("a", ElicitRequestFormParams::new("", FormSchema::default()))
        .request("b", ElicitRequestUrlParams::new("", "https://example.com"))
        .request("c", ListRootsRequest::new());
    assert_eq!(
        json!(round.missing_capabilities(&ClientCapabilities::new())),
        json!({"elicitation": {"form": {}, "url": {}}, "roots": {}})
    );
}

#[test]
fn the_honored_filter_is_what_is_asked_for_and_declared() {
    let asked = Filter::new().tools().prompts().resource("note://todo");
    let server = from_value(json!({
        "tools": {"listChanged": true},
        "prompts": {},
        "resources": {"listChanged": true, "subscribe": true},
    }));
    assert_eq!(
        json!(asked.honored_by(&server.unwrap())),
        json!({"toolsListChanged": true, "resourceSubscriptions": ["note://todo"]})
    );
    assert!(!asked.is_empty());
    assert!(asked.honored_by(&ServerCapabilities::new()).is_empty());
}
