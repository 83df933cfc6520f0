//! What to do next.

use alloc::boxed::Box;
use alloc::string::String;

use super::waiters::Need;
use super::{Action, Authorization, Flow, OpId, Step, Stored};
use crate::auth::address::Link;
use crate::auth::config::{Grant, Proof};
use crate::auth::discovery::{Authority, Discovery, SERVER};
use crate::auth::error::excerpt;
use crate::auth::record::Record;
use crate::auth::registration::{Authentication, Client, Registration};
use crate::auth::token::{Basis, TokenRequest, Tokens};
use crate::auth::{Error, Request, Scopes, Secret, SignIn};

impl Flow {
    /// Starts the next operation, or ends the round.
    pub(super) fn plan(&mut self) -> Result<(), Error> {
        let saving = self.unsaved.is_some() && self.round.authority.is_some();
        if self.waiters.is_empty() && !self.refresh_early && !saving {
            self.end_round();
            return Ok(());
        }
        if !self.round.read {
            let op = self.next_op();
            self.begin(op, Step::Load, Action::Load(op));
            return Ok(());
        }
        if let Some((change, _)) = &self.unsaved {
            if let Some(record) = change.apply(self.record()) {
                self.swap(record);
                return Ok(());
            }
            self.unsaved = None;
        }
        let need = self.answer_waiters();
        let Some(need) = need.filter(|_| !self.round.issued) else {
            // Whoever is left came too late for this round, and starts the next.
            self.end_round();
            return self.plan();
        };
        let Some(authority) = self.round.authority.clone() else { return self.discover() };
        let refreshable = self.refreshable(&authority).filter(|_| need < Need::Grant);
        match (self.config.grant.clone(), refreshable) {
            (Grant::AuthorizationCode { client_name, redirect_uri }, None) => {
                // Other processes must not wait for this one's user.
                self.unlock();
                self.sign_in(&authority, &client_name, &redirect_uri)
            }
            _ if self.round.lock.is_none() => {
                let op = self.next_op();
                self.begin(op, Step::Lock, Action::Lock(op));
                Ok(())
            }
            (Grant::AuthorizationCode { .. }, Some(request)) => {
                self.request_token(&authority, request)
            }
            (Grant::ClientCredentials, _) => {
                let request = self.client_credentials(&authority)?;
                self.request_token(&authority, request)
            }
        }
    }

    fn swap(&mut self, record: Record) {
        let (op, text) = (self.next_op(), record.encode());
        let expected = self.stored.as_ref().and_then(|stored| stored.text.clone());
        let written = Stored { text: Some(text.clone()), record: Some(record) };
        self.begin(op, Step::Swap(Box::new(written)), Action::Swap { op, expected, record: text });
    }

    /// Every round discovers afresh, which is how a change of authorization server is noticed.
    fn discover(&mut self) -> Result<(), Error> {
        let hint = match self.refusals().next() {
            Some(_) => self.refusals().find_map(|it| it.challenge.resource_metadata.as_deref()),
            None => self.record().and_then(|record| record.resource_metadata.as_deref()),
        };
        let discovery = Discovery::new(&self.endpoint, hint, self.known_issuer())?;
        self.continue_discovery(Box::new(discovery))
    }

    pub(super) fn continue_discovery(&mut self, discovery: Box<Discovery>) -> Result<(), Error> {
        let request = Request::get(discovery.link().clone());
        self.fetch(request, Step::Discover(discovery))
    }

    fn known_issuer(&self) -> Option<&str> {
        let configured = self.config.registered.as_ref().and_then(|it| it.issuer.as_deref());
        configured.or(self.record().map(|record| record.issuer.as_str()))
    }

    /// Checks what discovery found, before anything is sent there or the user is troubled.
    pub(super) fn accept(&self, authority: &Authority) -> Result<(), Error> {
        let found = &authority.resource.issuer;
        if self.config.registered.is_some()
            && let Some(expected) = self.known_issuer().filter(|known| known != found)
        {
            return Err(Error::IssuerChanged { expected: expected.into(), found: excerpt(found) });
        }
        self.config.address_policy.check(self.server(), &authority.token_endpoint)
    }

    /// The stored tokens, if they were issued by this authorization server for this resource.
    fn tokens_from(&self, authority: &Authority) -> Option<&Tokens> {
        let record = self.record()?;
        let resource = &authority.resource;
        let bound = record.issuer == resource.issuer && record.resource == resource.id;
        record.tokens.as_ref().filter(|_| bound)
    }

    /// Whether, as far as is known yet, a token can be had without the user.
    pub(super) fn can_refresh(&self) -> bool {
        self.config.is_machine()
            || match &self.round.authority {
                Some(authority) => self.refreshable(authority).is_some(),
                None => self.tokens().is_some_and(|tokens| tokens.refresh_token.is_some()),
            }
    }

    fn refreshable(&self, authority: &Authority) -> Option<TokenRequest> {
        let tokens = self.tokens_from(authority)?;
        if tokens.refresh_token.is_none() || self.round.refresh_refused {
            return None;
        }
        // A refresh token belongs to the client that it was issued to.
        let registration = self.record()?.registration.clone();
        let client = (self.registered_client(authority))
            .or_else(|| registration.as_ref().map(|it| it.client.clone()))
            .unwrap_or_else(|| public_client(&tokens.client_id));
        Some(TokenRequest {
            basis: Basis::Refresh(tokens.clone()),
            client,
            registration,
            scopes: tokens.scopes.clone(),
            sign_in: tokens.sign_in.clone(),
            assertion: None,
        })
    }

