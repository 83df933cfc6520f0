use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use mcp_hyper::Http;
use mcp_hyper::client::HttpStack;
use mcp_tokio::client::{CacheMode, CacheStore, ClientBuilder};
use serde_json::json;

use super::site::{Site, correct, json};
use super::{builder, response, soon, until};

type Outcome<T> = Result<T, mcp_tokio::BoxError>;

#[derive(Default)]
struct Map(Mutex<HashMap<String, Bytes>>);

impl CacheStore for Map {
    async fn get(&self, key: &str) -> Outcome<Option<Bytes>> {
        Ok(self.0.lock().unwrap().get(key).cloned())
    }

    async fn put(&self, key: &str, value: Bytes, _: Duration) -> Outcome<()> {
        self.0.lock().unwrap().insert(key.into(), value);
        Ok(())
    }

    async fn delete(&self, key: &str) -> Outcome<()> {
        self.0.lock().unwrap().remove(key);
        Ok(())
    }
}

struct Broken;

impl CacheStore for Broken {
    async fn get(&self, _: &str) -> Outcome<Option<Bytes>> {
        panic!("no get")
    }

    async fn put(&self, _: &str, _: Bytes, _: Duration) -> Outcome<()> {
        Err("no put".into())
    }

    async fn delete(&self, _: &str) -> Outcome<()> {
        std::future::pending().await
    }
}

/// A server whose resources can be cached in the scope that their URI names.
async fn site() -> Site {
    Site::new(|seen| match seen.message["params"]["uri"].as_str() {
        Some(scope) => json(response(
            &seen.message,
            json!({"contents": [], "ttlMs": 600_000, "cacheScope": scope}),
        )),
        None => correct(seen),
    })
    .await
}

/// Whether a new client finds the resource in a cache.
async fn is_cached(builder: ClientBuilder, url: &str, scope: &str) -> bool {
    let client = soon(builder.connect(Http::new(url))).await.unwrap();
    let reply = soon(client.read_resource(scope).raw()).await.unwrap();
    until(async || client.stats().await.unwrap().is_idle()).await;
    reply.cached
}

#[tokio::test]
async fn clients_share_a_store_by_endpoint_and_partition() {
    let (site, store) = (site().await, Arc::new(Map::default()));
    let (url, stored) = (site.url(), || builder().cache_store(store.clone()));
    assert!(!is_cached(stored(), &url, "public").await);
    assert!(is_cached(stored(), &url, "public").await);
    assert!(!is_cached(stored(), &format!("{url}?tenant=secret"), "public").await);
    assert!(store.0.lock().unwrap().keys().all(|key| !key.contains("secret")));

    assert!(!is_cached(stored().cache_partition("ann"), &url, "private").await);
    assert!(is_cached(stored().cache_partition("ann"), &url, "private").await);
    assert!(!is_cached(stored().cache_partition("bob"), &url, "private").await);
    assert!(!is_cached(stored(), &url, "private").await);
}

#[tokio::test]
async fn a_broken_store_costs_no_result() {
    let site = site().await;
    let client = builder().cache_store(Broken).connect(Http::new(site.url())).await.unwrap();
    let read = || client.read_resource("public").raw();
    let calls = [read(), read(), read().cache(CacheMode::Refresh), read().header("x-user", "ann")];
    for (call, cached) in calls.into_iter().zip([false, true, false, false]) {
        assert_eq!(soon(call).await.unwrap().cached, cached);
    }
}

#[tokio::test]
async fn stored_results_stay_under_their_keys() {
    let (site, store) = (site().await, Arc::new(Map::default()));
    let proxy = HttpStack::new().proxy(&site.url()).unwrap().build();
    let http = Http::new("http://mcp.test/mcp").service(proxy);
    let client = soon(builder().cache_store(store.clone()).connect(http)).await.unwrap();
    soon(client.read_resource("public")).await.unwrap();
    until(async || client.stats().await.unwrap().is_idle()).await;
    let key = "mcp-cache:1:hg02cWksydInTM4bmFcs5H6559KYwfDrHCm3KImzbcM:public:resources/read:76HzdddhlPpRo1Vql-ZB5haF-RTURpedpQpVGkMz_9c";
    assert!(store.0.lock().unwrap().contains_key(key), "{:?}", store.0);
}
