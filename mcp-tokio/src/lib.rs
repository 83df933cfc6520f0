//! Model Context Protocol clients and servers for tokio.

pub mod trace;
