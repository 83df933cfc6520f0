//! Streamable HTTP for Model Context Protocol clients and servers.

#[cfg(feature = "auth")]
pub mod auth;
pub mod client;
pub mod server;

pub use client::Http;
pub use server::{McpService, serve};
