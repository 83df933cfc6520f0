use std::time::Duration;

use mcp_proto::wire::Object;
use mcp_tokio::client::{Era, ErrorKind, Started};
use mcp_tokio::model::PromptReference;
use mcp_tokio::trace::{Recorder, replay};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::script::Script;
use super::{builder, response, soon, text, until};

#[tokio::test]
async fn dropping_a_call_cancels_it() {
    for era in [Era::Modern, Era::Legacy] {
        let (client, mut server) = Script::connect(builder(), era).await;
        drop(client.call_tool("never-awaited", ()));
        let request = tokio::select! {
            _ = client.call_tool("slow", ()) => unreachable!(),
            request = server.expect("tools/call") => request,
        };
        assert_eq!(request["params"]["name"], "slow");
        let cancelled = server.expect("notifications/cancelled").await;
        assert_eq!(cancelled["params"]["requestId"], request["id"]);

        server.send(response(&request, text("late"))).await;
        let (next, _) =
            server.serve(client.call_tool("next", ()), "tools/call", text("next")).await;
        assert_eq!(next.unwrap().first_text(), Some("next"));
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_times_out_at_its_own_deadline() {
    // The server reads nothing, so the requests cannot even be written.
    let (client, _server) = Script::connect(builder(), Era::Modern).await;
    let start = Instant::now();
    let timed = async |delay: u64, timeout: u64| {
        tokio::time::sleep(Duration::from_secs(delay)).await;
        let timeout = Duration::from_secs(timeout);
        let error = client.call_tool("slow", ()).timeout(timeout).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Timeout(timeout));
        start.elapsed().as_secs()
    };
    assert_eq!(
        tokio::join!(timed(0, 90), timed(1, 2), timed(2, 30), timed(100, 1)),
        (90, 3, 32, 101)
    );
}

#[tokio::test]
async fn raw_requests_and_results_pass_untouched() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let params = Object::parse(r#"{"new":[1],"_meta":{"theirs":true}}"#).unwrap();
    let result = r#"{"z":1.50,"big":123456789012345678901234567890,"a":"\u00e9"}"#;
    let call = client.request_raw("vendor/thing", params).meta("ours", 7);
    let (reply, ()) = tokio::join!(call, async {
        let request = server.expect("vendor/thing").await;
        let (params, id) = (&request["params"], &request["id"]);
        assert_eq!(
            [&params["new"], &params["_meta"]["theirs"], &params["_meta"]["ours"]],
            [&json!([1]), &json!(true), &json!(7)]
        );
        server.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)).await;
    });
    assert_eq!(reply.unwrap().result.to_string(), result);
}

#[tokio::test]
async fn typed_methods_write_their_params() {
    let (client, mut server) = Script::connect(builder(), Era::Legacy).await;

    let call = client.get_prompt("greet", json!({"who": "you"}));
    let (prompt, request) = server.serve(call, "prompts/get", json!({"messages": []})).await;
    assert_eq!(request["params"], json!({"name": "greet", "arguments": {"who": "you"}}));
    assert!(prompt.unwrap().messages.is_empty());

    let call = client.complete(PromptReference::new("greet"), "who", "y");
    let result = json!({"completion": {"values": ["you"]}});
    let (completion, request) = server.serve(call, "completion/complete", result).await;
    assert_eq!(request["params"]["argument"], json!({"name": "who", "value": "y"}));
    assert_eq!(completion.unwrap().completion.values, ["you"]);

    let call = client.list_resources().page(Some("two"));
    let result = json!({"resources": [], "nextCursor": "three"});
    let (page, request) = server.serve(call, "resources/list", result).await;
    assert_eq!(request["params"], json!({"cursor": "two"}));
    assert_eq!(page.unwrap().next_cursor.as_deref(), Some("three"));

    let (sent, _) = tokio::join!(
        client.notify_roots_changed(),
        server.expect("notifications/roots/list_changed")
    );
    sent.unwrap();
}

#[tokio::test]
async fn a_request_or_result_of_the_wrong_shape_costs_one_call() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    for call in [client.call_tool("add", [1, 2]), client.call_tool("add", ()).header("x", "a\r\nb")]
    {
        let error = call.await.unwrap_err();
        assert!(
            matches!(error.kind, ErrorKind::InvalidRequest(_)) && !error.may_have_run,
            "{error}"
        );
    }
    let (result, _) =
        server.serve(client.call_tool("add", ()), "tools/call", json!({"content": 3})).await;
    let error = result.unwrap_err();
    assert!(
        error.may_have_run && error.to_string().contains("`content` must be an array"),
        "{error}"
    );
}

