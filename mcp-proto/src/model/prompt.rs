//! Prompts: messages that a user picks and a server fills in.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use super::{ContentBlock, Icon, InputResponses, JsonObject, Role};

record! {
    /// A template for messages.
    Prompt {
        /// The name that requests use.
        name: String = "name",
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What it is for.
        description: String = "description",
        /// What can be filled in.
        arguments: Vec<PromptArgument> = "arguments",
        /// Icons for a user interface.
        icons: Vec<Icon> = "icons",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A blank in a prompt.
    PromptArgument {
        /// Its key among the arguments.
        name: String = "name",
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What to put in it.
        description: String = "description",
        /// Whether it must be given.
        required: bool = "required",
    }

    /// One message of a prompt.
    PromptMessage {
        /// Who says it.
        role: Role = "role",
        /// What is said.
        content: ContentBlock = "content",
    } optional {}

    /// The params of `prompts/get`.
    GetPromptRequestParams {
        /// The prompt.
        name: String = "name",
    } optional {
        /// The values of its arguments.
        arguments: BTreeMap<String, String> = "arguments",
        /// The answers to the previous round's input requests.
        input_responses: InputResponses = "inputResponses",
        /// The previous round's state, unchanged.
        request_state: String = "requestState",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A prompt, filled in.
    #[derive(Default)]
    GetPromptResult {
        /// The messages.
        messages: Vec<PromptMessage> = "messages",
    } optional {
        /// What they are for.
        description: String = "description",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: impl Into<ContentBlock>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<ContentBlock>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

impl GetPromptRequestParams {
    /// Gives one argument its value.
    #[must_use]
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.arguments.get_or_insert_default().insert(name.into(), value.into());
        self
    }
}
