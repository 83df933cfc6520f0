//! Tasks, in virtual time.

use std::error::Error;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use mcp_tokio::client::{Era, ErrorKind, Started};
use mcp_tokio::model::{ElicitAction, ElicitResult, Filter, Progress, Task, TaskStatus};
use mcp_tokio::server::{
    Context, Failure, MemoryTaskStore, Route, Router, ServerBuilder, StoredTask, TaskStats,
    TaskStore,
};
use mcp_tokio::trace::{Recorder, replay};
use mcp_tokio::wire::{Object, RpcError};
use mcp_tokio::{Client, Server};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{call, client, connect_as, refusal, server};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
struct Word {
    word: String,
}

fn place(cx: &Context) -> &'static str {
    if cx.task_id().is_some() { "task" } else { "call" }
}

async fn slow(Word { word }: Word, cx: Context) -> String {
    cx.progress(Progress::new(1).message("halfway"));
    sleep(100 * SECOND).await;
    format!("{word} from a {}", place(&cx))
}

async fn fail(Word { word }: Word) -> Result<String, Failure> {
    match &*word {
        "tool" => Err("no luck".into()),
        "protocol" => Err(RpcError::new(7, "broken").into()),
        _ => panic!("as the test asked"),
    }
}

fn word(cx: &Context, key: &str) -> Result<String, Failure> {
    Ok(cx.elicit::<Word>(key, key)?.accepted().ok_or("declined")?.word)
}

async fn interview(cx: Context) -> Result<String, Failure> {
    let first = word(&cx, "first").map_err(|need| need.with_state("noted"))?;
    let second = word(&cx, "second")?;
    let state = cx.request_state().unwrap_or_default();
    Ok(format!("{first} {second} {state} on {}", cx.server().config().info.name))
}

async fn late(cx: Context) -> Result<String, Failure> {
    let first = word(&cx, "first").map_err(|need| need.with_state("noted"))?;
    let second = word(&cx, "second")?;
    cx.become_task()?;
    let (third, state) = (word(&cx, "third")?, cx.request_state().unwrap_or_default());
    Ok(format!("{first} {second} {third} {state} from a {}", place(&cx)))
}

fn routes() -> Router {
    Router::new()
        .route(Route::tool("slow", "", slow).as_task())
        .route(Route::tool("endless", "", pending::<()>).as_task_only())
        .route(Route::tool("fail", "", fail).as_task())
        .route(Route::tool("interview", "", interview).as_task())
        .tool("late", "", late)
}

fn single() -> ServerBuilder {
    server().merge(routes())
}

/// One replica's way to the shared store, which can be cut.
#[derive(Clone)]
struct Line {
    store: Arc<MemoryTaskStore>,
    cut: Arc<AtomicBool>,
}

type Answer<T> = Result<T, Box<dyn Error + Send + Sync>>;

impl Line {
    async fn reach(&self) -> &MemoryTaskStore {
        if self.cut.load(Ordering::Relaxed) { pending().await } else { &self.store }
    }
}

impl TaskStore for Line {
    async fn create(&self, id: &str, record: Bytes, ttl: Duration) -> Answer<bool> {
        self.reach().await.create(id, record, ttl).await
    }

    async fn load(&self, id: &str) -> Answer<Option<StoredTask>> {
        self.reach().await.load(id).await
    }

    async fn replace(&self, id: &str, version: u64, record: Bytes) -> Answer<bool> {
        self.reach().await.replace(id, version, record).await
    }
}

async fn replicas() -> [(Server, Client, Line); 2] {
    let store = Arc::new(MemoryTaskStore::default());
    let replica = async |name| {
        let line = Line { store: store.clone(), cut: Arc::default() };
        let server =
            Server::builder(name, "1").merge(routes()).task_store(line.clone()).build().unwrap();
        (server.clone(), join("ann", &server).await, line)
    };
    [replica("east").await, replica("west").await]
}

/// Answers each question with its own text in capitals.
fn answering(era: Era) -> mcp_tokio::client::ClientBuilder {
    client(era)
        .on_elicitation(async |form| {
            let content = json!({"word": form.message.to_uppercase()}).as_object().unwrap().clone();
            Ok(ElicitResult::new(ElicitAction::Accept).content(content))
        })
        .timeout(1000 * SECOND)
}

async fn join(principal: &str, server: &Server) -> Client {
    connect_as(Some(principal), answering(Era::Modern).tasks(), server).await
}