    fn client_credentials(&mut self, authority: &Authority) -> Result<TokenRequest, Error> {
        let client = self.registered_client(authority).ok_or_else(|| no_registration(authority))?;
        let scopes = self.scopes_to_ask(authority);
        // The same scopes for the same client show the same data, so caches stay valid.
        let same = self.tokens_from(authority).filter(|tokens| tokens.scopes.covers(&scopes));
        let sign_in = same.map(|tokens| tokens.sign_in.clone()).unwrap_or_else(|| self.random());
        let basis = Basis::ClientCredentials;
        Ok(TokenRequest { basis, client, registration: None, scopes, sign_in, assertion: None })
    }

    fn registered_client(&self, authority: &Authority) -> Option<Client> {
        let registered = self.config.registered.as_ref()?;
        let authentication = match &registered.proof {
            Proof::None => Authentication::None,
            Proof::Secret(secret) => Authentication::with_secret(secret.clone(), authority),
            Proof::PrivateKey => Authentication::PrivateKeyJwt,
        };
        Some(Client { id: registered.id.clone(), authentication })
    }

    fn scopes_to_ask(&self, authority: &Authority) -> Scopes {
        let mut scopes = self.config.scopes.clone();
        self.refusals().for_each(|refusal| scopes.add(&refusal.challenge.scope));
        let held = self.tokens_from(authority);
        if let Some(tokens) = held {
            scopes.add(&tokens.scopes);
        }
        if self.record().is_some_and(|record| record.issuer == authority.resource.issuer) {
            scopes.add(&self.asked);
        }
        if scopes.is_empty() {
            scopes.add(&authority.resource.scopes);
        }
        scopes
    }

    fn sign_in(
        &mut self,
        authority: &Authority,
        client_name: &str,
        redirect_uri: &str,
    ) -> Result<(), Error> {
        let Some(endpoint) = &authority.authorization_endpoint else {
            return Err(Error::field(SERVER, "authorization_endpoint", "is missing"));
        };
        self.config.address_policy.check(self.server(), endpoint)?;
        if !authority.supports_pkce {
            return Err(Error::field(SERVER, "code_challenge_methods_supported", "lacks S256"));
        }
        let Some((client, registration)) = self.client_for(authority, redirect_uri) else {
            let link = authority.registration_endpoint.as_ref();
            let link = link.ok_or_else(|| no_registration(authority))?;
            let request = Registration::request(link, authority, client_name, redirect_uri);
            return self.fetch(request, Step::Register(link.clone()));
        };
        let mut scopes = self.scopes_to_ask(authority);
        // Alone, it would take the place of the server's default scopes.
        if authority.supports_offline_access && !scopes.is_empty() {
            scopes.add(&"offline_access".into());
        }
        let (state, verifier) = (self.random().into(), Secret::from(self.random()));
        let page =
            SignIn::new(endpoint, authority, (&client.id, redirect_uri), &scopes, state, &verifier);
        let op = self.next_op();
        let action = Action::SignIn { op, page: page.clone() };
        let authorization = Authorization { page, verifier, client, registration, scopes };
        self.visit(endpoint, op, Step::SignIn(Box::new(authorization)), action)
    }

    /// The specification's order: pre-registered, a metadata document, dynamically registered.
    fn client_for(
        &self,
        authority: &Authority,
        redirect_uri: &str,
    ) -> Option<(Client, Option<Registration>)> {
        let document = self.config.metadata_document.as_deref();
        let document = document.filter(|_| authority.supports_metadata_documents);
        if let Some(client) = self.registered_client(authority).or(document.map(public_client)) {
            return Some((client, None));
        }
        let stored = self.record().and_then(|record| record.registration.as_ref());
        let stored = stored.filter(|it| Some(&it.client.id) != self.doubted_client.as_ref());
        let registration = (self.registration.iter().chain(stored))
            .find(|it| it.serves(&authority.resource.issuer, redirect_uri, self.unix_time()))?;
        Some((registration.client.clone(), Some(registration.clone())))
    }

    pub(super) fn request_token(
        &mut self,
        authority: &Authority,
        request: TokenRequest,
    ) -> Result<(), Error> {
        let signs = request.client.authentication == Authentication::PrivateKeyJwt;
        if signs && request.assertion.is_none() {
            let (op, id) = (self.next_op(), self.random());
            let claims = request.claims(authority, self.unix_time(), &id);
            self.begin(op, Step::Sign(Box::new(request)), Action::Sign { op, claims });
            return Ok(());
        }
        self.fetch(request.encode(authority), Step::Token(Box::new(request)))
    }

    fn fetch(&mut self, request: Request, step: Step) -> Result<(), Error> {
        let (op, link, limit) =
            (self.next_op(), request.link.clone(), self.config.max_response_bytes);
        self.visit(&link, op, step, Action::Fetch { op, request, limit })
    }

    /// The only way to an address that a peer chose.
    fn visit(&mut self, link: &Link, op: OpId, step: Step, action: Action) -> Result<(), Error> {
        let policy = self.config.address_policy;
        policy.check(self.server(), link)?;
        let host = String::from(link.url.host_str().unwrap_or(""));
        if policy.needs_lookup(self.server(), &link.url) && !self.round.cleared.contains(&host) {
            let (lookup, server) = (self.next_op(), self.server().host_str().unwrap_or("").into());
            let step = Step::Resolve { link: link.clone(), then: Box::new((step, op, action)) };
            self.begin(lookup, step, Action::Resolve { op: lookup, host, server });
        } else {
            self.begin(op, step, action);
        }
        Ok(())
    }
}

fn public_client(id: &str) -> Client {
    Client { id: id.into(), authentication: Authentication::None }
}

fn no_registration(authority: &Authority) -> Error {
    Error::NoRegistration { issuer: excerpt(&authority.resource.issuer) }
}