#[tokio::test]
async fn trace_context_goes_into_meta_unless_the_call_has_its_own() {
    let traced = builder().trace_context(|context| {
        context.insert("traceparent".into(), "ambient".into());
        context.insert("baggage".into(), "user=1".into());
    });
    let (client, mut server) = Script::connect(traced, Era::Legacy).await;
    let (_, request) = server.serve(client.ping(), "ping", json!({})).await;
    assert_eq!(request["params"]["_meta"], json!({"traceparent": "ambient", "baggage": "user=1"}));
    let (_, request) =
        server.serve(client.ping().meta("traceparent", "own"), "ping", json!({})).await;
    assert_eq!(request["params"]["_meta"], json!({"traceparent": "own", "baggage": "user=1"}));
}

#[tokio::test(start_paused = true)]
async fn a_detached_task_can_be_followed_later() {
    let (client, mut server) = Script::connect(builder().tasks(), Era::Modern).await;
    let time = "2026-01-01T00:00:00Z";
    let mut task = json!({
        "resultType": "task", "taskId": "t1", "status": "working",
        "createdAt": time, "lastUpdatedAt": time, "ttlMs": null,
    });
    let (started, _) =
        server.serve(client.call_tool("slow", ()).detach(), "tools/call", task.clone()).await;
    let Started::Task(started) = started.unwrap() else { panic!("no task") };

    (task["resultType"], task["status"], task["result"]) =
        ("complete".into(), "completed".into(), text("done"));
    let (result, request) =
        server.serve(client.follow_task(&started.task_id), "tasks/get", task).await;
    assert_eq!(request["params"]["taskId"], "t1");
    assert_eq!(result.unwrap().first_text(), Some("done"));
}

#[cfg(feature = "validate")]
#[tokio::test]
async fn structured_output_is_checked_against_its_schema() {
    let (client, mut server) = Script::connect(builder().validate_output(), Era::Modern).await;
    let tool = |name, output| json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": output});
    let tools = json!({"tools": [
        tool("count", json!({"type": "object", "properties": {"n": {"type": "integer"}}})),
        tool("remote", json!({"$ref": "http://127.0.0.1:0/schema.json"})),
    ]});
    let first = tokio::spawn(client.call_tool("count", ()));
    server.serve(async {}, "tools/list", tools).await;
    let (result, _) =
        server.serve(first, "tools/call", json!({"structuredContent": {"n": "x"}})).await;
    assert!(result.unwrap().unwrap_err().to_string().contains("`structuredContent/n`"));

    for (name, result, problem) in [
        ("count", json!({"structuredContent": {"n": 1}}), None),
        ("count", json!({"isError": true}), None),
        ("count", text("1"), Some("no structured content")),
        ("remote", json!({"structuredContent": {}}), Some("schema cannot be used")),
    ] {
        let (result, _) = server.serve(client.call_tool(name, ()), "tools/call", result).await;
        match problem {
            None => drop(result.unwrap()),
            Some(problem) => assert!(result.unwrap_err().to_string().contains(problem)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn closing_fails_the_calls_of_every_clone_and_leaves_no_task() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let clone = client.clone();
    let (result, ()) = tokio::join!(clone.call_tool("slow", ()), async {
        server.expect("tools/call").await;
        client.close().await;
    });
    let (during, after) = (result.unwrap_err(), clone.ping().await.unwrap_err());
    assert_eq!((during.kind, during.may_have_run), (ErrorKind::Closed, true));
    assert_eq!((after.kind, after.may_have_run), (ErrorKind::Closed, false));
    assert_eq!(clone.reconnect().await.unwrap_err().kind, ErrorKind::Closed);
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test]
async fn dropping_the_last_handle_closes_the_connection() {
    let (client, mut server) = Script::connect(builder(), Era::Modern).await;
    let call = client.call_tool("last", ());
    drop(client);
    let (result, _) = server.serve(call, "tools/call", text("served")).await;
    assert_eq!(result.unwrap().first_text(), Some("served"));
    assert_eq!(server.next().await, None);
    drop(server);
    until(async || Handle::current().metrics().num_alive_tasks() == 0).await;
}

#[tokio::test]
async fn a_stream_that_has_ended_cannot_be_reconnected() {
    let (client, server) = Script::connect(builder(), Era::Modern).await;
    drop(server);
    for error in [soon(client.ping()).await, soon(client.reconnect()).await] {
        assert!(matches!(error.unwrap_err().kind, ErrorKind::Transport(_)));
    }
}

#[tokio::test]
async fn a_recording_is_complete_once_the_client_has_closed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let recording = builder().record(Recorder::create(file.path()).unwrap());
    let (client, mut server) = Script::connect(recording, Era::Legacy).await;
    server.serve(client.call_tool("echo", ()), "tools/call", text("recorded")).await.0.unwrap();
    drop(server);
    client.close().await;

    let trace = std::fs::read_to_string(file.path()).unwrap();
    assert!(trace.contains("recorded") && trace.contains(r#""closed""#), "{trace}");
    replay(trace).unwrap();
}
