use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use http::StatusCode;
use mcp_hyper::Http;
use mcp_hyper::client::{Authorizer, Authorizing, Challenge, Credentials};
use mcp_tokio::client::ErrorKind;
use serde_json::json;

use super::site::{Site, json};
use super::{answer, assert_echoes, builder, response, soon};

/// Meets each challenge with the next token, which is another user's. It has two.
#[derive(Clone, Default)]
struct Tokens(Arc<Mutex<Vec<Challenge>>>);

impl Authorizer for Tokens {
    fn credentials(&self) -> Authorizing<'_> {
        let n = self.0.lock().unwrap().len() as u64;
        Box::pin(async move { Ok(Credentials::new(n, n, Some(n.into()))) })
    }

    fn challenged(&self, challenge: Challenge) -> Authorizing<'_> {
        if challenge.generation == 2 {
            return Box::pin(async { Err("the user said no".into()) });
        }
        self.0.lock().unwrap().push(challenge);
        self.credentials()
    }
}

#[tokio::test]
async fn a_refused_call_waits_for_credentials_and_a_new_user_has_a_new_cache() {
    let least = Arc::new(Mutex::new(1));
    let wanted = least.clone();
    let site = Site::new(move |seen| {
        let token: u64 = seen.header("authorization").unwrap().parse().unwrap();
        if token < *wanted.lock().unwrap() {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer realm=x")], "no")
                .into_response();
        }
        if !seen.is("resources/read") {
            return json(answer(&seen.message));
        }
        let contents = json!([{"uri": "me://", "text": token.to_string()}]);
        json(response(
            &seen.message,
            json!({"contents": contents, "ttlMs": 600_000, "cacheScope": "private"}),
        ))
    })
    .await;
    let tokens = Tokens::default();
    let authorizer = tokens.clone();
    let http = Http::new(site.url()).authorizer(|_, _| Ok(authorizer));
    let client = soon(builder().connect(http)).await.unwrap();
    let whoami = async || {
        client.read_resource("me://").await.unwrap().contents[0].as_text().unwrap().to_owned()
    };
    assert_eq!(whoami().await, "1");

    *least.lock().unwrap() = 2;
    assert_eq!(whoami().await, "1", "cached");
    assert_echoes(&client, "sent again").await;
    assert_eq!(whoami().await, "2");
    let challenge = tokens.0.lock().unwrap()[1].clone();
    assert_eq!((challenge.status.as_u16(), challenge.generation, challenge.attempt), (401, 1, 0));
    assert_eq!(challenge.www_authenticate, ["Bearer realm=x"]);

    *least.lock().unwrap() = 3;
    let error = soon(client.call_tool("echo", ())).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Authorization("the user said no".into()));
}
