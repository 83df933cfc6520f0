//! Model Context Protocol clients and servers for tokio.

pub mod client;
mod panics;
#[cfg(feature = "redis")]
pub mod redis;
pub mod server;
pub mod trace;

pub use client::Client;
pub use mcp_proto::{model, wire};
pub use server::Server;

/// Bytes that nobody can guess.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}
