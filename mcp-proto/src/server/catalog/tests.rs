use alloc::string::{String, ToString};
use alloc::{format, sync::Arc, vec::Vec};
use core::time::Duration;

use serde_json::{Value, json};

use super::template::Template;
use super::*;
use crate::model::{Prompt, PromptArgument, Resource, ResourceTemplate, Tool};
use crate::server::{Reply, Request};
use crate::wire::{Headers, Object, ProtocolVersion, RpcError, method};

type Labels = Catalog<&'static str>;

fn tool(name: &str) -> Tool {
    Tool::new(name, json!({"type": "object"}))
}

fn request(method: &str, params: Value) -> Request {
    Request::new(method, Object::encode(&params).unwrap())
}

fn route<'a>(catalog: &'a Labels, request: &Request) -> Routed<'a, &'static str> {
    catalog.route(request, |label| *label != "hidden")
}

fn reply(catalog: &Labels, request: &Request) -> Result<Value, RpcError> {
    route(catalog, request).into_reply().into_result().map(|result| result.decode().unwrap())
}

#[test]
fn an_unknown_tool_is_a_protocol_error_and_a_hidden_one_is_unknown() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let query = Tool::new("query", json!({"type": "object", "properties": {"region": region}}));
    let mut call =
        request(method::TOOLS_CALL, json!({"name": "query", "arguments": {"region": "eu"}}));
    let with = |definition: Tool, label| {
        let mut catalog = Labels::new();
        catalog.insert(definition, label).unwrap();
        catalog
    };
    assert!(matches!(route(&with(query.clone(), "shown"), &call), Routed::Tool { .. }));

    Arc::make_mut(&mut call.0).headers = Some(Headers::new());
    let unknown = reply(&with(tool("other"), "shown"), &call);
    assert_eq!(unknown, Err(RpcError::invalid_params("Unknown tool: query")));
    assert_eq!(reply(&with(query.clone(), "hidden"), &call), unknown);
    assert_eq!(reply(&with(query, "shown"), &call).unwrap_err().code, RpcError::HEADER_MISMATCH);
}

#[test]
fn wrong_params_are_named() {
    let mut catalog = Labels::new();
    catalog.insert(tool("a"), "").unwrap();
    catalog
        .insert(Prompt::new("a").arguments([PromptArgument::new("x").required(true)]), "")
        .unwrap();
    for (method, params, message) in [
        (method::TOOLS_CALL, json!({}), "`name` must be a string"),
        (
            method::TOOLS_CALL,
            json!({"name": "a", "arguments": [1]}),
            "`arguments` must be an object",
        ),
        (method::PROMPTS_GET, json!({"name": "a"}), "Missing argument: x"),
        (method::PROMPTS_GET, json!({"name": "a", "arguments": {"x": 1}}), "object of strings"),
        (method::TOOLS_LIST, json!({"cursor": "page 2"}), "Invalid cursor"),
        (method::TOOLS_LIST, json!({"cursor": 2}), "Invalid cursor"),
        (method::COMPLETE, json!({"ref": {"type": "ref/prompt"}}), "`ref/name` must be a string"),
    ] {
        let error = reply(&catalog, &request(method, params)).unwrap_err();
        assert!(
            error.code == RpcError::INVALID_PARAMS && error.message.contains(message),
            "{error}"
        );
    }
}

#[test]
fn a_walk_sees_each_lasting_visible_entry_once() {
    let mut catalog = Labels::new();
    for (name, label) in
        [("a", ""), ("b", "hidden"), ("c", ""), ("d", ""), ("e", ""), ("f", "hidden")]
    {
        catalog.insert(tool(name), label).unwrap();
    }
    catalog.set_page_size(2.try_into().unwrap());
    catalog.set_list_hints(Duration::from_secs(1), CacheScope::Private);

    let first = reply(&catalog, &request(method::TOOLS_LIST, json!({}))).unwrap();
    assert_eq!(first["tools"], json!([tool("a"), tool("c")]));
    assert_eq!(first["nextCursor"], "1.Yw", "a replica of another release may be given it");
    catalog.remove(Kind::Tool, "a");
    catalog.remove(Kind::Tool, "c");
    let next = request(method::TOOLS_LIST, json!({"cursor": first["nextCursor"]}));
    assert_eq!(
        reply(&catalog, &next).unwrap(),
        json!({"tools": [tool("d"), tool("e")], "ttlMs": 1000, "cacheScope": "private"})
    );
}

#[test]
fn only_what_is_declared_is_served() {
    let mut catalog = Labels::new();
    catalog.insert(tool("a"), "").unwrap();
    let mut capabilities = ServerCapabilities::new().prompts(PromptsCapability::new());
    catalog.declare(&mut capabilities);
    assert_eq!(json!(capabilities), json!({"tools": {"listChanged": true}, "prompts": {}}));
    assert_eq!(
        reply(&catalog, &request(method::PROMPTS_LIST, json!({}))),
        Ok(json!({"prompts": []}))
    );
    let resources = reply(&catalog, &request(method::RESOURCES_LIST, json!({})));
    assert_eq!(resources.unwrap_err().code, RpcError::METHOD_NOT_FOUND);
}

