//! The scenarios of the tasks extension.

use std::time::Duration;

use mcp_tokio::server::{Context, Failure, Route, Router, both};
use mcp_tokio::wire::RpcError;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

use crate::input::Name;

#[derive(Deserialize, JsonSchema)]
struct Computation {
    seconds: u32,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    filename: String,
}

#[derive(Deserialize, JsonSchema)]
struct Agreement {
    #[serde(default)]
    confirm: bool,
}

pub(crate) fn router() -> Router {
    Router::new()
        .tool("greet", "Greet at once", |Name { name }| async move { format!("Hello, {name}!") })
        .route(Route::tool("slow_compute", "Take some seconds", compute).as_task())
        .route(Route::tool("failing_job", "End in a tool error", fail).as_task_only())
        .route(Route::tool("protocol_error_job", "End in a protocol error", break_down).as_task())
        .route(Route::tool("confirm_delete", "Ask one question in a task", delete).as_task())
        .route(Route::tool("multi_input", "Ask two questions in a task", ask_twice).as_task())
        .tool("test_tool_with_task", "Ask a question, then become a task", ask_first)
}

async fn compute(Computation { seconds }: Computation) -> String {
    sleep(Duration::from_secs(seconds.into())).await;
    format!("Computed for {seconds} s")
}

async fn fail() -> Result<String, Failure> {
    sleep(Duration::from_secs(1)).await;
    Err("The job failed".into())
}

async fn break_down() -> Result<String, Failure> {
    Err(RpcError::internal("The job broke down").into())
}

async fn delete(File { filename }: File, cx: Context) -> Result<String, Failure> {
    let answer = cx.elicit::<Agreement>("confirm", format!("Delete {filename}?"))?;
    let agreed = answer.accepted().is_some_and(|it| it.confirm);
    Ok(format!("{} {filename}", if agreed { "Deleted" } else { "Kept" }))
}

async fn ask_twice(cx: Context) -> Result<String, Failure> {
    let (name, agreement) =
        both(cx.elicit::<Name>("name", "Your name?"), cx.elicit::<Agreement>("confirm", "Go on?"))?;
    Ok(match (name.accepted(), agreement.accepted()) {
        (Some(Name { name }), Some(Agreement { confirm: true })) => format!("Going on, {name}"),
        _ => "Stopped".into(),
    })
}

async fn ask_first(cx: Context) -> Result<String, Failure> {
    let Name { name } =
        cx.elicit("user_name", "Your name?")?.accepted().ok_or("No name was given")?;
    cx.become_task()?;
    Ok(format!("Hello from a task, {name}!"))
}
