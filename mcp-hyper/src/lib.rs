//! Streamable HTTP for Model Context Protocol clients and servers.
