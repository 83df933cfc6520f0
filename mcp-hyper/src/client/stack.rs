//! The built-in HTTP client: hyper's pool over our connector.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::connector::Connector;
use super::proxy::Proxies;
use super::service::{HttpBody, HttpError, HttpService, RequestBody};
use super::tls::Tls;

/// How often a quiet HTTP/2 connection with open streams is checked. All streams share it, so a
/// dead one would otherwise take each new call down with it.
const HTTP2_PING_INTERVAL: Duration = Duration::from_secs(30);

/// Settings of the built-in HTTP client.
///
/// By default it pools connections, speaks HTTP/2 where TLS negotiates it, trusts the platform's
/// roots, and obeys `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` for every host but
/// loopback.
#[derive(Debug)]
#[must_use]
pub struct HttpStack {
    proxies: Proxies,
    tls: Tls,
    http2_only: bool,
}

impl HttpStack {
    /// The default settings. The proxy variables are read now.
    pub fn new() -> Self {
        Self { proxies: Proxies::from_env(), tls: Tls::default(), http2_only: false }
    }

    /// Sends everything through this HTTP proxy, whatever the environment says.
    ///
    /// # Errors
    ///
    /// If `url` is not of the form `http://[USER:PASSWORD@]HOST[:PORT]`.
    pub fn proxy(mut self, url: &str) -> io::Result<Self> {
        self.proxies = Proxies::always(url).ok_or_else(|| {
            let form = "a proxy's URL has the form http://[USER:PASSWORD@]HOST[:PORT]";
            io::Error::new(io::ErrorKind::InvalidInput, form)
        })?;
        Ok(self)
    }

    /// Connects directly, whatever the environment says.
    pub fn no_proxy(mut self) -> Self {
        self.proxies = Proxies::Never;
        self
    }

    /// Trusts the certificates in this PEM text, as well as the platform's roots.
    ///
    /// # Errors
    ///
    /// If the text is malformed or holds no certificate.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl AsRef<[u8]>) -> io::Result<Self> {
        self.tls.trust(pem.as_ref())?;
        Ok(self)
    }

    /// Speaks HTTP/2 without negotiating it, also on plain `http`.
    pub fn http2_only(mut self) -> Self {
        self.http2_only = true;
        self
    }

    /// Makes the client, with a connection pool of its own.
    pub fn build(self) -> HttpService {
        let proxies = Arc::new(self.proxies);
        let pool = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_only(self.http2_only)
            .http2_keep_alive_interval(HTTP2_PING_INTERVAL)
            .build(Connector::new(proxies.clone(), self.tls));

        HttpService::from_fn(move |mut request| {
            if let Some(credentials) = proxies.request_credentials(request.uri()) {
                request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
            }
            let response = pool.request(request.map(RequestBody));
            Box::pin(async { Ok(response.await.map_err(HttpError::new)?.map(HttpBody::new)) })
        })
    }
}

impl Default for HttpStack {
    fn default() -> Self {
        Self::new()
    }
}
