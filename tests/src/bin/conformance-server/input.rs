//! The scenarios of both eras that need input from the client.

use mcp_tokio::model::{
    CreateMessageRequestParams, ElicitRequestFormParams, EnumItems, EnumOption, FormSchema,
    MultiSelectEnumSchema, SamplingMessage, SingleSelectEnumSchema,
};
use mcp_tokio::server::{Context, Failure, Router, both};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

type Outcome = Result<String, Failure>;

#[derive(Deserialize, JsonSchema)]
struct Sample {
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct Question {
    message: String,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
struct Account {
    /// Your user name.
    username: String,
    /// Your email address.
    email: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Name {
    pub(crate) name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Color {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Topic {
    context: String,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
struct Profile {
    name: String,
    age: u8,
    score: f64,
    status: Status,
    verified: bool,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Inactive,
    Pending,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "John Doe".into(),
            age: 30,
            score: 95.5,
            status: Status::Active,
            verified: true,
        }
    }
}

pub(crate) fn router() -> Router {
    let named = |suffix| format!("test_input_required_result_{suffix}");
    Router::new()
        .tool(
            "test_sampling",
            "Asks the model",
            async |Sample { prompt }, cx: Context| -> Outcome {
                Ok(format!("LLM response: {}", sample(&cx, "reply", &prompt)?))
            },
        )
        .tool(
            "test_elicitation",
            "Asks the user",
            async |Question { message }, cx: Context| -> Outcome {
                Ok(format!("User response: {:?}", cx.elicit::<Account>("account", message)?))
            },
        )
        .tool(
            "test_elicitation_sep1034_defaults",
            "Shows defaults",
            async |cx: Context| -> Outcome {
                Ok(format!(
                    "Elicitation completed: {:?}",
                    cx.elicit::<Profile>("profile", "Your profile")?
                ))
            },
        )
        .tool("test_elicitation_sep1330_enums", "Shows every kind of choice", choices)
        .tool("test_missing_capability", "Needs sampling", capital)
        .tool("test_streaming_elicitation", "Needs elicitation", greet)
        .tool(named("elicitation"), "Asks for a name", greet)
        .tool(named("sampling"), "Asks the model", capital)
        .tool(named("list_roots"), "Asks for roots", async |cx: Context| roots(&cx))
        .tool(named("request_state"), "Keeps state", confirm)
        .tool(named("tampered_state"), "Keeps state", confirm)
        .tool(named("multiple_inputs"), "Asks three things at once", three)
        .tool(named("multi_round"), "Asks twice", twice)
        .tool(named("capabilities"), "Asks what the client can answer", adapt)
        .prompt(named("prompt"), "Asks for a topic", async |cx: Context| -> Outcome {
            let Topic { context } =
                fill(&cx, "user_context", "What context should the prompt use?")?;
            Ok(format!("Tell me about {context}."))
        })
}

fn fill<T: DeserializeOwned + JsonSchema>(
    cx: &Context,
    key: &str,
    message: &str,
) -> Result<T, Failure> {
    Ok(cx.elicit(key, message)?.accepted().ok_or("The user gave no answer")?)
}

fn name(cx: &Context, key: &str) -> Outcome {
    fill(cx, key, "What is your name?").map(|Name { name }| name)
}

fn sample(cx: &Context, key: &str, prompt: &str) -> Outcome {
    let reply =
        cx.ask(key, CreateMessageRequestParams::new([SamplingMessage::user(prompt)], 100))?;
    Ok(reply.first_text().ok_or("The model gave no text")?.into())
}

fn roots(cx: &Context) -> Outcome {
    Ok(cx.roots("client_roots")?.into_iter().map(|root| root.uri).collect::<Vec<_>>().join(", "))
}

async fn greet(cx: Context) -> Outcome {
    Ok(format!("Hello, {}!", name(&cx, "user_name")?))
}

async fn capital(cx: Context) -> Outcome {
    sample(&cx, "capital_question", "What is the capital of France?")
}

async fn confirm(cx: Context) -> Outcome {
    let Confirm { ok } =
        fill(&cx, "confirm", "Please confirm").map_err(|need| need.with_state("state-ok"))?;
    Ok(format!("{}: {ok}", cx.request_state().ok_or("The state did not come back")?))
}

async fn three(cx: Context) -> Outcome {
    let all = both(
        both(name(&cx, "user_name"), sample(&cx, "greeting", "Generate a greeting")),
        roots(&cx),
    );
    let ((name, greeting), roots) = all.map_err(|need| need.with_state("three"))?;
    Ok(format!("{greeting} {name}, in {roots}"))
}

async fn twice(cx: Context) -> Outcome {
    let name = name(&cx, "step1").map_err(|need| need.with_state("twice"))?;
    let Color { color } = fill(&cx, "step2", "What is your favorite color?")?;
    Ok(format!("{name} likes {color}"))
}

async fn adapt(cx: Context) -> Outcome {
    match cx.client_capabilities() {
        client if client.elicitation.is_some() => greet(cx).await,
        client if client.sampling.is_some() => capital(cx).await,
        _ => Ok("This client can answer nothing".into()),
    }
}

async fn choices(cx: Context) -> Outcome {
    let plain = ["option1", "option2", "option3"];
    let titled = |noun| {
        let ordinals = (1..).zip(["First", "Second", "Third"]);
        ordinals.map(move |(n, ordinal)| {
            EnumOption::new(format!("value{n}"), format!("{ordinal} {noun}"))
        })
    };
    let legacy = SingleSelectEnumSchema::new().values(["opt1", "opt2", "opt3"]).value_names([
        "Option One",
        "Option Two",
        "Option Three",
    ]);
    let form = FormSchema::default()
        .optional_field("untitledSingle", SingleSelectEnumSchema::new().values(plain))
        .optional_field("titledSingle", SingleSelectEnumSchema::new().options(titled("Option")))
        .optional_field("legacyEnum", legacy)
        .optional_field("untitledMulti", MultiSelectEnumSchema::new(EnumItems::untitled(plain)))
        .optional_field(
            "titledMulti",
            MultiSelectEnumSchema::new(EnumItems::new().options(titled("Choice"))),
        );
    let answer = cx.ask("choices", ElicitRequestFormParams::new("Choose", form))?;
    Ok(format!(
        "Elicitation completed: action={}, content={}",
        answer.action,
        json!(answer.content)
    ))
}
