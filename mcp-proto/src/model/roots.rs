//! The directories and files in which a client wants a server to work.

use alloc::{string::String, vec::Vec};

use super::JsonObject;

record! {
    /// A directory or file.
    Root {
        /// A `file:` URI.
        uri: String = "uri",
    } optional {
        /// A name for people to read.
        name: String = "name",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `roots/list`.
    #[derive(Default)]
    ListRootsRequestParams {} optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A client's roots.
    #[derive(Default)]
    ListRootsResult {
        /// The roots.
        roots: Vec<Root> = "roots",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}
