//! Tool calls that outlive their request.

mod store;

pub use mcp_proto::server::StoredTask;

pub use self::store::TaskStore;
