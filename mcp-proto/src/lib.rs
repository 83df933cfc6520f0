//! The Model Context Protocol as pure state machines.

#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

#[cfg(feature = "auth")]
pub mod auth;
pub mod client;
mod machine;
pub mod model;
pub mod server;
#[cfg(feature = "sim")]
pub mod sim;
mod time;
#[cfg(feature = "trace")]
pub mod trace;
pub mod wire;

pub use machine::Machine;
pub use time::Instant;
