//! The way to the user's browser and back.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::OnceLock;
use std::{fmt, io};

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use mcp_proto::auth::{Secret, SignIn};
use mcp_tokio::BoxError;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::BoxFuture;

/// Browsers open spare connections and leave them silent, so several are served at once.
const MAX_CONNECTIONS: usize = 32;

/// Takes the user to the authorization server, and hears what it sends back.
///
/// [`Loopback`] serves programs on the user's own machine. A web application implements this.
pub trait UserAgent: Send + Sync + 'static {
    /// Where the authorization server is to send the browser afterwards.
    fn redirect_uri(&self) -> String;

    /// Shows `page`, and gives the URL that the browser came back to, with its query. The future is
    /// dropped when nobody waits for it any longer.
    fn sign_in(&self, page: SignIn) -> impl Future<Output = Result<Secret, BoxError>> + Send;
}

/// Receives the redirect at `http://127.0.0.1:PORT/callback` (RFC 8252).
pub struct Loopback {
    listener: std::net::TcpListener,
    port: u16,
    open: Box<dyn Fn(&str) + Send + Sync>,
}

impl Loopback {
    /// Listens on `port`, or on any free one for 0. When the user must sign in, `open` is given the
    /// URL to print or to open in a browser; it must not block.
    pub fn bind(port: u16, open: impl Fn(&str) + Send + Sync + 'static) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        Ok(Self { port: listener.local_addr()?.port(), listener, open: Box::new(open) })
    }
}

impl UserAgent for Loopback {
    fn redirect_uri(&self) -> String {
        format!("http://127.0.0.1:{}/callback", self.port)
    }

    async fn sign_in(&self, page: SignIn) -> Result<Secret, BoxError> {
        let listener = TcpListener::from_std(self.listener.try_clone()?)?;
        (self.open)(page.url());
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(serve(accepted?.0, page.clone()));
                }
                Some(served) = connections.join_next() => {
                    if let Ok(Some(redirect)) = served {
                        return Ok(redirect);
                    }
                }
            }
        }
    }
}

impl fmt::Debug for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loopback").field("port", &self.port).finish_non_exhaustive()
    }
}

/// Answers one request, and gives its target if it is the awaited redirect.
async fn serve(stream: TcpStream, page: SignIn) -> Option<Secret> {
    let redirect = OnceLock::new();
    let answer = service_fn(|request: Request<_>| {
        let target = request.uri().to_string();
        let (status, text) = if page.is_answered_by(&target) {
            let _ = redirect.set(Secret::from(target));
            (StatusCode::OK, "You can close this page and go back to the application.\n")
        } else {
            (StatusCode::NOT_FOUND, "This is not the sign-in that the application waits for.\n")
        };
        let mut response = Response::new(String::from(text));
        *response.status_mut() = status;
        response.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static("text/plain")),
            (CACHE_CONTROL, HeaderValue::from_static("no-store")),
        ]);
        async { Ok::<_, Infallible>(response) }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).keep_alive(false);
    // The redirect counts even if the browser leaves before it has the page.
    let _ = server.serve_connection(TokioIo::new(stream), answer).await;
    redirect.into_inner()
}

/// [`UserAgent`] as a trait object.
pub(super) trait AnyUserAgent: Send + Sync {
    fn sign_in(&self, page: SignIn) -> BoxFuture<'_, Result<Secret, BoxError>>;
}

impl<U: UserAgent> AnyUserAgent for U {
    fn sign_in(&self, page: SignIn) -> BoxFuture<'_, Result<Secret, BoxError>> {
        Box::pin(UserAgent::sign_in(self, page))
    }
}
