//! Model Context Protocol clients and servers for tokio.

pub mod client;
pub mod trace;

pub use client::Client;
pub use mcp_proto::{model, wire};
