//! A server that tells its callers what their tokens said.

use std::time::Duration;

use http::header::AUTHORIZATION;
use mcp_hyper::auth::Claims;
use mcp_tokio::client::Error;
use mcp_tokio::model::{CacheScope, Resource};
use mcp_tokio::server::{Context, Route};
use mcp_tokio::{Client, Server};

/// A resource with the same text as the tool, which clients may cache for one user.
pub const RESOURCE: &str = "who://ami";

/// A server whose tool `whoami` answers `PRINCIPAL: SCOPES`.
pub fn server() -> Server {
    let resource = Route::<Resource>::resource(RESOURCE, "whoami", describe);
    Server::builder("whoami", "1")
        .tool("whoami", "Names the caller", describe)
        .route(resource.cache(Duration::from_secs(3600), CacheScope::Private))
        .build()
        .expect("the routes are valid")
}

async fn describe(cx: Context) -> String {
    let (Some(principal), Some(head)) = (cx.principal(), cx.http()) else { return "nobody".into() };
    assert!(!head.headers.contains_key(AUTHORIZATION), "the token reached a handler");
    let scopes = head.extensions.get::<Claims>().map(|claims| claims.scopes.clone());
    format!("{}: {}", principal.as_str(), scopes.unwrap_or_default())
}

/// Calls the tool.
pub async fn ask(client: &Client) -> Result<String, Error> {
    Ok(client.call_tool("whoami", ()).await?.first_text().unwrap_or_default().into())
}
