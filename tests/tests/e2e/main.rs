//! End-to-end tests, in one program so that they link once.

mod client;
mod spec_examples;
