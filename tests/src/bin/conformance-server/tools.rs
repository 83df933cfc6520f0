use std::time::Duration;

use mcp_tokio::model::{
    AudioContent, Change, ContentBlock, ImageContent, LogMessage, LoggingLevel, Progress,
    ResourceContents,
};
use mcp_tokio::server::{Context, Route, Router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::PNG;

/// One sample of silence.
const WAV: &str = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==";
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
struct Regional {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

pub(crate) fn router() -> Router {
    Router::new()
        .tool("test_simple_text", "Returns text", || async {
            "This is a simple text response for testing."
        })
        .tool("test_image_content", "Returns an image", || async { image() })
        .tool("test_audio_content", "Returns a sound", || async {
            ContentBlock::from(AudioContent::new(WAV, "audio/wav"))
        })
        .tool("test_embedded_resource", "Returns a resource", || async {
            embedded(
                "test://embedded-resource",
                "text/plain",
                "This is an embedded resource content.",
            )
        })
        .tool("test_multiple_content_types", "Returns three kinds of content", || async {
            let data = json!({"test": "data", "value": 123}).to_string();
            let resource = embedded("test://mixed-content-resource", "application/json", &data);
            vec!["Multiple content types test:".into(), image(), resource]
        })
        .tool("test_error_handling", "Always fails", || async {
            Err::<(), _>("This tool intentionally returns an error for testing")
        })
        .tool("test_tool_with_logging", "Logs as it runs", log)
        .tool("test_logging_tool", "Logs as it runs", log)
        .tool("test_tool_with_progress", "Reports progress", progress)
        .tool(
            "test_reconnection",
            "Makes the client poll for its result",
            |cx: Context| async move {
                cx.release_stream(2 * PAUSE);
                sleep(2 * PAUSE).await;
                "Reconnected"
            },
        )
        .tool("test_trigger_tool_change", "Announces a change of tools", |cx: Context| async move {
            cx.server().publish(Change::Tools);
        })
        .tool(
            "test_trigger_prompt_change",
            "Announces a change of prompts",
            |cx: Context| async move {
                cx.server().publish(Change::Prompts);
            },
        )
        .tool("test_mirrored_header", "Returns its argument", |Regional { region }| async {
            region
        })
        .route(
            Route::tool("json_schema_2020_12_tool", "Returns a contact", |contact: Value| async {
                contact
            })
            .describe(|mut tool| {
                tool.input_schema = contact_schema();
                tool
            }),
        )
}

pub(crate) fn image() -> ContentBlock {
    ImageContent::new(PNG, "image/png").into()
}

pub(crate) fn embedded(uri: &str, mime_type: &str, text: &str) -> ContentBlock {
    ResourceContents::text(uri, text).mime_type(mime_type).into()
}

async fn log(cx: Context) -> &'static str {
    for text in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        cx.log(LogMessage::new(LoggingLevel::Info, text));
        sleep(PAUSE).await;
    }
    "Logged three messages"
}

async fn progress(cx: Context) -> &'static str {
    for percent in [0, 50, 100] {
        cx.progress(Progress::new(percent).total(100));
        sleep(PAUSE).await;
    }
    "Reported three times"
}

/// The scenario checks that each of these keywords reaches the client.
fn contact_schema() -> Value {
    let text = json!({"type": "string"});
    let needs = |field: &str| json!({"required": [field]});
    let address = json!({"street": text, "city": text});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": address}},
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "email": text,
            "name": text,
            "phone": text,
        },
        "allOf": [{"anyOf": [needs("phone"), needs("email")]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": needs("phone"),
        "else": needs("email"),
    })
}
