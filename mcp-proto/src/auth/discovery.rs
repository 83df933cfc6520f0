//! From an MCP endpoint to its authorization server (RFC 9728, RFC 8414, OpenID Connect Discovery).

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use url::{Position, Url};

use super::address::Link;
use super::document::Document;
use super::error::excerpt;
use super::{Error, Response, Scopes};

const RESOURCE: &str = "the protected resource's metadata";
pub(super) const SERVER: &str = "the authorization server's metadata";
pub(super) const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource";
const MAX_REDIRECTS: u8 = 3;

/// What discovery learns about the MCP server.
#[derive(Clone, Debug)]
pub(super) struct Resource {
    /// The resource indicator, exactly as the server spells it.
    pub(super) id: String,
    pub(super) issuer: String,
    pub(super) scopes: Scopes,
    /// The address that the server's challenge gave for its metadata.
    pub(super) metadata: Option<String>,
}

/// What discovery learns in all.
#[derive(Clone, Debug)]
pub(super) struct Authority {
    pub(super) resource: Resource,
    pub(super) authorization_endpoint: Option<Link>,
    pub(super) token_endpoint: Link,
    pub(super) registration_endpoint: Option<Link>,
    pub(super) auth_methods: Vec<String>,
    pub(super) supports_pkce: bool,
    pub(super) supports_metadata_documents: bool,
    pub(super) supports_offline_access: bool,
    pub(super) sends_iss: bool,
}

/// A search in progress.
#[derive(Clone, Debug)]
pub(super) struct Discovery {
    endpoint: Link,
    hint: Option<String>,
    preferred_issuer: Option<String>,
    /// `None` while the resource's own metadata is sought.
    resource: Option<Resource>,
    link: Link,
    fallbacks: VecDeque<Link>,
    redirects: u8,
    tried: Vec<String>,
    sought: &'static str,
}

pub(super) enum Progress {
    Next(Box<Discovery>),
    Found(Box<Authority>),
}

impl Discovery {
    pub(super) fn new(
        endpoint: &Link,
        hint: Option<&str>,
        preferred_issuer: Option<&str>,
    ) -> Result<Self, Error> {
        let mut fallbacks = VecDeque::new();
        let link = match (hint, path_of(&endpoint.url)) {
            (Some(hint), _) => Link::parse("the server's challenge", "resource_metadata", hint)?,
            (None, "") => endpoint.with_path(RESOURCE_PATH),
            (None, path) => {
                fallbacks.push_back(endpoint.with_path(RESOURCE_PATH));
                endpoint.with_path(&format!("{RESOURCE_PATH}{path}"))
            }
        };
        Ok(Self {
            endpoint: endpoint.clone(),
            hint: hint.map(String::from),
            preferred_issuer: preferred_issuer.map(String::from),
            resource: None,
            link,
            fallbacks,
            redirects: 0,
            tried: Vec::new(),
            sought: RESOURCE,
        })
    }

    /// What to fetch next.
    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn advance(mut self: Box<Self>, response: &Response) -> Result<Progress, Error> {
        // An outage is no evidence that the document lives elsewhere.
        if response.is_transient() {
            return Err(self.link.unavailable(format!("HTTP {}", response.status)));
        }
        let name = if self.resource.is_some() { SERVER } else { RESOURCE };
        let document = Document::parse(name, &response.body).filter(|_| response.is_success());
        match (document, self.redirect(response)) {
            (Some(document), _) => match self.resource.take() {
                Some(mut resource) => {
                    // An issuer that no metadata named is our own spelling of the origin.
                    let with_slash = format!("{}/", resource.issuer);
                    if self.sought == RESOURCE && document.required("issuer")? == with_slash {
                        resource.issuer = with_slash;
                    }
                    return Ok(Progress::Found(read_server(&document, resource)?));
                }
                None => {
                    let resource = self.read_resource(&document)?;
                    (self.sought, self.tried) = (SERVER, Vec::new());
                    self.seek_server(resource)?;
                }
            },
            (None, Some(url)) => {
                self.redirects += 1;
                self.link = self.link.leading_to(url);
            }
            (None, None) => self.try_elsewhere(response)?,
        }
        Ok(Progress::Next(self))
    }

