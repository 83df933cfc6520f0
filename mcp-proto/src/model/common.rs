//! Small types that several topics share.

use alloc::{string::String, vec::Vec};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::decode::{Decode, Decoded};

/// A JSON object with any members.
pub type JsonObject = serde_json::Map<String, Value>;

keyword! {
    /// A party to a conversation.
    Role {
        /// The person.
        User = "user",
        /// The model.
        Assistant = "assistant",
    }

    /// Who may share a cached result. An empty or unknown scope reads as `Private`.
    ///
    /// The narrower scope is the lesser.
    #[non_exhaustive]
    CacheScope {
        /// Only callers with the same authorization.
        Private = "private",
        /// Anyone.
        Public = "public",
    } => Private;
}

record! {
    /// An image that stands for a server, tool, prompt or resource.
    Icon {
        /// An `https:` or `data:` URI.
        src: String = "src",
    } optional {
        /// The media type.
        mime_type: String = "mimeType",
        /// The sizes it suits, such as `48x48` or `any`.
        sizes: Vec<String> = "sizes" via sizes,
        /// The background it is drawn for: `light` or `dark`.
        theme: String = "theme",
    }

    /// Hints to a client about a resource or a piece of content.
    #[derive(Default)]
    Annotations {} optional {
        /// Who it is meant for.
        audience: Vec<Role> = "audience",
        /// How much it matters, from 0 to 1.
        priority: f64 = "priority",
        /// When it last changed, in ISO 8601.
        last_modified: String = "lastModified",
    }

    /// A result that says only that the request succeeded.
    #[derive(Default)]
    EmptyResult {} optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of a notification that carries nothing of its own.
    #[derive(Default)]
    NotificationParams {} optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}

/// Servers written against a draft of 2025-11-25 send one string.
fn sizes(value: Value) -> Decoded<Vec<String>> {
    match value {
        Value::String(sizes) => Ok(sizes.split_whitespace().map(String::from).collect()),
        other => Vec::decode(other),
    }
}

/// A member that is written either as one item or as an array.
#[derive(Clone, Debug, PartialEq)]
pub enum OneOrMany<T> {
    /// A bare item.
    One(T),
    /// An array.
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    /// The items, however they were written.
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(item) => core::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

impl<T> From<T> for OneOrMany<T> {
    fn from(item: T) -> Self {
        Self::One(item)
    }
}

impl<T> From<Vec<T>> for OneOrMany<T> {
    fn from(items: Vec<T>) -> Self {
        Self::Many(items)
    }
}

impl<T: Serialize> Serialize for OneOrMany<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(item) => item.serialize(to),
            Self::Many(items) => items.serialize(to),
        }
    }
}

impl<T: Decode> Decode for OneOrMany<T> {
    fn decode(value: Value) -> Decoded<Self> {
        match value {
            Value::Array(_) => Vec::decode(value).map(Self::Many),
            _ => T::decode(value).map(Self::One),
        }
    }
}
