//! Many calls that end in every way leave nothing behind, in the client or in the server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_hyper::Http;
use mcp_tokio::client::{Era, ErrorKind};
use mcp_tokio::{Client, Server};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{builder, soon, until};

const ROUNDS: u32 = 200;
const CALLS_PER_ROUND: u32 = 50;
/// Longer than any timeout that is meant to fire.
const SLOW_MS: u64 = 1000;

#[derive(Clone, Copy, Deserialize, JsonSchema, Serialize)]
struct Work {
    tag: u32,
    ms: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Over {
    Stream,
    Http,
}

/// Our server, behind a relay whose connections can be cut. It has a runtime of its own, so that
/// every task on the test's runtime is the client's.
struct Remote {
    server: Server,
    address: SocketAddr,
    /// Each connection through the relay holds a receiver.
    cut: Arc<watch::Sender<()>>,
    _runtime: Runtime,
}

impl Remote {
    fn start(over: Over) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let cut = Arc::new(watch::Sender::new(()));
        let (server, address) = runtime.block_on(async {
            let work = |Work { tag, ms }| async move {
                sleep(Duration::from_millis(ms)).await;
                tag.to_string()
            };
            let server =
                Server::builder("churn", "1.0").tool("work", "Waits", work).build().unwrap();
            let (inner, outer) = (listen().await, listen().await);
            let address = outer.local_addr().unwrap();
            tokio::spawn(relay(outer, inner.local_addr().unwrap(), cut.clone()));
            match over {
                Over::Http => {
                    drop(tokio::spawn(mcp_hyper::serve(inner, server.clone()).into_future()))
                }
                Over::Stream => drop(tokio::spawn(serve_streams(inner, server.clone()))),
            }
            (server, address)
        });
        Self { server, address, cut, _runtime: runtime }
    }

    async fn connect(&self, over: Over, era: Era) -> Client {
        let builder = builder().era(era);
        let client = match over {
            Over::Http => builder.connect(Http::new(format!("http://{}/mcp", self.address))).await,
            Over::Stream => builder.connect_stream(dial(self.address).await).await,
        };
        client.unwrap()
    }
}

async fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

async fn dial(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

async fn serve_streams(listener: TcpListener, server: Server) {
    while let Ok((socket, _)) = listener.accept().await {
        let server = server.clone();
        socket.set_nodelay(true).unwrap();
        tokio::spawn(async move { server.serve_stream(socket).await });
    }
}

async fn relay(listener: TcpListener, to: SocketAddr, cut: Arc<watch::Sender<()>>) {
    while let Ok((mut near, _)) = listener.accept().await {
        let mut cut = cut.subscribe();
        near.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            let mut far = dial(to).await;
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                _ = cut.changed() => {}
            }
        });
    }
}

/// Makes a call with a random fate, and says how it ended. Some race their own result.
fn call(
    client: &Client,
    tag: u32,
    random: &mut TestRng,
) -> impl Future<Output = &'static str> + use<> {
    let (fate, limit) = (random.random_range(0..6), random.random_range(0..20));
    let ms = if fate < 4 { random.random_range(0..10) } else { SLOW_MS };
    let (call, limit) = (client.call_tool("work", Work { tag, ms }), Duration::from_millis(limit));
    async move {
        let outcome = match fate {
            0 | 1 => call.await,
            2 | 4 => call.timeout(limit).await,
            _ => match timeout(limit, call).await {
                Ok(outcome) => outcome,
                Err(_) => return "cancelled",
            },
        };
        match outcome.map_err(|error| error.kind) {
            Ok(result) => {
                assert_eq!(result.first_text(), Some(&*tag.to_string()));
                "result"
            }
            Err(ErrorKind::Timeout(after)) if after == limit => "timeout",
            Err(ErrorKind::Transport(_) | ErrorKind::Reconnected) => "disconnected",
            Err(other) => panic!("call {tag}: {other}"),
        }
    }
}

async fn settle_down(client: &Client) {
    until(async || client.stats().await.unwrap().is_idle()).await;
}

fn churn(over: Over, era: Era) {
    let remote = Remote::start(over);
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let random = &mut TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
    runtime.block_on(async {
        let mut client = remote.connect(over, era).await;
        let mut endings = BTreeMap::<_, u32>::new();
        for round in 0..ROUNDS {
            let tags = (0..CALLS_PER_ROUND).map(|n| round * CALLS_PER_ROUND + n);
            let calls = join_all(tags.map(|tag| call(&client, tag, random)));
            let (trouble, after) = (random.random_range(0..8), random.random_range(0..10));
            let disturb = async {
                sleep(Duration::from_millis(after)).await;
                match trouble {
                    0 => remote.cut.send_replace(()),
                    1 if over == Over::Http => client.reconnect().await.unwrap(),
                    _ => {}
                }
            };
            for ending in soon(async { tokio::join!(calls, disturb).0 }).await {
                *endings.entry(ending).or_default() += 1;
            }
            if trouble == 0 && over == Over::Stream {
                settle_down(&client).await;
                client = remote.connect(over, era).await;
            }
        }
        assert!(endings.len() == 4 && endings.values().all(|&count| count > 20), "{endings:?}");

        settle_down(&client).await;
        client.close().await;
        until(async || runtime.metrics().num_alive_tasks() == 0).await;
        until(async || remote.cut.receiver_count() == 0).await;
        until(async || remote.server.stats() == Default::default()).await;
    });
}

#[test]
fn over_a_modern_stream() {
    churn(Over::Stream, Era::Modern);
}

#[test]
fn over_a_legacy_stream() {
    churn(Over::Stream, Era::Legacy);
}

#[test]
fn over_modern_http() {
    churn(Over::Http, Era::Modern);
}

#[test]
fn over_legacy_http() {
    churn(Over::Http, Era::Legacy);
}
