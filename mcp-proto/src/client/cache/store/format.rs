//! The format of the store's values, and the wall clock that their times are on.

use core::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::address::Address;
use crate::Instant;
use crate::client::cache::entry::{Entry, Hints};
use crate::wire::{Json, Object, ObjectWriter};

/// The version of the keys and values. It is in both, so that releases never read each other's.
pub(super) const VERSION: u64 = 1;

/// One reading of the wall clock, which places other instants on it.
#[derive(Clone, Copy, Debug)]
pub(super) struct WallClock {
    pub(super) at: Instant,
    pub(super) unix_ms: u64,
}

impl WallClock {
    fn unix_ms(self, time: Instant) -> u64 {
        let millis = |span: Duration| u64::try_from(span.as_millis()).unwrap_or(u64::MAX);
        let later = millis(time - self.at);
        let earlier = millis(self.at - time);
        self.unix_ms.saturating_add(later).saturating_sub(earlier)
    }
}

/// `fetched` is when the request for the result was sent.
pub(super) fn encode(
    clock: WallClock,
    address: &Address,
    entry: &Entry,
    fetched: Instant,
) -> Bytes {
    let number = |number: u64| Json::from(Value::from(number));
    let value = ObjectWriter::new()
        .json("version", &number(VERSION))
        .string("key", &address.name)
        .json("fetchedAt", &number(clock.unix_ms(fetched)))
        .json("expiresAt", &number(clock.unix_ms(entry.hints.expires)))
        .json("result", entry.result.as_json());
    Json::from(value.finish()).into_bytes()
}

/// Gives the entry if it is sound, fresh by `clock`, and was fetched after `mark`.
pub(super) fn decode(
    clock: WallClock,
    address: &Address,
    value: Bytes,
    mark: Option<Instant>,
) -> Option<Entry> {
    let value = Object::parse(value).ok()?;
    let number = |name| value.field::<u64>(name).ok()?;
    if number("version")? != VERSION || *value.text("key")? != *address.name {
        return None;
    }
    let fetched = number("fetchedAt")?;
    if mark.is_some_and(|mark| fetched <= clock.unix_ms(mark)) {
        return None;
    }
    let ttl = Duration::from_millis(number("expiresAt")?.saturating_sub(clock.unix_ms));
    let hints = Hints::new(clock.at, ttl, address.scope);
    let result = value.object("result")?;
    hints.is_fresh(clock.at).then(|| Entry { result: result.detach(), hints })
}
