//! Tools, and calls to them.

use alloc::{string::String, vec::Vec};

use serde_json::Value;

use super::decode::{object, or_default};
use super::{ContentBlock, Icon, InputResponses, JsonObject, TaskMetadata, ToolExecution};

record! {
    /// A function that a model can call.
    Tool {
        /// The name that calls use.
        name: String = "name",
        /// The JSON Schema of the arguments, with an object at its root.
        input_schema: Value = "inputSchema" via object,
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What it does, for the model.
        description: String = "description",
        /// The JSON Schema of its structured content.
        output_schema: Value = "outputSchema" via object,
        /// Hints about its effects.
        annotations: ToolAnnotations = "annotations",
        /// Icons for a user interface.
        icons: Vec<Icon> = "icons",
        /// Whether it runs as a task. 2025-11-25 only.
        execution: ToolExecution = "execution",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What a server claims about a tool's effects. Trust it no more than the server.
    #[derive(Default)]
    ToolAnnotations {} optional {
        /// A name for people to read.
        title: String = "title",
        /// It changes nothing. False if absent.
        read_only_hint: bool = "readOnlyHint",
        /// It may delete or overwrite. True if absent.
        destructive_hint: bool = "destructiveHint",
        /// Repeating a call has no further effect. False if absent.
        idempotent_hint: bool = "idempotentHint",
        /// It reaches outside a closed domain. True if absent.
        open_world_hint: bool = "openWorldHint",
    }

    /// The params of `tools/call`.
    CallToolRequestParams {
        /// The tool.
        name: String = "name",
    } optional {
        /// An object that fits the tool's input schema.
        arguments: Value = "arguments" via object,
        /// The answers to the previous round's input requests.
        input_responses: InputResponses = "inputResponses",
        /// The previous round's state, unchanged.
        request_state: String = "requestState",
        /// Asks to run the call as a task. 2025-11-25 only.
        task: TaskMetadata = "task",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What a tool returned, or how it failed.
    #[derive(Default)]
    CallToolResult {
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
}

impl CallToolResult {
    /// A success with one block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new([ContentBlock::text(text)])
    }

    /// A failure, with a message from which the model can correct itself.
    pub fn error(message: impl Into<String>) -> Self {
        Self::text(message).is_error(true)
    }

    /// Structured content, repeated as text for clients that read only that.
    pub fn structured(value: Value) -> Self {
        Self::text(alloc::string::ToString::to_string(&value)).structured_content(value)
    }

    /// Whether the tool reported a failure.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The text of the first block that is text.
    pub fn first_text(&self) -> Option<&str> {
        self.content.iter().find_map(ContentBlock::as_text)
    }
}
