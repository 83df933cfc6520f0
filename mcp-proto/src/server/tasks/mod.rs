//! The server's side of the tasks extension.

mod store;

pub use store::StoredTask;
