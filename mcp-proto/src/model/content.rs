//! The content of tool results and prompts.

use alloc::{string::String, vec::Vec};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Annotations, Icon, JsonObject, Resource, ResourceContents};

union! {
    /// A piece of a tool result or a prompt.
    ContentBlock by |block| block["type"].as_str();
    /// Text.
    Text(TextContent) = Some("text"),
    /// An image.
    Image(ImageContent) = Some("image"),
    /// A sound.
    Audio(AudioContent) = Some("audio"),
    /// The address of a resource.
    ResourceLink(ResourceLink) = Some("resource_link"),
    /// The contents of a resource.
    Resource(EmbeddedResource) = Some("resource"),
}

record! {
    /// Text.
    TextContent("type" = "text") {
        /// The text.
        text: String = "text",
    } optional {
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// An image.
    ImageContent("type" = "image") {
        /// The image, in Base64.
        data: String = "data",
        /// The media type.
        mime_type: String = "mimeType",
    } optional {
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A sound.
    AudioContent("type" = "audio") {
        /// The sound, in Base64.
        data: String = "data",
        /// The media type.
        mime_type: String = "mimeType",
    } optional {
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The address of a resource that the client may read.
    ResourceLink("type" = "resource_link") {
        /// The resource's address.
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

    /// The contents of a resource, in place.
    EmbeddedResource("type" = "resource") {
        /// The contents.
        resource: ResourceContents = "resource",
    } optional {
        /// Hints on who it is for and how much it matters.
        annotations: Annotations = "annotations",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}

impl ContentBlock {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        TextContent::new(text).into()
    }

    /// An image, from its raw bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        ImageContent::new(BASE64_STANDARD.encode(bytes), mime_type).into()
    }

    /// A sound, from its raw bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        AudioContent::new(BASE64_STANDARD.encode(bytes), mime_type).into()
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(content) => Some(&content.text),
            _ => None,
        }
    }
}

impl From<String> for ContentBlock {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for ContentBlock {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<ResourceContents> for ContentBlock {
    fn from(contents: ResourceContents) -> Self {
        EmbeddedResource::new(contents).into()
    }
}

impl From<Resource> for ResourceLink {
    fn from(resource: Resource) -> Self {
        let Resource {
            uri,
            name,
            title,
            description,
            mime_type,
            size,
            icons,
            annotations,
            meta,
            extra,
        } = resource;
        Self { uri, name, title, description, mime_type, size, icons, annotations, meta, extra }
    }
}
