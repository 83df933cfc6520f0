use std::fmt;
use std::sync::Arc;

use mcp_proto::auth::{Config, Flow, Registered, Scopes};

use super::driver::{self, Tools};
use super::loopback::AnyUserAgent;
use super::store::AnyStore;
use super::{CredentialStore, MemoryStore, SigningKey, UserAgent};
use crate::Http;

/// How a client gets its tokens.
///
/// ```no_run
/// use mcp_hyper::Http;
/// use mcp_hyper::auth::{FileStore, Loopback, OAuth};
///
/// let browser = Loopback::bind(0, |url| eprintln!("Sign in at {url}"))?;
/// let oauth = OAuth::for_user("My host", browser).store(FileStore::new("credentials"));
/// let transport = Http::new("https://mcp.example.com/mcp").oauth(oauth);
/// # std::io::Result::Ok(())
/// ```
#[must_use]
pub struct OAuth {
    config: Config,
    store: Arc<dyn AnyStore>,
    user_agent: Option<Arc<dyn AnyUserAgent>>,
    key: Option<Arc<SigningKey>>,
}

impl OAuth {
    /// Acts for a user, who signs in through `user_agent` when the server asks for it. The consent
    /// page shows `client_name`.
    pub fn for_user(client_name: impl Into<String>, user_agent: impl UserAgent) -> Self {
        let config = Config::for_user(client_name, user_agent.redirect_uri());
        Self { user_agent: Some(Arc::new(user_agent)), ..Self::new(config) }
    }

    /// Acts for itself, with the client credentials grant. The client needs a secret or a
    /// [signing key](Self::signing_key).
    pub fn for_machine(client: Registered) -> Self {
        Self::new(Config::for_machine(client))
    }

    fn new(config: Config) -> Self {
        Self { config, store: Arc::new(MemoryStore::new()), user_agent: None, key: None }
    }

    /// Keeps credentials here. By default they last as long as the client.
    pub fn store(self, store: impl CredentialStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Uses a client that the authorization server already knows.
    pub fn registered(self, client: Registered) -> Self {
        self.configure(|config| config.registered = Some(client))
    }

    /// Uses this https address as the client id, where client ID metadata documents are supported.
    pub fn metadata_document(self, url: impl Into<String>) -> Self {
        self.configure(|config| config.metadata_document = Some(url.into()))
    }

    /// Proves the registered client's id with a JWT that this key signs.
    pub fn signing_key(self, key: SigningKey) -> Self {
        Self { key: Some(Arc::new(key)), ..self }
    }

    /// Asks for these scopes, besides those that the server's challenge names.
    pub fn scopes(self, scopes: impl Into<Scopes>) -> Self {
        self.configure(|config| config.scopes = scopes.into())
    }

    /// Changes the limits or the address policy.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("config", &self.config).finish_non_exhaustive()
    }
}

impl Http {
    /// Gets tokens with OAuth when the server asks for them, and keeps them fresh. A call that is
    /// refused waits, and is then sent again.
    pub fn oauth(self, oauth: OAuth) -> Self {
        self.authorizer(move |endpoint, http| {
            let OAuth { mut config, store, user_agent, key } = oauth;
            if key.is_some() {
                let client = config.registered.ok_or("a signing key needs a registered client")?;
                config.registered = Some(client.private_key());
            }
            let flow = Flow::new(&endpoint.to_string(), config)?;
            let store_key = flow.store_key().into();
            Ok(driver::spawn(flow, Tools { http: http.clone(), store, store_key, user_agent, key }))
        })
    }
}