    fn redirect(&self, response: &Response) -> Option<Url> {
        let follow = matches!(response.status, 301..=303 | 307 | 308);
        let location = response.location.as_deref().filter(|_| follow)?;
        self.link.url.join(location).ok().filter(|_| self.redirects < MAX_REDIRECTS)
    }

    fn try_elsewhere(&mut self, response: &Response) -> Result<(), Error> {
        let note = if response.is_success() { ", not a JSON object" } else { "" };
        self.tried.push(format!("{} (HTTP {}{note})", self.link.shown(), response.status));
        self.redirects = 0;
        if let Some(link) = self.fallbacks.pop_front() {
            self.link = link;
            return Ok(());
        }
        if self.resource.is_some() || self.hint.is_some() {
            return Err(Error::NoMetadata { document: self.sought, tried: self.tried.join(", ") });
        }
        // A 2025-03-26 server has no resource metadata, and is its own authorization server.
        let url = &self.endpoint.url;
        self.seek_server(Resource {
            id: canonical(url),
            issuer: url[..Position::BeforePath].into(),
            scopes: Scopes::default(),
            metadata: None,
        })
    }

    fn seek_server(&mut self, resource: Resource) -> Result<(), Error> {
        let issuer = Link::parse(RESOURCE, "authorization_servers", &resource.issuer)?;
        let path = path_of(&issuer.url);
        self.link = issuer.with_path(&format!("/.well-known/oauth-authorization-server{path}"));
        self.fallbacks =
            [issuer.with_path(&format!("/.well-known/openid-configuration{path}"))].into();
        if !path.is_empty() {
            let appended = format!("{path}/.well-known/openid-configuration");
            self.fallbacks.push_back(issuer.with_path(&appended));
        }
        self.redirects = 0;
        self.resource = Some(resource);
        Ok(())
    }

    fn read_resource(&self, document: &Document) -> Result<Resource, Error> {
        let id = document.required("resource")?;
        let claimed = Link::parse(RESOURCE, "resource", &id)?;
        if !contains(&claimed.url, &self.endpoint.url) {
            let (claimed, endpoint) = (claimed.shown(), self.endpoint.shown());
            let problem = format!("is {claimed}, which does not cover {endpoint}");
            return Err(document.invalid("resource", problem));
        }
        let issuers = document.list("authorization_servers")?;
        let preferred = issuers.iter().find(|&it| Some(it) == self.preferred_issuer.as_ref());
        let issuer = preferred.or(issuers.first());
        Ok(Resource {
            id,
            issuer: issuer.cloned().ok_or_else(|| document.missing("authorization_servers"))?,
            scopes: document.scopes("scopes_supported")?,
            metadata: self.hint.clone(),
        })
    }
}

fn read_server(document: &Document, resource: Resource) -> Result<Box<Authority>, Error> {
    let issuer = document.required("issuer")?;
    if issuer != resource.issuer {
        let problem = format!("is {}, not {}", excerpt(&issuer), excerpt(&resource.issuer));
        return Err(document.invalid("issuer", problem));
    }
    let token_endpoint = document.link("token_endpoint")?;
    Ok(Box::new(Authority {
        resource,
        authorization_endpoint: document.link("authorization_endpoint")?,
        token_endpoint: token_endpoint.ok_or_else(|| document.missing("token_endpoint"))?,
        registration_endpoint: document.link("registration_endpoint")?,
        auth_methods: document.list("token_endpoint_auth_methods_supported")?,
        supports_pkce: document.list("code_challenge_methods_supported")?.contains(&"S256".into()),
        supports_metadata_documents: document.flag("client_id_metadata_document_supported")?,
        supports_offline_access: document.scopes("scopes_supported")?.contains("offline_access"),
        sends_iss: document.flag("authorization_response_iss_parameter_supported")?,
    }))
}

/// The path without its final slash, so the root's is empty.
pub(super) fn path_of(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

/// A URL as a resource indicator: no query, and no slash for the root.
pub(super) fn canonical(url: &Url) -> String {
    let end = if url.path() == "/" { Position::BeforePath } else { Position::AfterPath };
    url[..end].into()
}

fn contains(resource: &Url, endpoint: &Url) -> bool {
    let below = path_of(endpoint).strip_prefix(path_of(resource));
    resource.origin() == endpoint.origin()
        && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && (resource.query().is_none() || resource.query() == endpoint.query())
}
