//! Resources, their templates and their contents.

use alloc::{string::String, vec::Vec};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::decode::millis;
use super::{Annotations, CacheScope, Icon, InputResponses, JsonObject};

record! {
    /// Something that a client can read.
    Resource {
        /// Its address.
        uri: String = "uri",
        /// Its name.
        name: String = "name",
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What it holds.
        description: String = "description",
        /// The media type.
        mime_type: String = "mimeType",
        /// Its length in bytes, before any encoding.
        size: u64 = "size",
        /// Icons for a user interface.
        icons: Vec<Icon> = "icons",
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A family of resources whose addresses follow a pattern.
    ResourceTemplate {
        /// The pattern, as in RFC 6570.
        uri_template: String = "uriTemplate",
        /// The family's name.
        name: String = "name",
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What the resources hold.
        description: String = "description",
        /// The media type.
        mime_type: String = "mimeType",
        /// Icons for a user interface.
        icons: Vec<Icon> = "icons",
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The contents of a resource that is text.
    TextResourceContents {
        /// The resource's address.
        uri: String = "uri",
        /// The text.
        text: String = "text",
    } optional {
        /// The media type.
        mime_type: String = "mimeType",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The contents of a binary resource.
    BlobResourceContents {
        /// The resource's address.
        uri: String = "uri",
        /// The bytes, in Base64.
        blob: String = "blob",
    } optional {
        /// The media type.
        mime_type: String = "mimeType",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `resources/read`.
    ReadResourceRequestParams {
        /// The resource to read.
        uri: String = "uri",
    } optional {
        /// The answers to the previous round's input requests.
        input_responses: InputResponses = "inputResponses",
        /// The previous round's state, unchanged.
        request_state: String = "requestState",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What a resource holds.
    #[derive(Default)]
    ReadResourceResult {
        /// The resource, or the resources under it.
        contents: Vec<ResourceContents> = "contents",
    } optional {
        /// For how many milliseconds a client may reuse this result.
        ttl_ms: u64 = "ttlMs" via millis,
        /// Who may share a cached copy.
        cache_scope: CacheScope = "cacheScope",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}

union! {
    /// The contents of one resource.
    ResourceContents by |contents| ["text", "blob"].into_iter().find(|key| !contents[key].is_null());
    /// Text.
    Text(TextResourceContents) = Some("text"),
    /// Bytes.
    Blob(BlobResourceContents) = Some("blob"),
}

impl ReadResourceResult {
    /// The first of the contents that is text.
    pub fn first_text(&self) -> Option<&str> {
        self.contents.iter().find_map(ResourceContents::as_text)
    }
}

impl ResourceContents {
    /// Contents that are text.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        TextResourceContents::new(uri, text).into()
    }

    /// Binary contents, from their raw bytes.
    pub fn blob(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        BlobResourceContents::new(uri, BASE64_STANDARD.encode(bytes)).into()
    }

    /// Sets the media type.
    #[must_use]
    pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
        match self {
            Self::Text(contents) => contents.mime_type(mime_type).into(),
            Self::Blob(contents) => contents.mime_type(mime_type).into(),
            Self::Other(mut contents) => {
                contents.insert("mimeType".into(), mime_type.into().into());
                Self::Other(contents)
            }
        }
    }

    /// The text, if the contents are text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(contents) => Some(&contents.text),
            _ => None,
        }
    }
}
