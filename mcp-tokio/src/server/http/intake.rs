//! Reads a request's body within the limits of size, memory and time.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use bytes::{Buf, BufMut, Bytes};
use http_body::Body;
use mcp_proto::server::{Config, Refusal};
use tokio::time::Instant;

use crate::server::budget::Budget;

/// How much room a body is given on the word of its `Content-Length` alone.
const TRUSTED_LENGTH: u64 = 128 << 10;

pub(super) async fn read<B: Body>(
    body: B,
    config: &Config,
    budget: &Arc<Budget>,
) -> Result<Bytes, Refusal> {
    let mut body = pin!(body);
    let (limits, length) = (&config.limits, body.size_hint().lower());
    limits.check_body(length.try_into().unwrap_or(usize::MAX), budget.bytes())?;

    let mut started = None;
    let Some(first) = next_piece(body.as_mut(), config, &mut started).await? else {
        return Ok(Bytes::new());
    };
    if body.is_end_stream() {
        return Ok(budget.track(first));
    }

    // Pieces are copied, since each would pin the whole buffer that it was read into.
    let mut whole = Vec::with_capacity(length.min(TRUSTED_LENGTH) as usize);
    let (mut charge, mut next) = (budget.charge(), Some(first));
    while let Some(piece) = next {
        limits.check_body(whole.len() + piece.len(), charge.others())?;
        whole.put(piece);
        charge.set(whole.capacity());
        next = next_piece(body.as_mut(), config, &mut started).await?;
    }
    whole.shrink_to_fit();
    Ok(budget.track(whole.into()))
}

/// `started` is when the body first made us wait. Most never do, and they cost no timer.
async fn next_piece<B: Body>(
    mut body: Pin<&mut B>,
    config: &Config,
    started: &mut Option<Instant>,
) -> Result<Option<Bytes>, Refusal> {
    let mut timer = None;
    poll_fn(|task| {
        loop {
            match body.as_mut().poll_frame(task) {
                Poll::Ready(None) => return Poll::Ready(Ok(None)),
                Poll::Ready(Some(Err(_))) => return Poll::Ready(Err(Refusal::BrokenBody)),
                Poll::Ready(Some(Ok(frame))) => {
                    if let Ok(mut data) = frame.into_data() {
                        return Poll::Ready(Ok(Some(data.copy_to_bytes(data.remaining()))));
                    }
                }
                Poll::Pending => {
                    let timer = timer.get_or_insert_with(|| {
                        let left = config
                            .timeouts
                            .body
                            .saturating_sub(started.get_or_insert_with(Instant::now).elapsed());
                        Box::pin(tokio::time::sleep(left.min(config.timeouts.body_idle)))
                    });
                    return timer.as_mut().poll(task).map(|()| Err(Refusal::TooSlow));
                }
            }
        }
    })
    .await
}
