//! Orderings of the machines' events: all of them for small scenarios, and long random ones for
//! the whole system. See docs/testing.md.

mod explore;
mod peer;
mod random;
mod replicas;
mod scenarios;
mod system;