async fn start(client: &Client, tool: &str) -> String {
    match client.call_tool(tool, json!({"word": "hi"})).detach().await.unwrap() {
        Started::Task(task) => task.task_id,
        Started::Done(result) => panic!("{result:?}"),
    }
}

async fn after(wait: Duration, client: &Client, id: &str) -> Task {
    sleep(wait).await;
    client.get_task(id).await.unwrap()
}

fn object(value: Value) -> Object {
    Object::encode(&value).unwrap()
}

#[tokio::test(start_paused = true)]
async fn task_reports_its_status_and_gives_its_result() {
    let server = single().build().unwrap();
    let client = join("ann", &server).await;
    let id = start(&client, "slow").await;
    let task = after(60 * SECOND, &client, &id).await;
    assert_eq!(
        (task.status, task.status_message.as_deref()),
        (TaskStatus::Working, Some("halfway"))
    );

    client.close().await;
    let result = join("ann", &server).await.follow_task(&id).await.unwrap();
    assert_eq!(result.first_text(), Some("hi from a task"));
    assert_eq!((server.stats().calls, server.stats().tasks.running), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn failures_reach_the_caller_as_those_of_a_call_would() {
    let client = join("ann", &single().build().unwrap()).await;
    assert_eq!(call(&client, "fail", json!({"word": "tool"})).await, "failed: no luck");
    let error = async |word| refusal(client.call_tool("fail", json!({"word": word})).await);
    assert_eq!(error("protocol").await, RpcError::new(7, "broken"));
    assert_eq!(error("panic").await.code, RpcError::INTERNAL_ERROR);
}

#[tokio::test(start_paused = true)]
async fn input_and_state_are_kept_before_a_task_and_in_it() {
    let client = join("ann", &single().build().unwrap()).await;
    assert_eq!(call(&client, "interview", json!({})).await, "FIRST SECOND noted on test");
    assert_eq!(call(&client, "late", json!({})).await, "FIRST SECOND THIRD noted from a task");
}

#[tokio::test(start_paused = true)]
async fn clients_without_tasks_get_a_call_or_a_refusal() {
    let server = single().build().unwrap();
    for builder in [answering(Era::Modern), answering(Era::Legacy).tasks()] {
        let client = connect_as(None, builder, &server).await;
        assert_eq!(call(&client, "slow", json!({"word": "hi"})).await, "hi from a call");
        assert_eq!(call(&client, "late", json!({})).await, "FIRST SECOND THIRD noted from a call");
        let error = refusal(client.call_tool("endless", json!({})).await);
        assert_eq!(error.code, RpcError::MISSING_REQUIRED_CLIENT_CAPABILITY);
    }
    let client = connect_as(None, client(Era::Modern), &server).await;
    let error = refusal(client.listen(Filter::new().task("any")).await);
    assert_eq!(error.code, RpcError::MISSING_REQUIRED_CLIENT_CAPABILITY);
    assert_eq!(server.stats().tasks, TaskStats::default());
}

#[tokio::test(start_paused = true)]
async fn server_without_tasks_has_none_of_their_methods_or_routes() {
    let server = server().tool("late", "", late).build().unwrap();
    let client = join("ann", &server).await;
    assert_eq!(call(&client, "late", json!({})).await, "FIRST SECOND THIRD noted from a call");
    assert_eq!(refusal(client.get_task("any").await).code, RpcError::METHOD_NOT_FOUND);
    let mistake =
        server.update(|router| router.route(Route::tool("slow", "", slow).as_task())).unwrap_err();
    assert!(mistake.to_string().contains("io.modelcontextprotocol/tasks"), "{mistake}");
}

#[tokio::test(start_paused = true)]
async fn handler_alone_can_make_a_task_once_the_server_declares_them() {
    let client = join("ann", &server().tasks().tool("late", "", late).build().unwrap()).await;
    assert_eq!(call(&client, "late", json!({})).await, "FIRST SECOND THIRD noted from a task");
}

#[tokio::test(start_paused = true)]
async fn only_its_owner_can_see_or_cancel_a_task() {
    let server = single().build().unwrap();
    let (ann, bob) = (join("ann", &server).await, join("bob", &server).await);
    let id = start(&ann, "endless").await;
    let unknown = refusal(bob.get_task("unknown").await);
    assert_eq!(refusal(bob.get_task(&id).await), unknown);
    assert_eq!(refusal(bob.cancel_task(&id).await), unknown);
    assert_eq!(after(SECOND, &ann, &id).await.status, TaskStatus::Working);

    ann.cancel_task(&id).await.unwrap();
    let ended = ann.follow_task(&id).await.unwrap_err();
    assert!(matches!(ended.kind, ErrorKind::CancelledByServer { .. }), "{ended}");
    assert_eq!(server.stats().calls, 0);
}

#[tokio::test(start_paused = true)]
async fn expiry_stops_a_task_and_leaves_nothing() {
    let server = single().configure(|config| config.tasks.ttl = 100 * SECOND).build().unwrap();
    let client = join("ann", &server).await;
    let id = start(&client, "endless").await;
    assert_eq!(after(99 * SECOND, &client, &id).await.status, TaskStatus::Working);
    sleep(2 * SECOND).await;
    assert_eq!(refusal(client.get_task(&id).await).code, RpcError::INVALID_PARAMS);
    assert_eq!((server.stats().calls, server.stats().tasks), (0, TaskStats::default()));
}

#[tokio::test(start_paused = true)]
async fn middleware_wraps_a_tasks_run_and_changes_its_params_once() {
    let server = single().middleware(|cx, next| async move {
        let Some(arguments) = cx.request().params().object("arguments") else {
            return next.run(cx).await;
        };
        let word = format!("{} (seen in a {})", arguments.text("word").unwrap(), place(&cx));
        next.run(cx.with_params(object(json!({"name": "slow", "arguments": {"word": word}})))).await
    });
    let client = join("ann", &server.build().unwrap()).await;
    assert_eq!(
        call(&client, "alias", json!({"word": "hi"})).await,
        "hi (seen in a task) from a task"
    );
}

#[tokio::test(start_paused = true)]
async fn result_that_the_store_has_no_room_for_fails_its_task() {
    let server = single().task_store(MemoryTaskStore::new(5000)).build().unwrap();
    let client = join("ann", &server).await;
    let error = refusal(client.call_tool("slow", json!({"word": "x".repeat(5000)})).await);
    assert!(error.message.contains("would not take"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn any_replica_gives_the_result_or_cancels() {
    let [(east, at_east, _), (_, at_west, _)] = replicas().await;
    let (slow, endless) = (start(&at_east, "slow").await, start(&at_east, "endless").await);
    assert_eq!(at_west.follow_task(&slow).await.unwrap().first_text(), Some("hi from a task"));
    assert_eq!(east.stats().calls, 1);
    at_west.cancel_task(&endless).await.unwrap();
    assert_eq!(after(2 * SECOND, &at_west, &endless).await.status, TaskStatus::Cancelled);
    assert_eq!(east.stats().calls, 0);
}

#[tokio::test(start_paused = true)]
async fn task_that_waits_for_input_outlives_its_replica() {
    let [(east, at_east, _), (_, at_west, _)] = replicas().await;
    let id = start(&at_east, "interview").await;
    east.shutdown().await;
    assert_eq!(after(1800 * SECOND, &at_west, &id).await.status, TaskStatus::InputRequired);
    let result = at_west.follow_task(&id).await.unwrap();
    assert_eq!(result.first_text(), Some("FIRST SECOND noted on west"));
}

#[tokio::test(start_paused = true)]
async fn task_of_a_lost_replica_fails_and_is_stopped_there() {
    let [(east, at_east, line), (_, at_west, _)] = replicas().await;
    let id = start(&at_east, "endless").await;
    line.cut.store(true, Ordering::Relaxed);
    assert_eq!(after(29 * SECOND, &at_west, &id).await.status, TaskStatus::Working);
    let error = after(2 * SECOND, &at_west, &id).await.error.unwrap();
    assert!(error.message.contains("was lost"), "{error}");
    assert_eq!(east.stats().calls, 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_fails_what_is_still_running() {
    let [(east, at_east, _), (_, at_west, _)] = replicas().await;
    let id = start(&at_east, "endless").await;
    east.shutdown().await;
    let error = at_west.get_task(&id).await.unwrap().error.unwrap();
    assert!(error.message.contains("shut down"), "{error}");
}

#[tokio::test]
async fn trace_of_a_task_replays() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = single().record(Recorder::create(file.path()).unwrap()).build().unwrap();
    let client = join("ann", &server).await;
    assert_eq!(call(&client, "interview", json!({})).await, "FIRST SECOND noted on test");
    server.shutdown().await;
    let trace = std::fs::read_to_string(file.path()).unwrap();
    assert!(trace.contains(r#"{"run":{"ticket":1,"#), "{trace}");
    replay(trace.as_bytes()).unwrap();
}
