//! Recording machines to trace files, and the wrappers in which drivers hold machines and time.

mod clock;
#[cfg(not(feature = "trace"))]
mod disabled;
mod recorded;
#[cfg(feature = "trace")]
mod recorder;
#[cfg(feature = "trace")]
mod sink;
#[cfg(all(test, feature = "trace"))]
mod tests;

pub use clock::Clock;
#[cfg(not(feature = "trace"))]
pub use disabled::Recorder;
#[cfg(not(feature = "trace"))]
use disabled::Tape;
#[cfg(feature = "trace")]
pub use mcp_proto::trace::{Difference, Error, Script, Summary, replay};
pub use recorded::Recorded;
#[cfg(feature = "trace")]
pub use recorder::Recorder;
#[cfg(feature = "trace")]
use recorder::Tape;

/// Writes out what has been recorded so far, if anything is.
pub(crate) async fn flush(recorder: Option<&Recorder>) {
    if let Some(recorder) = recorder
        && let Err(error) = recorder.flush().await
    {
        tracing::warn!(%error, "the trace is incomplete");
    }
}
