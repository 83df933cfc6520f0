//! The client's side of Streamable HTTP.

mod authorizer;
mod connector;
mod endpoint;
mod link;
mod proxy;
mod service;
mod stack;
mod tls;
mod transport;

pub use authorizer::{Authorizer, Challenge, Credentials};
pub use link::HttpLink;
pub use service::{HttpService, RequestBody};
pub use stack::HttpStack;
pub use transport::Http;
