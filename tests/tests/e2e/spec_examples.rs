//! The specification's example messages against the typed models.

use std::{fs, path::Path};

use mcp_proto::model::*;
use mcp_proto::wire::RpcError;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

#[test]
#[ignore = "needs the specification's examples in ../shared"]
fn every_example_decodes_to_its_type_and_encodes_to_equal_json() {
    let examples =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/spec/2026-07-28/examples");
    let mut checked = 0;
    for folder in fs::read_dir(examples).unwrap() {
        let folder = folder.unwrap();
        for file in fs::read_dir(folder.path()).unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            let example = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            check(folder.file_name().to_str().unwrap(), &example);
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} examples");
}

/// Calls `same` with the type whose name is `$name`, and returns if there is one.
macro_rules! by_name {
    ($name:expr, $example:expr, $($ty:ident)*) => {
        $(if $name == stringify!($ty) {
            return same::<$ty>($example);
        })*
    };
}

fn check(name: &str, example: &Value) {
    by_name!(name, example,
        AudioContent BlobResourceContents BooleanSchema CallToolRequestParams CallToolResult
        CancelledNotificationParams ClientCapabilities CompleteRequestParams CompleteResult
        CreateMessageRequest CreateMessageRequestParams CreateMessageResult DiscoverRequestParams
        DiscoverResult ElicitRequest ElicitRequestFormParams ElicitResult EmbeddedResource
        GetPromptRequestParams GetPromptResult ImageContent InputRequests InputRequiredResult
        InputResponses ListPromptsRequestParams ListPromptsResult ListResourceTemplatesRequestParams
        ListResourceTemplatesResult ListResourcesRequestParams ListResourcesResult ListRootsRequest
        ListRootsResult ListToolsRequestParams ListToolsResult ModelPreferences NumberSchema
        ProgressNotificationParams ReadResourceRequestParams ReadResourceResult Resource
        ResourceLink ResourceUpdatedNotificationParams Root SamplingMessage ServerCapabilities
        StringSchema SubscriptionsAcknowledgedNotificationParams SubscriptionsListenRequestParams
        TextContent TextResourceContents Tool ToolResultContent ToolUseContent
    );
    match name {
        "ElicitRequestURLParams" => same::<ElicitRequestUrlParams>(example),
        "LoggingMessageNotificationParams" => same::<LogMessage>(example),
        "PaginatedRequestParams" => same::<ListToolsRequestParams>(example),
        "SubscriptionsListenResult" => same::<EmptyResult>(example),
        "MissingRequiredClientCapabilityError" => {
            same::<MissingRequiredClientCapability>(&example["error"]["data"]);
        }
        "UnsupportedProtocolVersionError" => {
            same::<UnsupportedProtocolVersion>(&example["error"]["data"]);
        }
        _ if name.ends_with("SingleSelectEnumSchema") => same::<SingleSelectEnumSchema>(example),
        _ if name.ends_with("MultiSelectEnumSchema") => same::<MultiSelectEnumSchema>(example),
        _ if name.ends_with("Error") => same::<RpcError>(example.get("error").unwrap_or(example)),
        _ if name.ends_with("ListChangedNotification") => {
            same::<NotificationParams>(example.get("params").unwrap_or(&json!({})));
        }
        _ if example["result"]["resultType"] == "input_required" => {
            same::<InputRequiredResult>(&example["result"]);
        }
        _ if example["method"].is_string() => check(&format!("{name}Params"), &example["params"]),
        _ => match name.strip_suffix("Response") {
            Some(result) => check(result, &example["result"]),
            None => panic!("no type for {name}"),
        },
    }
}

fn same<T: DeserializeOwned + Serialize + std::fmt::Debug>(example: &Value) {
    let decoded: T = serde_json::from_str(&example.to_string()).unwrap();
    assert_eq!(by_value(json!(decoded)), by_value(example.clone()));
    // Whatever is left in `extra` or `Other` would be written back without having been understood.
    let shown = format!("{decoded:?}");
    assert!(!shown.contains("Other("), "{shown}");
    for extra in shown.split("extra: {\"").skip(1) {
        let untyped = ["resultType\"", "mode\"", "id\""];
        assert!(untyped.iter().any(|key| extra.starts_with(key)), "{shown}");
    }
}

/// JSON does not tell `1` from `1.0`.
fn by_value(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.into_iter().map(by_value).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(key, it)| (key, by_value(it))).collect()
        }
        other => other,
    }
}
