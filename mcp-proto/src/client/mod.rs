//! The client's side of the protocol, as one state machine for each server.
//!
//! A driver feeds [`Event`]s to a [`Client`] and carries out its [`Action`]s:
//!
//! ```
//! use mcp_proto::client::{Action, CallId, Client, Config, Event, Request, TransportKind};
//! use mcp_proto::{Instant, wire::Object};
//!
//! let mut client = Client::new(Config::new(TransportKind::Child, "host", "1.0"));
//! client.handle(Instant::ZERO, Event::connect());
//! client.handle(Instant::ZERO, Event::call(CallId(1), Request::new("tools/list", Object::new())));
//!
//! while let Some(action) = client.poll_action() {
//!     match action {
//!         Action::Open { pipe } => { /* start the child, and report `Event::read` */ }
//!         Action::Write { pipe, bytes } => { /* write, and report `Event::written` */ }
//!         Action::Stop { pipe, how } => { /* close its input, or send a signal */ }
//!         Action::Settled { call, outcome } => { /* wake the caller */ }
//!         _ => {}
//!     }
//! }
//! // If nothing else happens by then, report `Event::tick()`.
//! assert!(client.poll_timeout().is_some());
//! ```

// What a driver sees.
mod action;
mod config;
mod error;
mod event;
mod ids;
mod machine;
mod request;

// The life of a call. All that the client sends is one: also a handshake, a reply, a cancellation.
mod call;
mod clock;
mod encode;
mod lifecycle;
mod receive;

// What a call may turn into.
mod backlog;
mod cache;
mod fetch;
mod input;
mod listen;
mod task;
mod tools;
mod walk;

// The connection, and its two bindings.
mod connection;
mod endpoint;
mod exchange;
mod handshake;
mod http;
mod pipe;
mod reconnect;
mod session;
mod standalone;

#[cfg(test)]
mod tests;

pub use action::{Action, Notice, Peer, Stop, Update};
pub use cache::{
    CacheConfig, CacheMode, StoreAnswer, StoreConfig, StoreId, StoreOperation, StoreOutcome,
    StoreRequest,
};
pub use config::{Config, Era, Limits, Timeouts, TransportKind};
pub use error::{AuthorizationError, AuthorizationErrorKind, Error, ErrorKind, Fault};
pub use event::Event;
pub(crate) use event::EventKind;
pub use ids::{CallId, ExchangeId, InputId, PipeId};
pub use machine::{Client, Stats};
pub use reconnect::Backoff;
pub use request::{ProgressMode, Reply, Request, Until};
