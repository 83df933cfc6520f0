//! The key for `requestState`, when the deployment gives none.
//!
//! The first replica's random key becomes everyone's. Each offers its key again from time to time,
//! which puts it back if Redis has lost it. Should a newly started replica be quicker, the others
//! take up its key, and still open what they sealed with their own.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_proto::server::Seal;

use super::{Redis, script};
use crate::BoxError;

const OFFER_EVERY: Duration = Duration::from_secs(2);
const OFFER: &str = "redis.call('SET', KEYS[1], ARGV[1], 'NX') return redis.call('GET', KEYS[1])";

impl Redis {
    /// A seal that stays the same as the other replicas' for as long as it is in use.
    pub(super) async fn shared_seal(&self) -> Result<Arc<ArcSwap<Seal>>, BoxError> {
        let key = self.offer(crate::random()).await?;
        let seal = Arc::new(ArcSwap::from_pointee(Seal::new(key)));
        tokio::spawn(self.clone().keep_offering(key, Arc::downgrade(&seal)));
        Ok(seal)
    }

    async fn keep_offering(self, mut key: [u8; 32], seal: Weak<ArcSwap<Seal>>) {
        loop {
            tokio::time::sleep(OFFER_EVERY).await;
            let Some(seal) = seal.upgrade() else { return };
            // The bus reports an outage.
            if let Some(common) = self.offer(key).await.ok().filter(|common| *common != key) {
                seal.store(Arc::new(Seal::new(common).accept(key)));
                key = common;
            }
        }
    }

    /// Stores `key` unless there is one, and gives the one that is stored.
    async fn offer(&self, key: [u8; 32]) -> Result<[u8; 32], BoxError> {
        let name = self.key("seal");
        let stored: Vec<u8> =
            self.query(script(OFFER, std::slice::from_ref(&name)).arg(&key[..])).await?;
        stored.try_into().map_err(|_| format!("{name} must hold 32 bytes").into())
    }
}
