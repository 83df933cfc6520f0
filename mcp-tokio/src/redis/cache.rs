use std::time::Duration;

use bytes::Bytes;

use super::{Redis, millis};
use crate::BoxError;
use crate::client::CacheStore;

/// The client's keys hold no text of a peer's, and have a prefix that no server's key has.
impl CacheStore for Redis {
    async fn get(&self, key: &str) -> Result<Option<Bytes>, BoxError> {
        let value: Option<Vec<u8>> = self.query(redis::cmd("GET").arg(self.key(key))).await?;
        Ok(value.map(Bytes::from))
    }

    async fn put(&self, key: &str, value: Bytes, ttl: Duration) -> Result<(), BoxError> {
        self.query(redis::cmd("SET").arg(self.key(key)).arg(&*value).arg("PX").arg(millis(ttl)))
            .await
    }

    async fn delete(&self, key: &str) -> Result<(), BoxError> {
        self.query(redis::cmd("DEL").arg(self.key(key))).await
    }
}
