//! A task is a hash of its version and its record, which expires with it.

use std::time::Duration;

use bytes::Bytes;

use super::{Redis, millis, script};
use crate::BoxError;
use crate::server::{StoredTask, TaskStore};

const CREATE: &str = "
    if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
    redis.call('HSET', KEYS[1], 'version', 1, 'record', ARGV[1])
    redis.call('PEXPIRE', KEYS[1], ARGV[2])
    return 1";

const LOAD: &str = "
    local task = redis.call('HMGET', KEYS[1], 'version', 'record')
    return task[1] and {task[1], task[2], redis.call('PTTL', KEYS[1])}";

const REPLACE: &str = "
    if redis.call('HGET', KEYS[1], 'version') ~= ARGV[2] then return 0 end
    redis.call('HSET', KEYS[1], 'version', ARGV[2] + 1, 'record', ARGV[1])
    return 1";

impl Redis {
    /// An id is all that a task without a principal is guarded by, so a list of keys shows none.
    fn on_task(&self, id: &str, text: &str) -> redis::Cmd {
        script(text, &[self.key_for("task", id)])
    }
}

impl TaskStore for Redis {
    async fn create(&self, id: &str, record: Bytes, ttl: Duration) -> Result<bool, BoxError> {
        self.query(self.on_task(id, CREATE).arg(&*record).arg(millis(ttl))).await
    }

    async fn load(&self, id: &str) -> Result<Option<StoredTask>, BoxError> {
        let found: Option<(u64, Vec<u8>, u64)> = self.query(&self.on_task(id, LOAD)).await?;
        Ok(found.map(|(version, record, remaining)| {
            StoredTask::new(version, record.into(), Duration::from_millis(remaining))
        }))
    }

    async fn replace(&self, id: &str, version: u64, record: Bytes) -> Result<bool, BoxError> {
        self.query(self.on_task(id, REPLACE).arg(&*record).arg(version)).await
    }
}
