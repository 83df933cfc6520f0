//! The four paginated lists.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::decode::{Decode, Decoded, Members, millis};
use super::macros::{finish, write_some};
use super::{CacheScope, JsonObject, Prompt, Resource, ResourceTemplate, Tool};

/// An item of a list that could not be decoded. The other items are unaffected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MalformedItem {
    /// The item's name, if it has one.
    pub name: Option<String>,
    /// What is wrong with it.
    pub reason: String,
}

fn sort_out<T: Decode>(items: Vec<Value>) -> (Vec<T>, Vec<MalformedItem>) {
    let (mut sound, mut malformed) = (Vec::new(), Vec::new());
    for item in items {
        let name = item["name"].as_str().map(String::from);
        match T::decode(item) {
            Ok(item) => sound.push(item),
            Err(error) => malformed.push(MalformedItem { name, reason: error.to_string() }),
        }
    }
    (sound, malformed)
}

macro_rules! list {
    ($($method:literal: $params:ident => $result:ident { $items:ident: $item:ty = $key:literal })*) => {$(
        record! {
            #[doc = concat!("The params of `", $method, "`.")]
            #[derive(Default)]
            $params {} optional {
                /// The previous page's `next_cursor`.
                cursor: String = "cursor",
                /// Metadata for extensions.
                meta: JsonObject = "_meta",
            }
        }

        #[doc = concat!("One page of `", $method, "`.")]
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $result {
            /// The items that are well formed.
            pub $items: Vec<$item>,
            /// The items that are not. They are never written.
            pub malformed: Vec<MalformedItem>,
            /// Where the next page starts, if there is one.
            pub next_cursor: Option<String>,
            /// For how many milliseconds a client may reuse this result.
            pub ttl_ms: Option<u64>,
            /// Who may share a cached copy.
            pub cache_scope: Option<CacheScope>,
            /// Metadata for extensions.
            pub meta: Option<JsonObject>,
            /// The members that have no field here. They are written back as they came.
            pub extra: JsonObject,
        }

        impl $result {
            /// Makes a last page.
            pub fn new($items: impl IntoIterator<Item = $item>) -> Self {
                Self { $items: $items.into_iter().collect(), ..Self::default() }
            }

            /// Where the next page starts.
            #[must_use]
            pub fn next_cursor(self, cursor: impl Into<String>) -> Self {
                Self { next_cursor: Some(cursor.into()), ..self }
            }

            /// For how many milliseconds a client may reuse this result.
            #[must_use]
            pub fn ttl_ms(self, ttl_ms: u64) -> Self {
                Self { ttl_ms: Some(ttl_ms), ..self }
            }

            /// Who may share a cached copy.
            #[must_use]
            pub fn cache_scope(self, scope: CacheScope) -> Self {
                Self { cache_scope: Some(scope), ..self }
            }
        }

        impl Serialize for $result {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let mut map = to.serialize_map(None)?;
                map.serialize_entry($key, &self.$items)?;
                write_some(&mut map, "nextCursor", &self.next_cursor, &self.extra)?;
                write_some(&mut map, "ttlMs", &self.ttl_ms, &self.extra)?;
                write_some(&mut map, "cacheScope", &self.cache_scope, &self.extra)?;
                write_some(&mut map, "_meta", &self.meta, &self.extra)?;
                finish(map, &self.extra, &[$key, "nextCursor", "ttlMs", "cacheScope", "_meta"])
            }
        }

        impl Decode for $result {
            fn decode(value: Value) -> Decoded<Self> {
                let mut members = Members::of(value)?;
                // Go writes an empty slice as `null`.
                let items = members.required($key, super::decode::or_default)?;
                let ($items, malformed) = sort_out(items);
                Ok(Self {
                    $items,
                    malformed,
                    next_cursor: members.optional("nextCursor", Decode::decode)?,
                    ttl_ms: members.optional("ttlMs", millis)?,
                    cache_scope: members.optional("cacheScope", Decode::decode)?,
                    meta: members.optional("_meta", Decode::decode)?,
                    extra: members.rest(),
                })
            }
        }

        deserialize_by_decoding!($result);
    )*};
}

list! {
    "tools/list": ListToolsRequestParams => ListToolsResult { tools: Tool = "tools" }
    "prompts/list": ListPromptsRequestParams => ListPromptsResult { prompts: Prompt = "prompts" }
    "resources/list": ListResourcesRequestParams => ListResourcesResult {
        resources: Resource = "resources"
    }
    "resources/templates/list": ListResourceTemplatesRequestParams => ListResourceTemplatesResult {
        resource_templates: ResourceTemplate = "resourceTemplates"
    }
}
