use mcp_tokio::model::PromptMessage;
use mcp_tokio::server::{Partial, Route, Router};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::{embedded, image};

#[derive(Deserialize, JsonSchema)]
struct Two {
    /// The first argument.
    arg1: String,
    /// The second argument.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embed {
    /// The resource to embed.
    resource_uri: String,
}

pub(crate) fn router() -> Router {
    let two = Route::prompt(
        "test_prompt_with_arguments",
        "Repeats its arguments",
        |Two { arg1, arg2 }| async move {
            format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
        },
    );
    Router::new()
        .route(two.complete("arg1", suggest))
        .prompt("test_simple_prompt", "Has no arguments", || async {
            "This is a simple prompt for testing."
        })
        .prompt("test_prompt_with_embedded_resource", "Embeds a resource", embed)
        .prompt("test_prompt_with_image", "Shows an image", || async {
            vec![
                PromptMessage::user(image()),
                PromptMessage::user("Please analyze the image above."),
            ]
        })
}

async fn embed(Embed { resource_uri }: Embed) -> Vec<PromptMessage> {
    let resource = embedded(&resource_uri, "text/plain", "Embedded resource content for testing.");
    vec![
        PromptMessage::user(resource),
        PromptMessage::user("Please process the embedded resource above."),
    ]
}

async fn suggest(typed: Partial) -> Vec<&'static str> {
    ["paris", "park", "party"].into_iter().filter(|word| word.starts_with(&typed.value)).collect()
}
