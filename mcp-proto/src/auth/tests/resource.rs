use std::prelude::rust_2024::*;

use serde_json::{Value, json};

use super::world::{ENDPOINT, ISSUER, RESOURCE_METADATA, field_of};
use crate::auth::*;
use crate::wire::HttpResponse;

fn resource() -> ProtectedResource {
    ProtectedResource::new(ENDPOINT, ISSUER).unwrap().require("read")
}

fn screen(method: &str, path: &str, values: &[&str]) -> Result<String, HttpResponse> {
    match resource().screen(method, path, values.iter().map(|value| value.as_bytes())) {
        Screening::Verify(token) => Ok(token.expose().into()),
        Screening::Respond(reply) => Err(reply),
    }
}

fn challenge(reply: &HttpResponse) -> Option<Challenge> {
    reply.head.headers.get("www-authenticate").map(Challenge::parse)
}

#[test]
fn the_metadata_is_public() {
    let path = "/.well-known/oauth-protected-resource/mcp";
    let reply = screen("GET", path, &[]).unwrap_err();
    let expected = json!({
        "resource": ENDPOINT,
        "authorization_servers": [ISSUER],
        "scopes_supported": ["read"],
        "bearer_methods_supported": ["header"],
    });
    assert_eq!(serde_json::from_slice::<Value>(&reply.body).unwrap(), expected);
    assert_eq!(screen("POST", path, &["Bearer t"]).unwrap_err().head.status, 405);
}

#[test]
fn a_request_without_a_usable_token_is_told_where_to_get_one() {
    assert_eq!(screen("POST", "/mcp", &["bEARER  t "]).unwrap(), "t");
    for (values, status, error) in [
        (&[][..], 401, None),
        (&["Basic YTpi"], 401, None),
        (&["Bearer"], 400, Some("invalid_request")),
        (&["Bearer a b"], 400, Some("invalid_request")),
        (&["Bearer a", "Bearer b"], 400, Some("invalid_request")),
    ] {
        let reply = screen("POST", "/mcp", values).unwrap_err();
        let expected = Challenge {
            error: error.map(Into::into),
            scope: "read".into(),
            resource_metadata: Some(RESOURCE_METADATA.into()),
        };
        assert_eq!((reply.head.status, challenge(&reply)), (status, Some(expected)), "{values:?}");
    }
}

#[test]
fn a_verifiers_reason_stays_one_parameter() {
    let reason = "bad\", scope=\"admin\r\nX: y".into();
    let reply = resource().admit(Err(VerifyError::Invalid(reason))).unwrap_err();
    let challenge = challenge(&reply).unwrap();
    assert_eq!((reply.head.status, challenge.error.as_deref()), (401, Some("invalid_token")));
    assert_eq!(challenge.scope, "read".into());
    assert!(reply.head.headers.iter().all(|(_, value)| !value.contains('\n')));
}

#[test]
fn a_verifier_that_cannot_tell_does_not_make_clients_drop_their_tokens() {
    let reply = resource().admit(Err(VerifyError::Unavailable("inner".into()))).unwrap_err();
    assert_eq!((reply.head.status, challenge(&reply)), (503, None));
    assert!(!String::from_utf8_lossy(&reply.body).contains("inner"));
}

#[test]
fn all_missing_scopes_are_named_at_once_and_broader_ones_count() {
    let resource =
        resource().require("list").imply("admin", "write").imply("write", "admin read list");
    let reply = resource.admit(Ok(Claims::new("ann", "read"))).unwrap_err();
    let challenge = challenge(&reply).unwrap();
    assert!(reply.head.status == 403 && challenge.is_insufficient_scope());
    assert_eq!(challenge.scope, "list read".into());
    let claims = resource.admit(Ok(Claims::new("ann", "admin"))).unwrap();
    assert_eq!(resource.demand(&claims, &"write".into()), Ok(()));
    assert_eq!(resource.demand(&claims, &"other".into()).unwrap_err().head.status, 403);
}

#[test]
fn bad_settings_name_their_field() {
    assert_eq!(field_of(ProtectedResource::new("/mcp", ISSUER)), "resource");
    assert_eq!(field_of(ProtectedResource::new(ENDPOINT, "urn:issuer")), "issuer");
}
