//! Requests to the token endpoint, and the tokens that come back.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::form_urlencoded::Serializer;

use super::discovery::Authority;
use super::document::Document;
use super::exchange::form_encode;
use super::registration::{Authentication, Client, Registration};
use super::{Error, Request, Response, Scopes, Secret};

/// Times are seconds since the Unix epoch, since other processes read them too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tokens {
    /// Names the sign-in that these descend from. While it stays the same, so does the user.
    pub(super) sign_in: String,
    pub(super) client_id: String,
    #[serde(serialize_with = "Secret::store")]
    pub(super) access_token: Secret,
    #[serde(serialize_with = "Secret::store_any")]
    pub(super) refresh_token: Option<Secret>,
    pub(super) scopes: Scopes,
    pub(super) issued_at: u64,
    pub(super) expires_at: Option<u64>,
}

impl Tokens {
    pub(super) fn is_expired(&self, unix_time: u64) -> bool {
        self.expires_at.is_some_and(|at| unix_time >= at)
    }

    /// In the last fifth of the lifetime, or its last five minutes if that is less.
    pub(super) fn is_due(&self, unix_time: u64) -> bool {
        self.expires_at.is_some_and(|at| {
            let margin = (at.saturating_sub(self.issued_at) / 5).min(300);
            unix_time >= at - margin
        })
    }
}

/// What is exchanged for tokens.
#[derive(Clone, Debug)]
pub(super) enum Basis {
    Code { code: Secret, verifier: Secret, redirect_uri: String },
    Refresh(Tokens),
    ClientCredentials,
}

#[derive(Clone, Debug)]
pub(super) struct TokenRequest {
    pub(super) basis: Basis,
    pub(super) client: Client,
    /// Where `client` came from, if it registered dynamically.
    pub(super) registration: Option<Registration>,
    pub(super) scopes: Scopes,
    pub(super) sign_in: String,
    pub(super) assertion: Option<Secret>,
}

impl TokenRequest {
    /// The claims of the JWT that proves the client's id (RFC 7523).
    pub(super) fn claims(&self, authority: &Authority, unix_time: u64, id: &str) -> String {
        let claims = json!({
            "iss": self.client.id,
            "sub": self.client.id,
            "aud": authority.resource.issuer,
            "iat": unix_time,
            "exp": unix_time.saturating_add(300),
            "jti": id,
        });
        claims.to_string()
    }

    pub(super) fn encode(&self, authority: &Authority) -> Request {
        let mut form = Serializer::new(String::new());
        match &self.basis {
            Basis::Code { code, verifier, redirect_uri } => form.extend_pairs([
                ("grant_type", "authorization_code"),
                ("code", code.expose()),
                ("code_verifier", verifier.expose()),
                ("redirect_uri", redirect_uri),
            ]),
            Basis::Refresh(old) => form
                .append_pair("grant_type", "refresh_token")
                .extend_pairs(old.refresh_token.iter().map(|it| ("refresh_token", it.expose()))),
            Basis::ClientCredentials => {
                form.append_pair("grant_type", "client_credentials").extend_pairs(
                    (!self.scopes.is_empty()).then(|| ("scope", self.scopes.to_string())),
                )
            }
        };
        form.append_pair("resource", &authority.resource.id);
        let basic = self.basic();
        if basic.is_none() {
            form.append_pair("client_id", &self.client.id);
        }
        if let Authentication::ClientSecretPost(secret) = &self.client.authentication {
            form.append_pair("client_secret", secret.expose());
        }
        if let Some(assertion) = &self.assertion {
            form.extend_pairs([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", assertion.expose()),
            ]);
        }
        let link = authority.token_endpoint.clone();
        let mut request = Request::post(link, "application/x-www-form-urlencoded", form.finish());
        request.authorization = basic.map(|pair| format!("Basic {}", pair.expose()).into());
        request
    }

    fn basic(&self) -> Option<Secret> {
        let Authentication::ClientSecretBasic(secret) = &self.client.authentication else {
            return None;
        };
        let pair = format!("{}:{}", form_encode(&self.client.id), form_encode(secret.expose()));
        Some(STANDARD.encode(pair).into())
    }

    fn secrets(&self) -> Vec<Secret> {
        let mut secrets = Vec::from_iter(self.assertion.clone().into_iter().chain(self.basic()));
        match &self.basis {
            Basis::Code { code, verifier, .. } => secrets.extend([code.clone(), verifier.clone()]),
            Basis::Refresh(old) => secrets.extend(old.refresh_token.clone()),
            Basis::ClientCredentials => {}
        }
        if let Authentication::ClientSecretBasic(secret)
        | Authentication::ClientSecretPost(secret) = &self.client.authentication
        {
            secrets.push(secret.clone());
        }
        secrets
    }

    pub(super) fn read(
        &self,
        authority: &Authority,
        response: &Response,
        unix_time: u64,
    ) -> Result<Tokens, Error> {
        let sent = (&authority.token_endpoint, &self.secrets()[..]);
        let document = Document::answer("the token response", "to issue a token", sent, response)?;
        let access_token = document.required("access_token")?;
        if !access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(document.invalid("access_token", "cannot be sent in a header"));
        }
        if document.text("token_type")?.is_some_and(|it| !it.eq_ignore_ascii_case("bearer")) {
            return Err(document.invalid("token_type", "is not Bearer"));
        }
        let issued = document.text("refresh_token")?.map(Secret::from);
        let refresh_token = match &self.basis {
            Basis::Code { .. } => issued,
            Basis::Refresh(old) => issued.or(old.refresh_token.clone()),
            Basis::ClientCredentials => None,
        };
        // The old refresh token may be spent by now, so a malformed extra must not cost the new one.
        let granted = document.scopes("scope").ok().filter(|scopes| !scopes.is_empty());
        Ok(Tokens {
            sign_in: self.sign_in.clone(),
            client_id: self.client.id.clone(),
            access_token: access_token.into(),
            refresh_token,
            scopes: granted.unwrap_or_else(|| self.scopes.clone()),
            issued_at: unix_time,
            expires_at: document.seconds("expires_in").map(|it| unix_time.saturating_add(it)),
        })
    }
}
