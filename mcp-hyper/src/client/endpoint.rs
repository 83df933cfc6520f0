//! Turns the machine's requests into `http`'s.

use bytes::Bytes;
use http::header::Entry;
use http::{HeaderMap, Method, Request, Uri};
use mcp_proto::wire::RequestHead;

/// What the machine is not told about the server, because it may be secret.
pub(super) struct Endpoint {
    pub(super) url: Uri,
    pub(super) headers: HeaderMap,
}

impl Endpoint {
    /// The machine names only a path and query, so nothing here can leave the origin.
    ///
    /// The protocol's headers win over the call's, and those over the configured ones.
    pub(super) fn request(
        &self,
        target: Option<&str>,
        head: RequestHead,
        call_headers: Option<&HeaderMap>,
        body: Bytes,
    ) -> Result<Request<Bytes>, http::Error> {
        let mut request = Request::new(body);
        *request.method_mut() = Method::try_from(head.method.as_str())?;
        *request.uri_mut() = match target {
            None => self.url.clone(),
            Some(target) => {
                let mut parts = self.url.clone().into_parts();
                parts.path_and_query = Some(target.try_into()?);
                Uri::from_parts(parts)?
            }
        };
        let headers = request.headers_mut();
        *headers = head.headers.try_into()?;
        for (name, value) in call_headers.into_iter().flatten().chain(&self.headers) {
            if let Entry::Vacant(entry) = headers.try_entry(name)? {
                entry.try_insert(value.clone())?;
            }
        }
        Ok(request)
    }
}
