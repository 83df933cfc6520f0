//! Streamable HTTP for Model Context Protocol clients and servers.

pub mod client;

pub use client::Http;
