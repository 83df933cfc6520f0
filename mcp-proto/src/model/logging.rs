//! Log messages from a server.

use alloc::string::String;

use serde_json::Value;

use super::JsonObject;

keyword! {
    /// The severities of syslog. The more severe level is the greater.
    LoggingLevel {
        /// Detail for developers.
        Debug = "debug",
        /// Normal operation.
        Info = "info",
        /// Normal, but worth noting.
        Notice = "notice",
        /// Something may go wrong.
        Warning = "warning",
        /// An operation failed.
        Error = "error",
        /// A component failed.
        Critical = "critical",
        /// Someone must act now.
        Alert = "alert",
        /// The system is unusable.
        Emergency = "emergency",
    }
}

record! {
    /// A log message: the params of `notifications/message`.
    LogMessage {
        /// Its severity.
        level: LoggingLevel = "level",
        /// A string, or any other JSON.
        data: Value = "data",
    } optional {
        /// The part of the server that wrote it.
        logger: String = "logger",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of the legacy `logging/setLevel`.
    SetLevelRequestParams {
        /// The least severe level to send.
        level: LoggingLevel = "level",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}
