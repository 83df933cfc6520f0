//! Keeps a panic in the application's code from taking a driver down. The panic hook reports it.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

/// Calls `code`, and gives `None` if it panics.
pub(crate) fn guarded<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code)).ok()
}

/// Runs `future`, and gives `None` if it panics.
pub(crate) async fn unless_panicked<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| guarded(|| future.as_mut().poll(cx)).map_or(Poll::Ready(None), |it| it.map(Some)))
        .await
}
