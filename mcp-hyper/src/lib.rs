//! Streamable HTTP for Model Context Protocol clients and servers.

#[cfg(feature = "auth")]
pub mod auth;
pub mod client;

pub use client::Http;
