//! Runs each program as a process.

mod http_client;
mod smol_server;
mod stdio;
