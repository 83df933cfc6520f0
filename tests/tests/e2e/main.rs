//! End-to-end tests, in one program so that they link once.

mod auth;
mod client;
mod examples;
mod replicas;
mod router;
mod server;
mod spec_examples;
mod traces;
