//! Opens a connection for the pool: TCP, then a proxy's tunnel, then TLS, each where needed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use mcp_tokio::BoxError;
use tower_service::Service;

use super::proxy::{Proxies, is_tunnelled};
use super::tls::{Alpn, Tls};
use crate::BoxFuture;

/// An idle stream has no timeout, so only TCP can find that its peer has vanished.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Connector {
    direct: Direct,
    proxies: Arc<Proxies>,
}

impl Connector {
    pub(super) fn new(proxies: Arc<Proxies>, tls: Tls) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        // Nagle's algorithm and delayed acknowledgements would stall a reused connection by 40 ms.
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        Self { direct: Direct { tcp, tls: Arc::new(tls), alpn: Alpn::Any }, proxies }
    }

    async fn connect(self, target: Uri) -> Result<Socket, BoxError> {
        let Some(proxy) = self.proxies.route(&target) else {
            return self.direct.connect(target).await;
        };
        let tls = self.direct.tls.clone();
        let to_proxy = Direct { alpn: Alpn::Http1, ..self.direct };
        if !is_tunnelled(&target) {
            let socket = to_proxy.connect(proxy.uri().clone()).await?;
            return Ok(Socket { forwards: true, ..socket });
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        tls.connect(tunnel, target, Alpn::Any).await
    }
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        Box::pin(self.clone().connect(target))
    }
}

/// Connects to the very host that it is given, be that an origin or a proxy.
#[derive(Clone)]
struct Direct {
    tcp: HttpConnector,
    tls: Arc<Tls>,
    alpn: Alpn,
}

impl Direct {
    async fn connect(mut self, host: Uri) -> Result<Socket, BoxError> {
        if host.scheme() == Some(&Scheme::HTTPS) {
            self.tls.connect(self.tcp, host, self.alpn).await
        } else if host.scheme() == Some(&Scheme::HTTP) {
            Ok(Socket::new(self.tcp.call(host).await?))
        } else {
            let scheme = host.scheme_str().unwrap_or_default();
            Err(format!("the scheme `{scheme}` is not supported; use http or https").into())
        }
    }
}

impl Service<Uri> for Direct {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, host: Uri) -> Self::Future {
        Box::pin(self.clone().connect(host))
    }
}

pub(super) trait Io: Read + Write + Connection + Send + Unpin + 'static {}

impl<T: Read + Write + Connection + Send + Unpin + 'static> Io for T {}

pub(super) struct Socket {
    io: Box<dyn Io>,
    /// The peer is a proxy that forwards requests, so they must name their whole URL.
    forwards: bool,
}

impl Socket {
    pub(super) fn new(io: impl Io) -> Self {
        Self { io: Box::new(io), forwards: false }
    }

    fn io(self: Pin<&mut Self>) -> Pin<&mut dyn Io> {
        Pin::new(&mut *self.get_mut().io)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.forwards)
    }
}

impl Read for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.io().poll_read(cx, buf)
    }
}

impl Write for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.io().poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn small_writes_are_not_held_back() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let mut connector = Connector::new(Arc::new(Proxies::Never), Tls::default());
        let socket = connector.direct.tcp.call(url.parse().unwrap()).await.unwrap();
        assert!(socket.inner().nodelay().unwrap());
    }
}
