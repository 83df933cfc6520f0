//! The `auth/` scenarios. They differ only in the credentials that the application holds.

use mcp_hyper::Http;
use mcp_hyper::auth::{Loopback, OAuth, Registered, SigningKey};
use mcp_tests::browser;

use crate::{Outcome, Scenario, builder};

/// The address at which the suite pretends that this application's metadata is.
const METADATA_DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";

pub(crate) async fn run(scenario: &Scenario) -> Outcome {
    let client = builder().connect(Http::new(&scenario.url).oauth(oauth(scenario)?)).await?;
    let outcome = async {
        for tool in client.list_tools().await?.tools {
            client.call_tool(&tool.name, ()).await?;
        }
        Ok(())
    };
    let outcome = outcome.await;
    client.close().await;
    outcome
}

fn oauth(scenario: &Scenario) -> Outcome<OAuth> {
    let given = |name| scenario.context[name].as_str();
    let registered = given("client_id").map(|id| match given("client_secret") {
        Some(secret) => Registered::new(id).secret(secret),
        None => Registered::new(id),
    });
    let user = || Loopback::bind(0, browser::open).map(|it| OAuth::for_user("conformance", it));
    let oauth = match registered {
        Some(client) if scenario.name.contains("client-credentials") => OAuth::for_machine(client),
        Some(client) => user()?.registered(client),
        None => user()?.metadata_document(METADATA_DOCUMENT),
    };
    Ok(match given("private_key_pem") {
        Some(pem) => oauth.signing_key(SigningKey::from_pem(pem)?),
        None => oauth,
    })
}
