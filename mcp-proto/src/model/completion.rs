//! Suggestions for the arguments of prompts and resource templates.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use super::{JsonObject, decode::or_default};

union! {
    /// What has the argument to complete.
    Reference by |reference| reference["type"].as_str();
    /// A prompt.
    Prompt(PromptReference) = Some("ref/prompt"),
    /// A resource template.
    ResourceTemplate(ResourceTemplateReference) = Some("ref/resource"),
}

record! {
    /// Names a prompt.
    PromptReference("type" = "ref/prompt") {
        /// The prompt's name.
        name: String = "name",
    } optional {
        /// A name for people to read.
        title: String = "title",
    }

    /// Names a resource template.
    ResourceTemplateReference("type" = "ref/resource") {
        /// The template's pattern.
        uri: String = "uri",
    } optional {}

    /// The params of `completion/complete`.
    CompleteRequestParams {
        /// The prompt or template.
        reference: Reference = "ref",
        /// The argument being typed.
        argument: CompletionArgument = "argument",
    } optional {
        /// What is already filled in.
        context: CompletionContext = "context",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// An argument that is being typed.
    CompletionArgument {
        /// Its name.
        name: String = "name",
        /// Its text so far.
        value: String = "value",
    } optional {}

    /// What a user has already filled in.
    #[derive(Default)]
    CompletionContext {} optional {
        /// The other arguments' values.
        arguments: BTreeMap<String, String> = "arguments",
    }

    /// The answer to `completion/complete`.
    #[derive(Default)]
    CompleteResult {
        /// The suggestions.
        completion: Completion = "completion",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// Suggested values for an argument.
    #[derive(Default)]
    Completion {
        /// At most 100 values, the best first.
        values: Vec<String> = "values" via or_default,
    } optional {
        /// How many there are in all.
        total: u64 = "total",
        /// Whether some were left out.
        has_more: bool = "hasMore",
    }
}

impl Completion {
    const MAX_VALUES: usize = 100;

    /// Keeps as many values as one result may hold, and says so if there were more.
    #[must_use]
    pub fn truncated(mut self) -> Self {
        if self.values.len() > Self::MAX_VALUES {
            self.total.get_or_insert(self.values.len() as u64);
            self.has_more = Some(true);
            self.values.truncate(Self::MAX_VALUES);
        }
        self
    }
}