#[test]
fn a_missing_resource_has_the_code_of_its_era() {
    let mut catalog = Labels::new();
    catalog.insert(Resource::new("a:b", "b"), "hidden").unwrap();
    let mut read = request(method::RESOURCES_READ, json!({"uri": "a:b"}));
    for (version, code) in
        [(ProtocolVersion::LATEST, -32602), (ProtocolVersion::LATEST_LEGACY, -32002)]
    {
        Arc::make_mut(&mut read.0).version = version;
        let error = reply(&catalog, &read).unwrap_err();
        assert_eq!((error.code, error.data), (code, Some(json!({"uri": "a:b"}))));
    }
}

#[test]
fn the_most_specific_visible_match_serves_a_uri() {
    let mut catalog = Labels::new();
    catalog.insert(Resource::new("a://x/y", ""), "fixed").unwrap();
    for (pattern, label) in [
        ("a://{+all}", "any"),
        ("a://x/{name}", "name"),
        ("a://x/{name}.md", "md"),
        ("a://x/s{n}", "hidden"),
    ] {
        catalog.insert(ResourceTemplate::new(pattern, ""), label).unwrap();
    }
    let serves = |catalog: &Labels, uri: &str| match route(
        catalog,
        &request(method::RESOURCES_READ, json!({"uri": uri})),
    ) {
        Routed::Resource { payload, .. } => String::from(*payload),
        other => other.into_reply().into_result().unwrap_err().message,
    };
    let uris = ["a://x/y", "a://x/z.md", "a://x/s1", "a://x/y/z", "a://xé", "b://x"];
    assert_eq!(
        uris.map(|uri| serves(&catalog, uri)),
        ["fixed", "md", "name", "any", "any", "Resource not found"]
    );
    catalog.remove(Kind::Template, "a://x/{name}.md");
    assert_eq!(serves(&catalog, "a://x/z.md"), "name");
    assert!(serves(&catalog, &format!("a://{}", "x".repeat(20_000))).contains("longer than 16384"));
}

#[test]
fn templates_match_as_they_expand() {
    let long = format!("a:{}", "-".repeat(16_000));
    for (pattern, uri, variables) in [
        ("a://{id}/data", "a://%C3%A9%2F1/data", json!({"id": "é/1"})),
        ("a://{id}/data", "a://1/2/data", Value::Null),
        ("a://{id}/data", "a:///data", Value::Null),
        ("a://{id}", "a://%ff", Value::Null),
        ("a:{x}{y}", "a:éé", json!({"x": "é", "y": "é"})),
        ("a:{name}{.ext}", "a:b.tar.gz", json!({"name": "b.tar", "ext": "gz"})),
        ("a:{+path}/at/{rev}", "a:b/at/c/at/7", json!({"path": "b/at/c", "rev": "7"})),
        ("a:{/path*}{#part}", "a:/b/c#d", json!({"path": "b/c", "part": "d"})),
        ("a:{x,y}{;z}", "a:1,2;z=3", json!({"x": "1", "y": "2", "z": "3"})),
        ("a:b{?q,n}{&m}", "a:b?m=1&other=2&q=a%20b", json!({"m": "1", "q": "a b"})),
        ("a:b{?q}", "a:b", json!({})),
        ("a:b{?q}", "a:bc", Value::Null),
        ("a:{a}-{b}-{c}-{d}-{e}!", &long, Value::Null),
    ] {
        assert_eq!(json!(Template::parse(pattern).unwrap().matches(uri)), variables, "{pattern}");
    }
}

#[test]
fn a_definition_that_cannot_be_served_is_refused_and_leaves_no_trace() {
    let mut catalog = Labels::new();
    catalog.insert(tool("a"), "").unwrap();
    let before = catalog.clone();
    let mut refusal =
        |definition: Definition| catalog.insert(definition, "").unwrap_err().to_string();
    assert_eq!(refusal(tool("a").into()), "the tool `a` is defined twice");
    assert!(refusal(Tool::new("b", json!({})).into()).contains("type `object`"));
    let misplaced = Tool::new("b", json!({"type": "object", "x-mcp-header": "A"}));
    assert!(refusal(misplaced.into()).contains("x-mcp-header"));
    for pattern in ["a:{", "a:}", "a:{}", "a:{x:3}", "a:{?q}/b", "a:{?q}{x}"] {
        assert!(refusal(ResourceTemplate::new(pattern, "").into()).contains(pattern));
    }
    assert_eq!(catalog.changes_since(&before), Vec::new());

    catalog.insert(Resource::new("a:b", ""), "").unwrap();
    catalog.insert(ResourceTemplate::new("a:{x}", ""), "").unwrap();
    assert_eq!(catalog.changes_since(&before), [Change::Resources]);
}

#[test]
fn ready_made_replies_are_what_the_models_encode() {
    use crate::model::CallToolResult;

    let text = "a \"line\"\n";
    for (reply, model) in [
        (Reply::text(text), CallToolResult::text(text)),
        (Reply::tool_error(text), CallToolResult::error(text)),
        (Reply::structured(&json!([text]).into()), CallToolResult::structured(json!([text]))),
    ] {
        assert_eq!(reply, Reply::encode(&model));
    }
}
