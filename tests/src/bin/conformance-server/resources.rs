use mcp_tokio::model::{BlobResourceContents, ResourceContents};
use mcp_tokio::server::{Route, Router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::PNG;

const BINARY: &str = "test://static-binary";

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: String,
}

pub(crate) fn router() -> Router {
    let text = Route::resource("test://static-text", "text", || async {
        "This is the content of the static text resource."
    });
    let binary = Route::resource(BINARY, "binary", || async {
        ResourceContents::from(BlobResourceContents::new(BINARY, PNG).mime_type("image/png"))
    });
    let watched = Route::resource("test://watched-resource", "watched", || async { "Watch me." });
    let data = Route::template("test://template/{id}/data", "data", |Id { id }| async move {
        json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}).to_string()
    });
    Router::new()
        .route(text.describe(|it| it.description("Some text").mime_type("text/plain")))
        .route(binary.describe(|it| it.description("An image").mime_type("image/png")))
        .route(watched.describe(|it| it.description("Something to subscribe to")))
        .route(data.describe(|it| it.description("Data by id").mime_type("application/json")))
}
