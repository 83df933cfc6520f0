//! The experimental tasks of 2025-11-25, which the tasks extension replaced.

use alloc::{string::String, vec::Vec};

use super::decode::millis;
use super::{JsonObject, TaskStatus};

keyword! {
    /// Whether a tool runs as a task in 2025-11-25.
    TaskSupport {
        /// Never.
        Forbidden = "forbidden",
        /// If the caller asks.
        Optional = "optional",
        /// Always.
        Required = "required",
    }
}

record! {
    /// How a tool runs in 2025-11-25.
    #[derive(Default)]
    ToolExecution {} optional {
        /// Whether it runs as a task. `Forbidden` if absent.
        task_support: TaskSupport = "taskSupport",
    }

    /// Asks to run a 2025-11-25 request as a task.
    #[derive(Default)]
    TaskMetadata {} optional {
        /// For how many milliseconds to keep the task.
        ttl: u64 = "ttl" via millis,
    }

    /// The state of a 2025-11-25 task: the result of `tasks/get` and `tasks/cancel`, and the params
    /// of `notifications/tasks/status`.
    LegacyTask {
        /// The id that the receiver gave the task.
        task_id: String = "taskId",
        /// Where it is in its life.
        status: TaskStatus = "status",
        /// When it began, in ISO 8601.
        created_at: String = "createdAt",
        /// When it last changed, in ISO 8601.
        last_updated_at: String = "lastUpdatedAt",
        /// For how many milliseconds from its start it is kept, if not for ever.
        ttl: Option<u64> = "ttl",
    } optional {
        /// The status in words.
        status_message: String = "statusMessage",
        /// How many milliseconds to wait between polls.
        poll_interval: u64 = "pollInterval" via millis,
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The answer to a 2025-11-25 request that runs as a task.
    LegacyCreateTaskResult {
        /// The new task.
        task: LegacyTask = "task",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `tasks/result`. 2025-11-25 only.
    GetTaskPayloadRequestParams {
        /// The id that the receiver gave the task.
        task_id: String = "taskId",
    } optional {
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// The params of `tasks/list`. 2025-11-25 only.
    #[derive(Default)]
    ListTasksRequestParams {} optional {
        /// The previous page's `next_cursor`.
        cursor: String = "cursor",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }

    /// One page of `tasks/list`. 2025-11-25 only.
    ListTasksResult {
        /// The tasks.
        tasks: Vec<LegacyTask> = "tasks",
    } optional {
        /// Where the next page starts, if there is one.
        next_cursor: String = "nextCursor",
        /// Metadata for extensions.
        meta: JsonObject = "_meta",
    }
}
