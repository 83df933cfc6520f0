use std::sync::{Arc, Mutex};

use mcp_proto::wire::Object;
use mcp_tokio::client::{ClientBuilder, Era};
use mcp_tokio::model::{CreateMessageResult, ElicitResult, Role, Root};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::script::Script;
use super::{builder, notification, response, soon, text};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn notifications_reach_the_application_before_the_response() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (logs, steps) = (seen.clone(), seen.clone());
    let logging = builder().on_log(move |log| logs.lock().unwrap().push(log.data));
    let (client, mut server) = Script::connect(logging, Era::Legacy).await;

    for round in 0..200 {
        let steps = steps.clone();
        let call = client
            .call_tool("work", ())
            .on_progress(move |it| steps.lock().unwrap().push(it.message.into()));
        let (result, ()) = tokio::join!(
            async { call.await.map(|_| std::mem::take(&mut *seen.lock().unwrap())) },
            async {
                let request = server.expect("tools/call").await;
                let token = &request["params"]["_meta"]["progressToken"];
                let progress = json!({"progressToken": token, "progress": 1, "message": "step"});
                server.send(notification("notifications/progress", progress)).await;
                server
                    .send(notification(
                        "notifications/message",
                        json!({"level": "info", "data": round}),
                    ))
                    .await;
                server.send(response(&request, text("done"))).await;
            }
        );
        assert_eq!(result.unwrap(), [json!("step"), json!(round)]);
    }
}

fn helpful() -> ClientBuilder {
    builder()
        .on_elicitation(
            |form| async move { Ok(ElicitResult::accept(json!({"name": form.message}))) },
        )
        .on_url_elicitation(|_| async { Ok(ElicitResult::decline()) })
        .on_sampling(|_| async {
            Ok(CreateMessageResult::new(Role::Assistant, "hi".to_owned(), "m"))
        })
        .on_roots(|| async { Ok(vec![Root::new("file:///a")]) })
        .on_input("vendor/ask", |params| async { Ok(params) })
}

/// Requests for input, each with the answer of [`helpful`].
fn questions() -> [(Value, Value); 5] {
    let ask = |method, params| json!({"method": method, "params": params});
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let url =
        json!({"mode": "url", "message": "go", "url": "https://a.test/", "elicitationId": "e"});
    [
        (
            ask("elicitation/create", json!({"message": "who", "requestedSchema": form})),
            json!({"action": "accept", "content": {"name": "who"}}),
        ),
        (ask("elicitation/create", url), json!({"action": "decline"})),
        (
            ask("sampling/createMessage", json!({"messages": [], "maxTokens": 1})),
            json!({"role": "assistant", "content": {"type": "text", "text": "hi"}, "model": "m"}),
        ),
        (ask("roots/list", json!({})), json!({"roots": [{"uri": "file:///a"}]})),
        (ask("vendor/ask", json!({"q": 1})), json!({"q": 1})),
    ]
}

fn with_id(mut question: Value, id: &str) -> Value {
    (question["jsonrpc"], question["id"]) = ("2.0".into(), id.into());
    question
}

#[tokio::test]
async fn handlers_declare_their_capabilities_and_answer_a_legacy_server() {
    let (_client, mut server) = Script::connect(helpful(), Era::Legacy).await;
    assert_eq!(
        server.handshake["params"]["capabilities"],
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": true}})
    );
    for (question, answer) in questions() {
        server.send(with_id(question, "q")).await;
        assert_eq!(server.next().await.unwrap()["result"], answer);
    }
}

/// Has `call` ask one question the modern way, and gives the answer.
async fn input_round<T>(
    server: &mut Script,
    call: impl Future<Output = T>,
    question: Value,
) -> Value {
    let required = json!({"resultType": "input_required", "inputRequests": {"q": question}});
    let (_, (_, retry)) = tokio::join!(call, async {
        server.serve(async {}, "tools/call", required).await;
        server.serve(async {}, "tools/call", text("done")).await
    });
    retry["params"]["inputResponses"]["q"].clone()
}

#[tokio::test]
async fn the_same_handlers_answer_a_modern_server() {
    let (client, mut server) = Script::connect(helpful(), Era::Modern).await;
    for (question, answer) in questions() {
        assert_eq!(input_round(&mut server, client.call_tool("ask", ()), question).await, answer);
    }
}

#[tokio::test]
async fn a_calls_own_input_handler_comes_first() {
    let (client, mut server) = Script::connect(helpful(), Era::Modern).await;
    let call = client.call_tool("ask", ()).on_input(|method, _| async move {
        Ok(Object::encode(&json!({"roots": [{"uri": format!("file:///{method}")}]})).unwrap())
    });
    let answer = input_round(&mut server, call, json!({"method": "roots/list"})).await;
    assert_eq!(answer["roots"][0]["uri"], "file:///roots/list");
}

#[tokio::test]
async fn a_handler_that_panics_costs_one_answer() {
    let fragile = builder()
        .on_roots(|| async { panic!("in a future") })
        .on_notification(|_, _| panic!("in a closure"));
    let (client, mut server) = Script::connect(fragile, Era::Legacy).await;
    server.send(notification("vendor/news", json!({}))).await;
    server.send(with_id(json!({"method": "roots/list"}), "q")).await;
    assert_eq!(server.next().await.unwrap()["error"]["code"], -32603);
    server.serve(client.ping(), "ping", json!({})).await.0.unwrap();
}

#[tokio::test]
async fn a_withdrawn_question_stops_its_handler() {
    let (started, mut handlers) = mpsc::unbounded_channel();
    let undecided = builder().on_roots(move || {
        let (alive, watcher) = mpsc::channel::<()>(1);
        started.send(watcher).unwrap();
        async move {
            let _alive = alive;
            std::future::pending().await
        }
    });
    let (_client, mut server) = Script::connect(undecided, Era::Legacy).await;
    server.send(with_id(json!({"method": "roots/list"}), "q")).await;
    let mut handler = soon(handlers.recv()).await.unwrap();
    assert!(!handler.is_closed());
    server.send(notification("notifications/cancelled", json!({"requestId": "q"}))).await;
    assert_eq!(soon(handler.recv()).await, None);
}
