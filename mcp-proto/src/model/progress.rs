//! Reports on a request that is still running.

use alloc::string::String;

use serde::{Deserialize, Serialize};

use super::JsonObject;
use crate::wire::RequestId;

/// Ties progress notifications to their request. Like an id, it is a string or an integer.
pub type ProgressToken = RequestId;

/// How far a request has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The work done. It grows with each report.
    pub progress: f64,
    /// The work there is in all, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    /// What is being done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Progress {
    /// A report of this much work done.
    pub fn new(progress: impl Into<f64>) -> Self {
        Self { progress: progress.into(), total: None, message: None }
    }

    /// The work there is in all.
    #[must_use]
    pub fn total(self, total: impl Into<f64>) -> Self {
        Self { total: Some(total.into()), ..self }
    }

    /// What is being done.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}

record! {
    /// The params of `notifications/progress`.
    ProgressNotificationParams {
        /// The token that the request gave.
        progress_token: ProgressToken = "progressToken",
        /// The work done.
        progress: f64 = "progress",
    } optional {
        /// The work there is in all.
        total: f64 = "total",
        /// What is being done.
        message: String = "message",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}

impl From<ProgressNotificationParams> for Progress {
    fn from(params: ProgressNotificationParams) -> Self {
        Self { progress: params.progress, total: params.total, message: params.message }
    }
}
