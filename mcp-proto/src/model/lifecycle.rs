//! How two peers meet, and how one withdraws a request.

use alloc::{string::String, vec::Vec};

use super::decode::{millis, or_default};
use super::{CacheScope, ClientCapabilities, Icon, JsonObject, ServerCapabilities};
use crate::wire::RequestId;

record! {
    /// A client or server program, as it describes itself.
    Implementation {
        /// The program's name.
        name: String = "name",
        /// Its version.
        version: String = "version" via or_default,
    } optional {
        /// A name for people to read.
        title: String = "title",
        /// What it does.
        description: String = "description",
        /// Its home page.
        website_url: String = "websiteUrl",
        /// Icons for a user interface.
        icons: Vec<Icon> = "icons",
    }

    /// The params of `server/discover`.
    #[derive(Default)]
    DiscoverRequestParams {} optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// What a server speaks and offers.
    DiscoverResult {
        /// The protocol revisions it speaks.
        supported_versions: Vec<String> = "supportedVersions",
        /// What it offers.
        capabilities: ServerCapabilities = "capabilities" via or_default,
    } optional {
        /// Advice to a model on using the server.
        instructions: String = "instructions",
        /// For how many milliseconds a client may reuse this result.
        ttl_ms: u64 = "ttlMs" via millis,
        /// Who may share a cached copy.
        cache_scope: CacheScope = "cacheScope",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `initialize`, which opens a legacy connection.
    InitializeRequestParams {
        /// The revision that the client prefers.
        protocol_version: String = "protocolVersion",
        /// What the client offers.
        capabilities: ClientCapabilities = "capabilities" via or_default,
        /// The client program.
        client_info: Implementation = "clientInfo",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// A server's half of the legacy handshake.
    InitializeResult {
        /// The revision that the server chose.
        protocol_version: String = "protocolVersion",
        /// What the server offers.
        capabilities: ServerCapabilities = "capabilities" via or_default,
        /// The server program.
        server_info: Implementation = "serverInfo",
    } optional {
        /// Advice to a model on using the server.
        instructions: String = "instructions",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of the legacy `ping`.
    #[derive(Default)]
    PingRequestParams {} optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `notifications/cancelled`.
    #[derive(Default)]
    CancelledNotificationParams {} optional {
        /// The request to stop. Only 2025-11-25 may leave it out.
        request_id: RequestId = "requestId",
        /// Why, for logs.
        reason: String = "reason",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The `data` of error -32022.
    UnsupportedProtocolVersion {
        /// The revisions that the server speaks.
        supported: Vec<String> = "supported",
        /// The revision that was asked for.
        requested: String = "requested" via or_default,
    } optional {}

    /// The `data` of error -32021.
    MissingRequiredClientCapability {
        /// What the client must declare.
        required_capabilities: ClientCapabilities = "requiredCapabilities",
    } optional {}
}
