//! Model Context Protocol clients and servers for tokio.
