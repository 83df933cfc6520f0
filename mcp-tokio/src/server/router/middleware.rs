use std::sync::Arc;

use mcp_proto::server::Reply;

use super::Router;
use crate::server::{BoxFuture, Context};

pub(super) type Middleware = Arc<dyn Fn(Context, Next) -> BoxFuture<Reply> + Send + Sync>;

/// The rest of a request's way: further middleware, and then its handler.
#[derive(Clone, Debug)]
pub struct Next {
    pub(super) router: Router,
    pub(super) passed: usize,
}

impl Next {
    /// Passes the request on.
    pub fn run(self, cx: Context) -> impl Future<Output = Reply> + Send + 'static {
        self.boxed(cx)
    }

    pub(super) fn boxed(self, cx: Context) -> BoxFuture<Reply> {
        match self.router.0.middleware.get(self.passed).cloned() {
            Some(middleware) => middleware(cx, Self { passed: self.passed + 1, ..self }),
            None => self.router.0.dispatch(cx),
        }
    }
}
