//! The keys that the protocol reserves in `_meta`.

/// The member of params and results that holds the others.
pub const KEY: &str = "_meta";
/// Asks for progress notifications.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// A modern request's revision.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// Who sent a modern request.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// What the sender of a modern request can do.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// Asks for log messages of this level and above.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// Who made a modern result.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The listen that a message belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
