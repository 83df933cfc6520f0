//! The rules of `revision` against each revision's own schema.

use std::{format, fs, path::PathBuf, string::String};

use serde_json::Value;

use super::object;
use crate::model::revision;
use crate::wire::{ProtocolVersion, method};

fn spec() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../shared/spec"].iter().collect()
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the specification's schemas and examples in ../shared"]
fn output_holds_only_what_the_negotiated_revision_allows() {
    let messages = [
        ("CallToolResult", method::TOOLS_CALL),
        ("CompleteResult", method::COMPLETE),
        ("CreateMessageResult", method::CREATE_MESSAGE),
        ("GetPromptResult", method::PROMPTS_GET),
        ("ListPromptsResult", method::PROMPTS_LIST),
        ("ListResourceTemplatesResult", method::RESOURCES_TEMPLATES_LIST),
        ("ListResourcesResult", method::RESOURCES_LIST),
        ("ListRootsResult", method::ROOTS_LIST),
        ("ListToolsResult", method::TOOLS_LIST),
        ("ReadResourceResult", method::RESOURCES_READ),
        ("CreateMessageRequestParams", method::CREATE_MESSAGE),
        ("ProgressNotificationParams", method::PROGRESS),
    ];
    let mut needed_fitting = 0;
    for &version in ProtocolVersion::ALL {
        let root = read(spec().join(version.as_str()).join("schema.json"));
        let types = root.get("$defs").unwrap_or(&root["definitions"]);
        for (name, method) in messages {
            for file in fs::read_dir(spec().join("2026-07-28/examples").join(name)).unwrap() {
                let example = read(file.unwrap().path());
                let (schema, fitted) = match name.strip_suffix("Params") {
                    Some(message) => (
                        &types[message]["properties"]["params"],
                        revision::params(version, method, object(&example)),
                    ),
                    None => (&types[name], revision::result(version, method, object(&example))),
                };
                let fitted = fitted.decode().unwrap();
                assert_eq!(fits(&fitted, schema, &root), Ok(()), "{name} in {version}: {fitted}");
                needed_fitting += usize::from(fits(&example, schema, &root).is_err());
            }
        }
    }
    assert!(needed_fitting > 50, "only {needed_fitting} examples were too new");
}

/// Stricter than JSON Schema: an object may hold only the members that its schema names.
fn fits(value: &Value, schema: &Value, root: &Value) -> Result<(), String> {
    if let Some(target) = schema["$ref"].as_str() {
        return fits(value, root.pointer(&target[1..]).unwrap(), root);
    }
    let ok = match (value, schema["type"].as_str()) {
        _ if schema["anyOf"].is_array() => {
            schema["anyOf"].as_array().unwrap().iter().any(|it| fits(value, it, root).is_ok())
        }
        (Value::Array(items), Some("array")) => {
            return items.iter().try_for_each(|item| fits(item, &schema["items"], root));
        }
        (Value::Object(members), Some("object")) => {
            let named = schema["properties"].as_object().filter(|named| !named.is_empty());
            let Some(named) = named else { return Ok(()) };
            let open = |key: &str| key == "inputSchema" || key == "outputSchema";
            return members.iter().filter(|(key, _)| !open(key)).try_for_each(|(key, member)| {
                fits(member, named.get(key).ok_or(format!("`{key}` is unknown"))?, root)
            });
        }
        (_, Some("array" | "object")) => false,
        _ => schema.get("const").is_none_or(|fixed| fixed == value),
    };
    ok.then_some(()).ok_or(format!("{value} does not fit"))
}
