//! The Model Context Protocol as pure state machines.

#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod time;
pub mod wire;

pub use time::Instant;
