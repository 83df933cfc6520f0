//! The HTTP requests of a flow, and their answers. Both may carry credentials.

use alloc::string::String;
use core::fmt;

use bytes::Bytes;

use super::Secret;
use super::address::Link;

/// An HTTP request to make. Its `Debug` shows only where it goes.
#[derive(Clone)]
pub struct Request {
    pub(super) link: Link,
    content: Option<(&'static str, Secret)>,
    pub(super) authorization: Option<Secret>,
}

impl Request {
    pub(super) fn get(link: Link) -> Self {
        Self { link, content: None, authorization: None }
    }

    pub(super) fn post(link: Link, content_type: &'static str, body: String) -> Self {
        Self { link, content: Some((content_type, body.into())), authorization: None }
    }

    /// `GET` or `POST`.
    pub fn method(&self) -> &'static str {
        if self.content.is_some() { "POST" } else { "GET" }
    }

    /// The absolute URL.
    pub fn url(&self) -> &str {
        self.link.url.as_str()
    }

    /// The headers' names and values.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let content_type = self.content.as_ref().map(|(kind, _)| ("content-type", *kind));
        let authorization = self.authorization.as_ref().map(|it| ("authorization", it.expose()));
        [("accept", "application/json")].into_iter().chain(content_type).chain(authorization)
    }

    /// The body, which is empty for a `GET`.
    pub fn body(&self) -> &str {
        self.content.as_ref().map_or("", |(_, body)| body.expose())
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method(), self.link.shown())
    }
}

/// The answer to a [`Request`]. Its `Debug` shows only the status.
#[derive(Clone)]
pub struct Response {
    pub(super) status: u16,
    pub(super) location: Option<String>,
    pub(super) body: Bytes,
}

impl Response {
    /// A response with its whole body.
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, location: None, body: body.into() }
    }

    /// Adds the `Location` header. The flow decides whether to follow it.
    pub fn location(self, location: impl Into<String>) -> Self {
        Self { location: Some(location.into()), ..self }
    }

    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the status says nothing about the request itself.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} with {} bytes", self.status, self.body.len())
    }
}

pub(super) fn form_encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
