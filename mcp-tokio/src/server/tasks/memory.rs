//! The store that a server has unless it is given another.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use mcp_proto::Instant;

use super::{StoredTask, TaskStore};
use crate::BoxError;
use crate::trace::Clock;

/// A record this small is taken even when the store is full, so that a task can still say that it
/// lives, or that it failed. The limit on tasks bounds these.
const ALWAYS_TAKEN: usize = 4 << 10;

/// Keeps tasks in this process, so they end with it.
pub struct MemoryTaskStore {
    table: Mutex<Table>,
    max_bytes: usize,
    clock: Clock,
}

#[derive(Default)]
struct Table {
    tasks: HashMap<Arc<str>, Entry>,
    expiries: BinaryHeap<Reverse<(Instant, Arc<str>)>>,
    bytes: usize,
}

struct Entry {
    version: u64,
    record: Bytes,
    expiry: Instant,
}

impl MemoryTaskStore {
    /// A store with room for `max_bytes` of records. The default is 256 MiB.
    pub fn new(max_bytes: usize) -> Self {
        Self { table: Mutex::default(), max_bytes, clock: Clock::new() }
    }

    /// The table without what has expired, and the present.
    fn current(&self) -> (MutexGuard<'_, Table>, Instant) {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        while table.expiries.peek().is_some_and(|Reverse((expiry, _))| *expiry <= now)
            && let Some(Reverse((_, id))) = table.expiries.pop()
        {
            table.bytes -= table.tasks.remove(&id).map_or(0, |entry| entry.record.len());
        }
        (table, now)
    }

    /// The bytes held once `record` has joined `others`.
    fn fit(&self, others: usize, record: &Bytes) -> Result<usize, BoxError> {
        if record.len() > ALWAYS_TAKEN && others + record.len() > self.max_bytes {
            return Err(format!(
                "it is at its limit of {} bytes (MemoryTaskStore::new)",
                self.max_bytes
            )
            .into());
        }
        Ok(others + record.len())
    }
}

impl TaskStore for MemoryTaskStore {
    async fn create(&self, id: &str, record: Bytes, ttl: Duration) -> Result<bool, BoxError> {
        let (mut table, now) = self.current();
        if table.tasks.contains_key(id) {
            return Ok(false);
        }
        table.bytes = self.fit(table.bytes, &record)?;
        let (id, expiry) = (Arc::<str>::from(id), now + ttl);
        table.expiries.push(Reverse((expiry, id.clone())));
        table.tasks.insert(id, Entry { version: 1, record, expiry });
        Ok(true)
    }

    async fn load(&self, id: &str) -> Result<Option<StoredTask>, BoxError> {
        let (table, now) = self.current();
        Ok(table
            .tasks
            .get(id)
            .map(|entry| StoredTask::new(entry.version, entry.record.clone(), entry.expiry - now)))
    }

    async fn replace(&self, id: &str, version: u64, record: Bytes) -> Result<bool, BoxError> {
        let Table { tasks, bytes, .. } = &mut *self.current().0;
        let Some(entry) = tasks.get_mut(id).filter(|entry| entry.version == version) else {
            return Ok(false);
        };
        *bytes = self.fit(*bytes - entry.record.len(), &record)?;
        (entry.version, entry.record) = (version + 1, record);
        Ok(true)
    }
}

impl Default for MemoryTaskStore {
    fn default() -> Self {
        Self::new(256 << 20)
    }
}

impl fmt::Debug for MemoryTaskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryTaskStore")
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn writes_need_the_current_version_and_keep_the_expiry() {
        let store = MemoryTaskStore::default();
        assert!(!store.replace("a", 1, "absent".into()).await.unwrap());
        assert!(store.create("a", "first".into(), MINUTE).await.unwrap());
        assert!(!store.create("a", "taken".into(), MINUTE).await.unwrap());
        tokio::time::advance(MINUTE / 4).await;
        assert!(store.replace("a", 1, "second".into()).await.unwrap());
        assert!(!store.replace("a", 1, "stale".into()).await.unwrap());
        let expected = StoredTask::new(2, "second".into(), MINUTE / 4 * 3);
        assert_eq!(store.load("a").await.unwrap(), Some(expected));
        tokio::time::advance(MINUTE / 4 * 3).await;
        assert_eq!(store.load("a").await.unwrap(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn full_store_takes_small_records_and_regains_room() {
        let (store, large) = (MemoryTaskStore::new(10_000), Bytes::from(vec![0; 10_000]));
        assert!(store.create("a", large.clone(), MINUTE).await.unwrap());
        assert!(store.create("b", "small".into(), 2 * MINUTE).await.unwrap());
        assert!(store.replace("b", 1, large.clone()).await.is_err());
        tokio::time::advance(MINUTE).await;
        assert!(store.replace("b", 1, large).await.unwrap());
    }
}
