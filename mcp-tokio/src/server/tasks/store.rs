//! Where tasks are kept.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcp_proto::server::{StoredTask, TaskOperation, TaskOutcome};
use tokio::time::timeout;

use crate::BoxError;
use crate::panics::unless_panicked;
use crate::server::BoxFuture;

/// Keeps tasks. Replicas that share a store can each answer for any task.
///
/// Each operation must be atomic, and must see every write that finished before it began. One that
/// fails, or is dropped after [`TaskConfig::store_timeout`](super::TaskConfig::store_timeout), may
/// or may not have taken effect. An id has at most 64 characters, all from the URL-safe Base64
/// alphabet.
pub trait TaskStore: Send + Sync + 'static {
    /// Keeps `record` as version 1 until `ttl` has passed. Gives `false`, and changes nothing, if
    /// the id is taken.
    fn create(
        &self,
        id: &str,
        record: Bytes,
        ttl: Duration,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// The task, unless it never existed or has expired.
    fn load(&self, id: &str) -> impl Future<Output = Result<Option<StoredTask>, BoxError>> + Send;

    /// Keeps `record` as the next version, with the same expiry. Gives `false`, and changes
    /// nothing, unless the task exists and is at `version`.
    fn replace(
        &self,
        id: &str,
        version: u64,
        record: Bytes,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;
}

impl<S: TaskStore> TaskStore for Arc<S> {
    fn create(
        &self,
        id: &str,
        record: Bytes,
        ttl: Duration,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send {
        S::create(self, id, record, ttl)
    }

    fn load(&self, id: &str) -> impl Future<Output = Result<Option<StoredTask>, BoxError>> + Send {
        S::load(self, id)
    }

    fn replace(
        &self,
        id: &str,
        version: u64,
        record: Bytes,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send {
        S::replace(self, id, version, record)
    }
}

/// A store with its type erased.
pub(crate) type Store =
    Box<dyn Fn(String, TaskOperation, Duration) -> BoxFuture<TaskOutcome> + Send + Sync>;

pub(super) fn erase(store: impl TaskStore) -> Store {
    let store = Arc::new(store);
    Box::new(move |id, operation, patience| {
        let store = store.clone();
        Box::pin(async move {
            let outcome = timeout(patience, unless_panicked(perform(&store, &id, operation)));
            let error = match outcome.await {
                Ok(Some(Ok(outcome))) => return outcome,
                Ok(Some(Err(error))) => error,
                Ok(None) => "it panicked".into(),
                Err(elapsed) => elapsed.into(),
            };
            tracing::warn!(%error, "the task store failed");
            TaskOutcome::Failed
        })
    })
}

async fn perform(
    store: &impl TaskStore,
    id: &str,
    operation: TaskOperation,
) -> Result<TaskOutcome, BoxError> {
    Ok(match operation {
        TaskOperation::Create { record, ttl } => {
            TaskOutcome::Written(store.create(id, record, ttl).await?)
        }
        TaskOperation::Load => TaskOutcome::Loaded(store.load(id).await?),
        TaskOperation::Replace { version, record } => {
            TaskOutcome::Written(store.replace(id, version, record).await?)
        }
        _ => TaskOutcome::Failed,
    })
}
