//! A store in virtual time, for tests and the simulator.

use alloc::collections::BTreeMap;
use alloc::string::String;

use bytes::Bytes;

use super::{StoredTask, TaskOperation, TaskOutcome};
use crate::Instant;

/// Each task's version, record and expiry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table(BTreeMap<String, (u64, Bytes, Instant)>);

impl Table {
    pub(crate) fn apply(
        &mut self,
        now: Instant,
        task: &str,
        operation: TaskOperation,
    ) -> TaskOutcome {
        self.0.retain(|_, (.., expiry)| *expiry > now);
        match (operation, self.0.get_mut(task)) {
            (TaskOperation::Load, found) => {
                TaskOutcome::Loaded(found.map(|(version, record, expiry)| {
                    StoredTask::new(*version, record.clone(), *expiry - now)
                }))
            }
            (TaskOperation::Create { record, ttl }, None) => {
                self.0.insert(task.into(), (1, record, now + ttl));
                TaskOutcome::Written(true)
            }
            (TaskOperation::Replace { version, record }, Some(found)) if found.0 == version => {
                (found.0, found.1) = (version + 1, record);
                TaskOutcome::Written(true)
            }
            _ => TaskOutcome::Written(false),
        }
    }
}
