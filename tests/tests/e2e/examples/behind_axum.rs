use mcp_hyper::Http;
use mcp_tokio::Client;
use mcp_tokio::client::{Era, Error, ErrorKind};
use mcp_tokio::model::{Change, Filter};
use tokio::net::TcpListener;

use super::axum_example::{SUBSCRIPTIONS_PER_ACCOUNT, app, server};
use crate::client::{soon, until};

async fn start() -> (mcp_tokio::Server, String) {
    let server = server().unwrap();
    let app = app(server.clone(), &[("red-1", "red"), ("red-2", "red"), ("blue-1", "blue")]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    (server, url)
}

async fn sign_in(url: &str, key: &str, era: Era) -> Result<Client, Error> {
    Client::builder("test", "1.0").era(era).connect(Http::new(url).bearer(key)).await
}

#[tokio::test]
async fn handlers_see_the_account_that_middleware_verified() {
    let (_, url) = start().await;
    for era in [Era::Modern, Era::Legacy] {
        for (key, account) in [("red-2", "red"), ("blue-1", "blue")] {
            let client = sign_in(&url, key, era).await.unwrap();
            assert_eq!(client.call_tool("whoami", ()).await.unwrap().first_text(), Some(account));
        }
        let error = sign_in(&url, "red", era).await.unwrap_err();
        assert!(matches!(error.kind, ErrorKind::Http { status: 401, .. }), "{error}");
    }
}

#[tokio::test]
async fn the_cap_counts_an_account_over_all_its_keys_and_no_other() {
    let (server, url) = start().await;
    let listen =
        async |key| sign_in(&url, key, Era::Modern).await?.listen(Filter::new().tools()).await;
    let mut held = Vec::new();
    for _ in 0..SUBSCRIPTIONS_PER_ACCOUNT {
        held.push(listen("red-1").await.unwrap());
    }
    let refusal = listen("red-2").await.unwrap_err();
    assert!(refusal.to_string().contains("Subscription limit reached"), "{refusal}");

    let mut blue = listen("blue-1").await.unwrap();
    server.publish(Change::Tools);
    assert_eq!(soon(blue.next()).await.unwrap().unwrap(), Change::Tools);

    held.pop();
    until(async || listen("red-2").await.is_ok()).await;

    soon(server.shutdown()).await;
    assert!(soon(blue.next()).await.is_none());
}
