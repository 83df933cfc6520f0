//! A server's requests to the client's model.

use alloc::{string::String, vec::Vec};

use serde_json::Value;

use super::decode::{object, or_default};
use super::{
    AudioContent, ContentBlock, ImageContent, JsonObject, OneOrMany, Role, TaskMetadata,
    TextContent, Tool,
};

keyword! {
    /// Whose context a client should add to the prompt.
    #[non_exhaustive]
    IncludeContext {
        /// Nobody's.
        None = "none",
        /// The asking server's.
        ThisServer = "thisServer",
        /// That of every connected server.
        AllServers = "allServers",
    }

    /// Whether a model uses tools.
    #[non_exhaustive]
    ToolChoiceMode {
        /// The model decides.
        Auto = "auto",
        /// It must use one.
        Required = "required",
        /// It must not.
        None = "none",
    }
}

union! {
    /// A piece of a message to or from a model.
    SamplingMessageContentBlock by |block| block["type"].as_str();
    /// Text.
    Text(TextContent) = Some("text"),
    /// An image.
    Image(ImageContent) = Some("image"),
    /// A sound.
    Audio(AudioContent) = Some("audio"),
    /// The model's call of a tool.
    ToolUse(ToolUseContent) = Some("tool_use"),
    /// What that call returned.
    ToolResult(ToolResultContent) = Some("tool_result"),
}

/// What one message to or from a model holds. Arrays need 2025-11-25 or later.
pub type SamplingContent = OneOrMany<SamplingMessageContentBlock>;

record! {
    /// The params of `sampling/createMessage`.
    CreateMessageRequestParams {
        /// The conversation so far.
        messages: Vec<SamplingMessage> = "messages",
        /// The most tokens to sample.
        max_tokens: u64 = "maxTokens",
    } optional {
        /// A system prompt, which the client may change.
        system_prompt: String = "systemPrompt",
        /// Advice on choosing the model.
        model_preferences: ModelPreferences = "modelPreferences",
        /// Whose context to add.
        include_context: IncludeContext = "includeContext",
        /// The sampling temperature.
        temperature: f64 = "temperature",
        /// Texts that end the sampling.
        stop_sequences: Vec<String> = "stopSequences",
        /// Settings for the model's provider.
        metadata: JsonObject = "metadata",
        /// Tools that the model may use.
        tools: Vec<Tool> = "tools",
        /// Whether it must use them.
        tool_choice: ToolChoice = "toolChoice",
        /// Asks to run the request as a task. 2025-11-25 only.
        task: TaskMetadata = "task",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What the model said.
    CreateMessageResult {
        /// Who said it.
        role: Role = "role",
        /// What was said.
        content: SamplingContent = "content",
        /// The model that was used.
        model: String = "model",
    } optional {
        /// Why it stopped: `endTurn`, `stopSequence`, `maxTokens`, `toolUse` or another reason.
        stop_reason: String = "stopReason",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// One turn of a conversation with a model.
    SamplingMessage {
        /// Who says it.
        role: Role = "role",
        /// What is said.
        content: SamplingContent = "content",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A model's call of a tool.
    ToolUseContent("type" = "tool_use") {
        /// Ties the call to its result.
        id: String = "id",
        /// The tool.
        name: String = "name",
        /// The arguments.
        input: Value = "input" via object,
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What a model's call of a tool returned.
    ToolResultContent("type" = "tool_result") {
        /// The call's id.
        tool_use_id: String = "toolUseId",
        /// What the model gets to see.
        content: Vec<ContentBlock> = "content" via or_default,
    } optional {
        /// A value that fits the tool's output schema.
        structured_content: Value = "structuredContent",
        /// Whether the tool failed.
        is_error: bool = "isError",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// How a model may use tools.
    #[derive(Default)]
    ToolChoice {} optional {
        /// Whether it must. `Auto` if absent.
        mode: ToolChoiceMode = "mode",
    }

    /// Advice to a client on choosing a model.
    #[derive(Default)]
    ModelPreferences {} optional {
        /// Models to consider, the best first.
        hints: Vec<ModelHint> = "hints",
        /// How much a low price matters, from 0 to 1.
        cost_priority: f64 = "costPriority",
        /// How much speed matters, from 0 to 1.
        speed_priority: f64 = "speedPriority",
        /// How much ability matters, from 0 to 1.
        intelligence_priority: f64 = "intelligencePriority",
    }

    /// A model to consider.
    #[derive(Default)]
    ModelHint {} optional {
        /// A part of its name.
        name: String = "name",
    }
}

impl SamplingMessage {
    /// A message from the user.
    pub fn user(content: impl Into<SamplingContent>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<SamplingContent>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

impl CreateMessageResult {
    /// The text of the first block that is text.
    pub fn first_text(&self) -> Option<&str> {
        self.content.as_slice().iter().find_map(|block| match block {
            SamplingMessageContentBlock::Text(content) => Some(&*content.text),
            _ => None,
        })
    }
}

impl From<String> for SamplingContent {
    fn from(text: String) -> Self {
        Self::One(TextContent::new(text).into())
    }
}

impl From<&str> for SamplingContent {
    fn from(text: &str) -> Self {
        String::from(text).into()
    }
}
