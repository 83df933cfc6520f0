//! The client's side of the protocol.

mod cache;

pub use cache::{
    CacheConfig, CacheMode, StoreAnswer, StoreConfig, StoreId, StoreOperation, StoreOutcome,
    StoreRequest,
};
