use std::collections::HashMap;
use std::io::ErrorKind::{ConnectionAborted, ConnectionReset};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use mcp_tokio::{BoxError, Server};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tower_layer::Layer;
use tower_service::Service;

use super::McpService;
use crate::BoxFuture;

/// Time for the answers that the core gives at the end of the grace period to get out.
const LAST_WRITES: Duration = Duration::from_millis(250);
/// The pause after a failed accept, which mostly means that the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a client may leave written bytes untaken before the kernel drops it.
#[cfg(target_os = "linux")]
const STALL: Duration = Duration::from_secs(120);

/// Serves `server` at `/mcp`, by HTTP/1.1 and HTTP/2 without TLS, until it shuts down.
///
/// ```no_run
/// # async fn run(server: mcp_tokio::Server) -> std::io::Result<()> {
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
/// mcp_hyper::serve(listener, server).await
/// # }
/// ```
pub fn serve(listener: TcpListener, server: Server) -> Serve<McpService> {
    let service = McpService::new(server.clone()).at("/mcp");
    Serve { listener, server, service, signal: Box::pin(std::future::pending()) }
}

/// What [`serve`] returns. Await it to serve.
#[must_use = "nothing is served until this is awaited"]
pub struct Serve<S> {
    listener: TcpListener,
    server: Server,
    service: S,
    signal: BoxFuture<()>,
}

impl Serve<McpService> {
    /// Serves at `path` and not at `/mcp`.
    pub fn at(self, path: &str) -> Self {
        Self { service: self.service.at(path), ..self }
    }
}

impl<S> Serve<S> {
    /// Puts tower middleware in front of all that is there so far.
    pub fn layer<L: Layer<S>>(self, layer: L) -> Serve<L::Service> {
        let Self { listener, server, service, signal } = self;
        Serve { listener, server, service: layer.layer(service), signal }
    }

    /// Calls [`Server::shutdown`] when `signal` completes.
    pub fn shutdown_on(self, signal: impl Future + Send + 'static) -> Self {
        Self { signal: Box::pin(async { _ = signal.await }), ..self }
    }
}

impl<S, B> IntoFuture for Serve<S>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Output = io::Result<()>;
    type IntoFuture = BoxFuture<io::Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { listener, server, service, mut signal } = self;
        let timeouts = server.config().timeouts.clone();
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(timeouts.head);
        http.http2().timer(TokioTimer::new()).keep_alive_interval(timeouts.head);
        let http = Arc::new(http);

        Box::pin(async move {
            let mut connections = JoinSet::new();
            // One channel each, so that no two connections ever poll the same thing.
            let mut stops = HashMap::new();
            let mut stopping = pin!(server.stopping());
            loop {
                tokio::select! {
                    socket = accept(&listener) => {
                        let (stop, stopped) = oneshot::channel::<()>();
                        let connection = serve_connection(http.clone(), socket, service.clone(), timeouts.head, stopped);
                        stops.insert(connections.spawn(connection).id(), stop);
                    }
                    Some(ended) = connections.join_next_with_id() => {
                        stops.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                    }
                    () = &mut signal => break,
                    () = &mut stopping => break,
                }
            }

            drop((listener, stops));
            let closed = async { while connections.join_next().await.is_some() {} };
            let deadline = timeouts.grace.saturating_add(LAST_WRITES);
            _ = tokio::join!(server.shutdown(), tokio::time::timeout(deadline, closed));
            connections.shutdown().await;
            server.shutdown().await;
            Ok(())
        })
    }
}

async fn serve_connection<S, B>(
    http: Arc<auto::Builder<TokioExecutor>>,
    socket: TcpStream,
    service: S,
    head_timeout: Duration,
    stopped: oneshot::Receiver<()>,
) where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let (service, asked) = (TowerToHyperService::new(service), AtomicBool::new(false));
    let asked = &asked;
    let service = service_fn(move |request| {
        asked.store(true, Relaxed);
        hyper::service::Service::call(&service, request)
    });
    // hyper's own timeout starts only once it knows which HTTP the client speaks.
    let silent = async {
        tokio::time::sleep(head_timeout).await;
        if asked.load(Relaxed) {
            std::future::pending().await
        }
    };

    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), service));
    let outcome = tokio::select! {
        biased;
        outcome = &mut connection => outcome,
        () = silent => return,
        _ = stopped => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // This fails only if the client has left, which reading will show.
                _ = tune(&socket);
                return socket;
            }
            Err(error) if matches!(error.kind(), ConnectionAborted | ConnectionReset) => {}
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn tune(socket: &TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(socket).set_tcp_user_timeout(Some(STALL))?;
    socket.set_nodelay(true)
}

impl<S> fmt::Debug for Serve<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serve").field("listener", &self.listener).finish_non_exhaustive()
    }
}
