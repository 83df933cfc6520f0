//! Where credentials are kept.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use mcp_proto::auth::Secret;
use mcp_tokio::BoxError;

use super::BoxFuture;

/// Keeps one record of text for each key, perhaps for several processes at once.
///
/// Records are versioned JSON with tokens in it; a store need not look inside. Its errors are shown
/// to the caller, so they must not quote a record. Any future may be dropped before it is done.
pub trait CredentialStore: Send + Sync + 'static {
    /// The record under `key`, if there is one.
    fn load(&self, key: &str) -> impl Future<Output = Result<Option<Secret>, BoxError>> + Send;

    /// In one atomic step, writes `record` if the store still holds `expected`, and says whether it
    /// did. It is called with and without the lock, and must not wait for it.
    fn swap(
        &self,
        key: &str,
        expected: Option<Secret>,
        record: Secret,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Waits until nobody else is refreshing the tokens under `key`. The lock must also end when
    /// its holder dies.
    fn lock(&self, key: &str) -> impl Future<Output = Result<StoreLock, BoxError>> + Send;
}

/// A lock from a [`CredentialStore`], held until this is dropped.
pub struct StoreLock {
    _guard: Box<dyn Send>,
}

impl StoreLock {
    /// Wraps a value whose `Drop` releases the lock.
    pub fn new(guard: impl Send + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl fmt::Debug for StoreLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreLock").finish_non_exhaustive()
    }
}

/// Keeps credentials in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Slot>>>);

#[derive(Debug, Default)]
struct Slot {
    record: Option<Secret>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with_slot<T>(&self, key: &str, work: impl FnOnce(&mut Slot) -> T) -> T {
        work(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key.into()).or_default())
    }
}

impl CredentialStore for MemoryStore {
    async fn load(&self, key: &str) -> Result<Option<Secret>, BoxError> {
        Ok(self.with_slot(key, |slot| slot.record.clone()))
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Secret>,
        record: Secret,
    ) -> Result<bool, BoxError> {
        Ok(self.with_slot(key, |slot| {
            let unchanged = slot.record == expected;
            if unchanged {
                slot.record = Some(record);
            }
            unchanged
        }))
    }

    async fn lock(&self, key: &str) -> Result<StoreLock, BoxError> {
        Ok(StoreLock::new(self.with_slot(key, |slot| slot.lock.clone()).lock_owned().await))
    }
}

type Pending<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// [`CredentialStore`] as a trait object.
pub(super) trait AnyStore: Send + Sync {
    fn load<'a>(&'a self, key: &'a str) -> Pending<'a, Option<Secret>>;
    fn swap<'a>(&'a self, key: &'a str, old: Option<Secret>, new: Secret) -> Pending<'a, bool>;
    fn lock<'a>(&'a self, key: &'a str) -> Pending<'a, StoreLock>;
}

impl<S: CredentialStore> AnyStore for S {
    fn load<'a>(&'a self, key: &'a str) -> Pending<'a, Option<Secret>> {
        Box::pin(CredentialStore::load(self, key))
    }

    fn swap<'a>(&'a self, key: &'a str, old: Option<Secret>, new: Secret) -> Pending<'a, bool> {
        Box::pin(CredentialStore::swap(self, key, old, new))
    }

    fn lock<'a>(&'a self, key: &'a str) -> Pending<'a, StoreLock> {
        Box::pin(CredentialStore::lock(self, key))
    }
}
