use core::time::Duration;

#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

/// How many tasks a server takes on, and for how long.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(default))]
#[non_exhaustive]
pub struct TaskConfig {
    /// From a task's creation until it is stopped and forgotten. 1 h.
    pub ttl: Duration,
    /// The longest wait between polls that clients are told. A task that has just changed suggests
    /// a shorter one. 2 s.
    pub poll_interval: Duration,
    /// How long a working task outlives the last word from the replica that runs it. 30 s.
    pub lease: Duration,
    /// How often that replica looks for a cancellation and saves the status message. At most a
    /// third of the lease is used. 1 s.
    pub check_interval: Duration,
    /// How long the driver gives one operation of the store. Keep it well within the lease, so that
    /// one that hangs can be tried again. 5 s.
    pub store_timeout: Duration,
    /// Tasks that this replica has created and that have not expired, finished ones too. 10,000.
    pub max_tasks: usize,
    /// The same for one principal. 1,000.
    pub max_tasks_per_principal: usize,
    /// Tasks that are working on this replica. 1,024.
    pub max_running: usize,
}

impl Default for TaskConfig {
    fn default() -> Self {
        Self {
            ttl: Duration::from_secs(60 * 60),
            poll_interval: Duration::from_secs(2),
            lease: Duration::from_secs(30),
            check_interval: Duration::from_secs(1),
            store_timeout: Duration::from_secs(5),
            max_tasks: 10_000,
            max_tasks_per_principal: 1000,
            max_running: 1024,
        }
    }
}
