//! Where a transport gets its `Authorization` header.

use std::error::Error;
use std::pin::Pin;

use http::{HeaderValue, StatusCode};

/// What an [`Authorizer`] answers with. Dropping it cancels the wait.
pub type Authorizing<'a> =
    Pin<Box<dyn Future<Output = Result<Credentials, Box<dyn Error + Send + Sync>>> + Send + 'a>>;

/// A source of credentials that change over time.
///
/// The client machine, and so its trace, sees only the numbers in [`Credentials`]. An
/// [`AuthorizationError`](mcp_proto::client::AuthorizationError) reaches the caller as it is, and
/// any other error as text.
pub trait Authorizer: Send + Sync + 'static {
    /// The credentials for a request that is about to be sent.
    fn credentials(&self) -> Authorizing<'_>;

    /// Better credentials, after the server refused a request. The request waits, and is then
    /// sent again; an error fails it.
    ///
    /// Several requests may be refused for the same generation at once.
    fn challenged(&self, challenge: Challenge) -> Authorizing<'_>;
}

/// One version of the credentials.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Credentials {
    /// Grows whenever the header changes.
    pub generation: u64,
    /// Changes whenever the user may have, which empties the private part of the response cache.
    pub user: u64,
    /// The value of `Authorization`, if there is one yet.
    pub header: Option<HeaderValue>,
}

impl Credentials {
    /// Marks `header` as sensitive, which keeps it out of `Debug` output.
    pub fn new(generation: u64, user: u64, mut header: Option<HeaderValue>) -> Self {
        if let Some(header) = &mut header {
            header.set_sensitive(true);
        }
        Self { generation, user, header }
    }
}

/// A server's refusal of a request's credentials.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Challenge {
    /// 401 or 403.
    pub status: StatusCode,
    /// Every `WWW-Authenticate` value of the response.
    pub www_authenticate: Vec<String>,
    /// The generation that the request carried.
    pub generation: u64,
    /// How many times the same request was refused before.
    pub attempt: u32,
}
