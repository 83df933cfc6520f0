use std::task::{Context, Poll};

use http::Request;
use mcp_tokio::server::Principal;
use tower_service::Service;

/// Middleware that takes `Authorization: Bearer NAME` as proof of being `NAME`. For tests only.
#[derive(Clone, Debug)]
pub struct BearerAsPrincipal<S>(pub S);

impl<S: Service<Request<B>>, B> Service<Request<B>> for BearerAsPrincipal<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, task: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(task)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        let header = request.headers().get(http::header::AUTHORIZATION);
        if let Some(name) = header.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer ")) {
            let principal = Principal::new(name);
            request.extensions_mut().insert(principal);
        }
        self.0.call(request)
    }
}
