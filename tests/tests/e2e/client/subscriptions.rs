use futures_util::{FutureExt, StreamExt};
use mcp_tokio::client::{Era, ErrorKind, Subscribe, Subscription, Update};
use mcp_tokio::model::{Change, Filter};
use serde_json::{Value, json};

use super::script::Script;
use super::{builder, notification, response, soon};

fn stamped(listen: &Value, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": listen["id"]});
    notification(method, params)
}

fn updated(listen: &Value, uri: &str) -> Value {
    stamped(listen, "notifications/resources/updated", json!({"uri": uri}))
}

async fn acknowledge(server: &mut Script) -> Value {
    let listen = server.expect("subscriptions/listen").await;
    let honored = json!({"notifications": {"resourceSubscriptions": ["note://a"]}});
    server.send(stamped(&listen, "notifications/subscriptions/acknowledged", honored)).await;
    listen
}

async fn open<T>(server: &mut Script, subscribe: Subscribe<T>) -> (Subscription<T>, Value) {
    let (subscription, listen) = tokio::join!(subscribe, acknowledge(server));
    (subscription.unwrap(), listen)
}

fn filter() -> Filter {
    Filter::new().tools().resource("note://a")
}

#[tokio::test]
async fn a_listen_is_a_stream_that_collapses_what_waits_unread() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let (changes, listen) = open(&mut server, client.listen(filter())).await;
    assert_eq!(changes.honored(), &Filter::new().resource("note://a"));
    assert_eq!(json!(changes.id()), listen["id"]);
    for uri in ["note://a", "note://a/1", "note://a"] {
        server.send(updated(&listen, uri)).await;
    }
    server.send(response(&listen, json!({}))).await;
    server.serve(client.list_prompts(), "prompts/list", json!({})).await.0.unwrap();
    let changes: Vec<_> = soon(changes.collect()).await;
    assert_eq!(changes, [Ok(Change::updated("note://a")), Ok(Change::updated("note://a/1"))]);
}

#[tokio::test]
async fn abandoning_a_wait_loses_nothing_and_a_loss_comes_last() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let (mut changes, listen) = open(&mut server, client.listen(filter())).await;
    for uri in ["note://a/1", "note://a/2"] {
        assert_eq!(changes.next().now_or_never(), None);
        server.send(updated(&listen, uri)).await;
        assert_eq!(soon(changes.next()).await, Some(Ok(Change::updated(uri))));
    }
    server.send(updated(&listen, "note://a/3")).await;
    drop(server);
    assert_eq!(soon(changes.next()).await, Some(Ok(Change::updated("note://a/3"))));
    assert!(matches!(
        soon(changes.next()).await.unwrap().unwrap_err().kind,
        ErrorKind::Transport(_)
    ));
    assert_eq!(changes.next().await, None);
}

#[tokio::test]
async fn dropping_a_subscription_cancels_it_at_any_stage() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let assert_cancelled = async |server: &mut Script, listen: Value| {
        let cancelled = server.expect("notifications/cancelled").await;
        assert_eq!(cancelled["params"]["requestId"], listen["id"]);
    };

    let listen = tokio::select! {
        _ = client.listen(filter()) => unreachable!(),
        listen = server.expect("subscriptions/listen") => listen,
    };
    assert_cancelled(&mut server, listen).await;

    let (changes, listen) = open(&mut server, client.listen(filter())).await;
    drop(changes);
    assert_cancelled(&mut server, listen).await;

    let (mut changes, listen) = open(&mut server, client.listen(filter())).await;
    server.send(updated(&listen, "note://a")).await;
    changes.cancel();
    assert_cancelled(&mut server, listen).await;
    assert_eq!(changes.next().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_watch_yields_a_resync_for_its_gap() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let (mut updates, first) = open(&mut server, client.watch(filter())).await;
    server
        .send(stamped(&first, "notifications/cancelled", json!({"requestId": first["id"]})))
        .await;
    let second = acknowledge(&mut server).await;
    assert_eq!(soon(updates.next()).await, Some(Ok(Update::Resync)));
    server.send(updated(&second, "note://a")).await;
    assert_eq!(soon(updates.next()).await, Some(Ok(Update::Changed(Change::updated("note://a")))));
}

#[tokio::test]
async fn a_listen_on_a_legacy_connection_points_to_watch() {
    let (client, _server) = Script::connect(builder(), Era::Legacy).await;
    let error = soon(client.listen(filter())).await.unwrap_err().to_string();
    assert!(error.contains("2025-11-25") && error.contains("watch"), "{error}");
}
