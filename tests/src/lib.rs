//! What the tests, fixture programs and examples share.

pub mod browser;

#[cfg(doctest)]
#[doc = include_str!("../../docs/clients.md")]
mod clients_page {}
