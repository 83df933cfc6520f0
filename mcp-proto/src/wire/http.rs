//! Conversions from and to the `http` crate's types.

use alloc::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Headers, HttpMethod, HttpResponse, RequestHead, ResponseHead, header};

/// Keeps what [`Headers::received`] keeps.
impl From<&HeaderMap> for Headers {
    fn from(headers: &HeaderMap) -> Self {
        Self::received(headers)
    }
}

impl TryFrom<Headers> for HeaderMap {
    type Error = http::Error;

    fn try_from(headers: Headers) -> Result<Self, http::Error> {
        let pairs = headers.into_pairs();
        let mut map = Self::try_with_capacity(pairs.len())?;
        for (name, value) in pairs {
            let value = match value {
                Cow::Borrowed(value) => Bytes::from_static(value.as_bytes()),
                Cow::Owned(value) => value.into(),
            };
            map.try_append(HeaderName::try_from(&*name)?, HeaderValue::from_maybe_shared(value)?)?;
        }
        Ok(map)
    }
}

/// An authority in the URI, which is where HTTP/2 has it, takes the place of `Host`.
impl From<&http::request::Parts> for RequestHead {
    fn from(parts: &http::request::Parts) -> Self {
        let authority = parts.uri.authority().map(|it| (header::HOST, it.as_str().as_bytes()));
        let others = parts.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let others = others.filter(|(name, _)| authority.is_none() || *name != header::HOST);
        Self::new(
            HttpMethod::parse(parts.method.as_str()),
            Headers::received(others.chain(authority)),
        )
    }
}

impl From<&http::response::Parts> for ResponseHead {
    fn from(parts: &http::response::Parts) -> Self {
        Self::new(parts.status.as_u16(), Headers::from(&parts.headers))
    }
}

impl TryFrom<ResponseHead> for http::Response<()> {
    type Error = http::Error;

    fn try_from(head: ResponseHead) -> Result<Self, http::Error> {
        let mut response = Self::new(());
        *response.status_mut() = head.status.try_into()?;
        *response.headers_mut() = head.headers.try_into()?;
        Ok(response)
    }
}

/// A head that HTTP cannot carry, which no machine makes, becomes a bare 500.
impl From<HttpResponse> for http::Response<Bytes> {
    fn from(response: HttpResponse) -> Self {
        match http::Response::<()>::try_from(response.head) {
            Ok(head) => head.map(|()| response.body),
            Err(_) => {
                let mut failure = Self::default();
                *failure.status_mut() = http::StatusCode::INTERNAL_SERVER_ERROR;
                failure
            }
        }
    }
}
