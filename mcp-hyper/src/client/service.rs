//! The HTTP client behind one type, whoever made it.

use std::convert::Infallible;
use std::error::Error;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use mcp_tokio::BoxError;
use tower_service::Service;

use crate::BoxFuture;

type Pending = BoxFuture<Result<Response<HttpBody>, HttpError>>;

/// Something that sends HTTP requests: the built-in [`HttpStack`](super::HttpStack), or any tower
/// service.
///
/// Clones share their connections, so one value can serve many clients.
#[derive(Clone)]
pub struct HttpService(Arc<dyn Fn(Request<Bytes>) -> Pending + Send + Sync>);

impl HttpService {
    /// Sends requests through `service`, which is cloned for each.
    ///
    /// It must not follow redirects: the client does that, and keeps credentials to their origin.
    pub fn new<S, B>(service: S) -> Self
    where
        S: Service<Request<RequestBody>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        Self::from_fn(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx)).await.map_err(HttpError::unsent)?;
                let response = service.call(request.map(RequestBody)).await;
                Ok(response.map_err(HttpError::new)?.map(HttpBody::new))
            })
        })
    }

    pub(super) fn from_fn(
        send: impl Fn(Request<Bytes>) -> Pending + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(send))
    }

    /// Sends one request. Dropping the future, or the response's body, aborts the exchange.
    pub(crate) fn send(&self, request: Request<Bytes>) -> Pending {
        (self.0)(request)
    }
}

impl Default for HttpService {
    fn default() -> Self {
        super::HttpStack::new().build()
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}

/// The body of a request. It is all there, and converts to [`Bytes`].
#[derive(Clone, Default)]
pub struct RequestBody(pub(super) Bytes);

impl From<RequestBody> for Bytes {
    fn from(body: RequestBody) -> Self {
        body.0
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready((!self.0.is_empty()).then(|| Ok(Frame::data(std::mem::take(&mut self.0)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}

impl fmt::Debug for RequestBody {
    // A request for a token has secrets in its body.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("len", &self.0.len()).finish()
    }
}

/// The body of a response.
pub(crate) struct HttpBody(UnsyncBoxBody<Bytes, BoxError>);

impl HttpBody {
    pub(super) fn new<B>(body: B) -> Self
    where
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        Self(body.map_err(Into::into).boxed_unsync())
    }
}

impl Body for HttpBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        Pin::new(&mut self.0).poll_frame(cx).map_err(HttpError::new)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// An exchange failed below HTTP. It displays with all its causes, since hyper's outermost error
/// says little.
#[derive(Debug)]
pub(crate) struct HttpError {
    cause: BoxError,
    /// False only if the request certainly never left.
    pub(crate) maybe_sent: bool,
}

impl HttpError {
    pub(super) fn new(cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        let unsent = cause
            .downcast_ref::<hyper_util::client::legacy::Error>()
            .is_some_and(|error| error.is_connect());
        Self { cause, maybe_sent: !unsent }
    }

    pub(super) fn unsent(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), maybe_sent: false }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        std::iter::successors(self.cause.source(), |&cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl Error for HttpError {}
