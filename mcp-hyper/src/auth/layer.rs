//! The server's tower layer.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body::{Body, Frame, SizeHint};
use mcp_proto::auth::{Claims, ProtectedResource, Screening, VerifyError};
use mcp_proto::server::Principal;
use mcp_proto::wire::HttpResponse;
use tower_layer::Layer;
use tower_service::Service;

use super::BoxFuture;

/// Decides whether a bearer token is good.
pub trait TokenVerifier: Send + Sync + 'static {
    /// What `token` says, if it is valid and was issued for `resource`. The client sees the reason
    /// for a refusal, so it must not quote the token.
    fn verify(
        &self,
        token: &str,
        resource: &str,
    ) -> impl Future<Output = Result<Claims, VerifyError>> + Send;
}

/// A layer that serves a protected resource's metadata, and lets other requests through only with
/// a good token.
///
/// A request that passes has the token's [`Claims`] and [`Principal`] in its extensions. Its
/// `Authorization` header is gone, so that the token cannot be passed on by accident.
///
/// ```
/// use mcp_hyper::auth::{JwtVerifier, ProtectedResource, RequireToken};
///
/// # async fn run(listener: tokio::net::TcpListener, server: mcp_tokio::Server)
/// # -> Result<(), Box<dyn std::error::Error>> {
/// let issuer = "https://auth.example.com";
/// let resource = ProtectedResource::new("https://mcp.example.com/mcp", issuer)?.require("read");
/// let verifier = JwtVerifier::new(issuer, "https://auth.example.com/jwks")?;
/// mcp_hyper::serve(listener, server).layer(RequireToken::new(resource, verifier)).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct RequireToken<V>(Arc<(ProtectedResource, V)>);

impl<V: TokenVerifier> RequireToken<V> {
    /// Protects `resource` with the tokens that `verifier` accepts.
    pub fn new(resource: ProtectedResource, verifier: V) -> Self {
        Self(Arc::new((resource, verifier)))
    }
}

impl<V> Clone for RequireToken<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S, V: TokenVerifier> Layer<S> for RequireToken<V> {
    type Service = Protected<S, V>;

    fn layer(&self, inner: S) -> Self::Service {
        Protected { inner, layer: self.clone() }
    }
}

/// A service behind [`RequireToken`].
#[derive(Debug)]
pub struct Protected<S, V> {
    inner: S,
    layer: RequireToken<V>,
}

impl<S: Clone, V> Clone for Protected<S, V> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), layer: self.layer.clone() }
    }
}

impl<S, V, In, Out> Service<Request<In>> for Protected<S, V>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    V: TokenVerifier,
    In: Send + 'static,
{
    type Response = Response<ProtectedBody<Out>>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        // The service that was found ready goes with the request, and its clone stays.
        let Self { mut inner, layer } = mem::replace(self, self.clone());
        Box::pin(async move {
            let (resource, verifier) = &*layer.0;
            let values = request.headers().get_all(AUTHORIZATION).iter().map(HeaderValue::as_bytes);
            let screening =
                resource.screen(request.method().as_str(), request.uri().path(), values);
            let admitted = match screening {
                Screening::Respond(reply) => Err(reply),
                Screening::Verify(token) => {
                    resource.admit(verifier.verify(token.expose(), resource.resource()).await)
                }
            };
            let claims = match admitted {
                Ok(claims) => claims,
                Err(reply) => return Ok(respond(reply)),
            };
            request.headers_mut().remove(AUTHORIZATION);
            request.extensions_mut().insert(Principal::new(claims.subject.as_str()));
            request.extensions_mut().insert(claims);
            Ok(inner.call(request).await?.map(|body| ProtectedBody(Content::Inner(body))))
        })
    }
}

fn respond<B>(response: HttpResponse) -> Response<ProtectedBody<B>> {
    Response::from(response)
        .map(|body| ProtectedBody(Content::Own(Some(body).filter(|it| !it.is_empty()))))
}

/// The body of a [`Protected`] service's response.
#[derive(Debug)]
pub struct ProtectedBody<B>(Content<B>);

#[derive(Debug)]
enum Content<B> {
    Inner(B),
    Own(Option<Bytes>),
}

impl<B: Body<Data = Bytes> + Unpin> Body for ProtectedBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match &mut self.0 {
            Content::Inner(body) => Pin::new(body).poll_frame(cx),
            Content::Own(bytes) => Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Content::Inner(body) => body.is_end_stream(),
            Content::Own(bytes) => bytes.is_none(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Inner(body) => body.size_hint(),
            Content::Own(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64)
            }
        }
    }
}
