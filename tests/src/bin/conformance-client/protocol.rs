//! The scenarios that need no authorization.

use mcp_hyper::Http;
use mcp_tokio::Client;
use mcp_tokio::model::{CreateMessageResult, ElicitResult, JsonObject, Root, Tool};
use mcp_tokio::model::{
    ElicitRequestFormParams, PrimitiveSchemaDefinition, Role, SamplingMessageContentBlock,
    TextContent,
};
use serde_json::{Value, json};

use crate::{Outcome, Scenario, builder};

pub(crate) async fn run(scenario: &Scenario) -> Outcome {
    let client = builder()
        .on_elicitation(|form| async move { Ok(confirm(&form)) })
        .on_roots(|| async { Ok(vec![Root::new("file:///workspace")]) })
        .on_sampling(|_| async {
            let text = SamplingMessageContentBlock::from(TextContent::new("Hello."));
            Ok(CreateMessageResult::new(Role::Assistant, text, "none"))
        })
        .connect(Http::new(&scenario.url))
        .await?;
    let outcome = play(&client, scenario).await;
    client.close().await;
    outcome
}

/// A user who ticks each box that has no default, and leaves the rest of the form alone.
fn confirm(form: &ElicitRequestFormParams) -> ElicitResult {
    let boxes = form.requested_schema.properties.iter().filter(|(_, field)| {
        matches!(field, PrimitiveSchemaDefinition::Boolean(it) if it.default_value.is_none())
    });
    ElicitResult::accept(boxes.map(|(name, _)| (name.into(), true.into())).collect::<JsonObject>())
}

async fn play(client: &Client, scenario: &Scenario) -> Outcome {
    match scenario.name.as_str() {
        "initialize" | "request-metadata" | "json-schema-ref-no-deref" => {
            client.list_tools().await?;
        }
        "tools_call" => {
            client.list_tools().await?;
            client.call_tool("add_numbers", json!({"a": 2, "b": 3})).await?;
        }
        "elicitation-sep1034-client-defaults" | "sse-retry" | "http-invalid-tool-headers" => {
            call_every_tool(client).await?;
        }
        "sep-2322-client-request-state" => {
            // All at once, so that one call's state could leak into another if the library let it.
            let tools = client.list_tools().await?.tools;
            futures_util::future::try_join_all(
                tools.iter().map(|tool| client.call_tool(&tool.name, ())),
            )
            .await?;
        }
        "http-standard-headers" => {
            call_every_tool(client).await?;
            for resource in client.list_resources().await?.resources {
                client.read_resource(&resource.uri).await?;
            }
            for prompt in client.list_prompts().await?.prompts {
                client.get_prompt(&prompt.name, ()).await?;
            }
        }
        "http-custom-headers" => {
            client.list_tools().await?;
            for call in
                scenario.context["toolCalls"].as_array().ok_or("the context has no toolCalls")?
            {
                client
                    .call_tool(
                        call["name"].as_str().ok_or("a call has no name")?,
                        &call["arguments"],
                    )
                    .await?;
            }
        }
        "json-schema-2020-12-preservation" => {
            let tools = client.list_tools().await?.tools;
            let tool = tools.iter().find(|tool| tool.name == "json_schema_2020_12_tool");
            let schema = &tool.ok_or("the tool with the schema was not listed")?.input_schema;
            client.call_tool("json_schema_echo", json!({"schema": schema})).await?;
        }
        other => return Err(format!("unknown scenario `{other}`").into()),
    }
    Ok(())
}

async fn call_every_tool(client: &Client) -> Outcome {
    for tool in client.list_tools().await?.tools {
        client.call_tool(&tool.name, sample_arguments(&tool)).await?;
    }
    Ok(())
}

fn sample_arguments(tool: &Tool) -> JsonObject {
    let required = tool.input_schema["required"].as_array().into_iter().flatten();
    required.filter_map(Value::as_str).map(|name| (name.into(), "sample".into())).collect()
}
