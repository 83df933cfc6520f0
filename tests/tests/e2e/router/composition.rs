//! Merging, middleware, the fallback, visibility and changes at run time.

use std::time::Duration;

use mcp_tokio::Client;
use mcp_tokio::client::Era;
use mcp_tokio::model::{CacheScope, Change, Filter};
use mcp_tokio::server::{BoxFuture, Context, DefinitionKind, Next, Reply, Route, Router, State};
use mcp_tokio::wire::{Object, RpcError};

use super::{call, client, connect, connect_as, refusal, server};

async fn names(client: &Client) -> Vec<String> {
    client.list_tools().await.unwrap().tools.into_iter().map(|tool| tool.name).collect()
}

/// Middleware that puts its label around a tool's text.
fn label(label: &'static str) -> impl Fn(Context, Next) -> BoxFuture<Reply> {
    move |cx, next| {
        Box::pin(async move {
            let result = next.run(cx).await.into_result().unwrap();
            let result: mcp_tokio::model::CallToolResult = result.decode().unwrap();
            Reply::text(&format!("{label}({})", result.first_text().unwrap()))
        })
    }
}

#[tokio::test]
async fn merged_routes_keep_their_own_state_and_middleware() {
    let module = |name: &'static str| {
        Router::new().state(name).tool(name, "", async |it: State<&'static str>| *it)
    };
    let server = server()
        .middleware(label("first"))
        .merge(module("a").middleware(label("own")))
        .merge(module("b"))
        .middleware(label("second"))
        .fallback(|_| async { Reply::text("fallback") });
    let client = connect(server).await;
    assert_eq!(call(&client, "a", ()).await, "first(second(own(a)))");
    assert_eq!(call(&client, "b", ()).await, "first(second(b))");
    assert_eq!(call(&client, "c", ()).await, "first(second(fallback))");
}

#[tokio::test]
async fn the_fallback_serves_what_it_wants_and_leaves_the_rest() {
    let server = server().tool("a", "", || async {}).fallback(|cx| async move {
        (cx.request().method() == "vendor/echo")
            .then(|| Reply::complete(cx.request().params().clone()))
    });
    let client = connect(server).await;
    let echoed = client.request_raw("vendor/echo", Object::parse(r#"{"n":1e400}"#).unwrap()).await;
    assert_eq!(echoed.unwrap().result.get("n").unwrap().to_string(), "1e400");
    assert_eq!(
        refusal(client.request_raw("vendor/other", Object::new()).await).code,
        RpcError::METHOD_NOT_FOUND
    );
    assert_eq!(refusal(client.call_tool("b", ()).await).message, "Unknown tool: b");
}

#[tokio::test]
async fn tools_differ_by_principal_and_then_lists_are_private() {
    let secret = Route::tool("secret", "", || async { "42" })
        .visible_if(|cx| cx.principal().is_some_and(|who| who.as_str() == "admin"));
    let server = server()
        .cache_lists(Duration::from_secs(9), CacheScope::Public)
        .page_size(1)
        .tool("open", "", || async {})
        .merge(Router::new().route(secret))
        .build()
        .unwrap();
    let admin = connect_as(Some("admin"), client(Era::Modern), &server).await;
    let guest = connect_as(Some("guest"), client(Era::Modern), &server).await;
    assert_eq!(names(&admin).await, ["open", "secret"]);
    assert_eq!(names(&guest).await, ["open"]);
    assert_eq!(call(&admin, "secret", ()).await, "42");
    assert_eq!(refusal(guest.call_tool("secret", ()).await).message, "Unknown tool: secret");
    assert_eq!(admin.list_tools().await.unwrap().cache_scope, Some(CacheScope::Private));
}

#[tokio::test]
async fn a_change_at_run_time_is_announced_and_a_failed_one_changes_nothing() {
    let server =
        server().tool("old", "", || async {}).resource("a:b", "", || async { "" }).build().unwrap();
    let client = connect_as(None, client(Era::Modern), &server).await;
    let mut changes = client.listen(Filter::new().tools().resources()).await.unwrap();

    let undeclared = |router: Router| {
        router.without(DefinitionKind::Resource, "a:b").prompt("p", "", || async { "" })
    };
    assert!(server.update(undeclared).unwrap_err().to_string().contains("capability `prompts`"));
    server
        .update(|router| {
            router.without(DefinitionKind::Tool, "old").tool("new", "", || async { "hi" })
        })
        .unwrap();

    assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    assert_eq!(names(&client).await, ["new"]);
    assert_eq!(call(&client, "new", ()).await, "hi");
    assert_eq!(client.list_resources().await.unwrap().resources.len(), 1);
}
