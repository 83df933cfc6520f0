//! Dynamic client registration (RFC 7591).

use alloc::string::{String, ToString};

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::address::{Link, is_loopback};
use super::discovery::Authority;
use super::document::Document;
use super::{Error, Request, Response, Secret};

/// A client id, and how to prove it at the token endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) authentication: Authentication,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Authentication {
    None,
    ClientSecretBasic(#[serde(serialize_with = "Secret::store")] Secret),
    ClientSecretPost(#[serde(serialize_with = "Secret::store")] Secret),
    PrivateKeyJwt,
}

impl Authentication {
    pub(super) fn with_secret(secret: Secret, authority: &Authority) -> Self {
        Self::named(secret_method(authority), secret)
    }

    fn named(method: &str, secret: Secret) -> Self {
        match method {
            NONE => Self::None,
            POST => Self::ClientSecretPost(secret),
            _ => Self::ClientSecretBasic(secret),
        }
    }
}

const NONE: &str = "none";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

fn first_supported(methods: &[&'static str], authority: &Authority) -> &'static str {
    let supported = |method: &&str| authority.auth_methods.iter().any(|it| it == method);
    // RFC 8414 makes Basic the default.
    methods.iter().copied().find(supported).unwrap_or(BASIC)
}

fn secret_method(authority: &Authority) -> &'static str {
    first_supported(&[BASIC, POST, NONE], authority)
}

/// A client that the authorization server made on request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Registration {
    pub(super) issuer: String,
    pub(super) redirect_uri: String,
    pub(super) client: Client,
    pub(super) expires_at: Option<u64>,
}

impl Registration {
    pub(super) fn request(
        link: &Link,
        authority: &Authority,
        client_name: &str,
        redirect_uri: &str,
    ) -> Request {
        let web =
            Url::parse(redirect_uri).is_ok_and(|it| it.scheme() == "https" && !is_loopback(&it));
        let body = json!({
            "client_name": client_name,
            "redirect_uris": [redirect_uri],
            "application_type": if web { "web" } else { "native" },
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": first_supported(&[NONE, BASIC, POST], authority),
        });
        Request::post(link.clone(), "application/json", body.to_string())
    }

    pub(super) fn read(
        link: &Link,
        authority: &Authority,
        redirect_uri: &str,
        response: &Response,
    ) -> Result<Self, Error> {
        const METHOD: &str = "token_endpoint_auth_method";
        let name = "the registration response";
        let document = Document::answer(name, "to register the client", (link, &[]), response)?;
        let authentication =
            match (document.text(METHOD)?.as_deref(), document.text("client_secret")?) {
                (Some(NONE), _) | (None, None) => Authentication::None,
                (Some(BASIC | POST), None) => return Err(document.missing("client_secret")),
                (Some(method @ (BASIC | POST)), Some(secret)) => {
                    Authentication::named(method, secret.into())
                }
                (None, Some(secret)) => Authentication::with_secret(secret.into(), authority),
                (Some(_), _) => {
                    return Err(document.invalid(METHOD, "is not one that was asked for"));
                }
            };
        Ok(Self {
            issuer: authority.resource.issuer.clone(),
            redirect_uri: redirect_uri.into(),
            client: Client { id: document.required("client_id")?, authentication },
            expires_at: document.seconds("client_secret_expires_at"),
        })
    }

    pub(super) fn serves(&self, issuer: &str, redirect_uri: &str, unix_time: u64) -> bool {
        self.issuer == issuer
            && self.redirect_uri == redirect_uri
            && self.expires_at.is_none_or(|at| unix_time < at)
    }
}
