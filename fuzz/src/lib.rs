//! What the fuzz targets share.

use std::time::Duration;

use arbitrary::Arbitrary;
use bytes::Bytes;
use mcp_proto::server;
use mcp_proto::wire::Object;

/// A byte stream, a size limit, and a way to split the stream into reads.
pub struct Stream<'a> {
    /// Small, so that inputs reach it.
    pub limit: usize,
    pub text: &'a [u8],
    steps: &'a [u8; 3],
}

impl<'a> Stream<'a> {
    /// Takes the settings from the end, so that any sample of the format is a useful seed.
    pub fn new(input: &'a [u8]) -> Option<Self> {
        let (text, [limit, steps @ ..]) = input.split_last_chunk::<4>()?;
        Some(Self { limit: usize::from(*limit) * 2, text, steps })
    }

    pub fn whole(&self) -> Vec<Bytes> {
        vec![Bytes::copy_from_slice(self.text)]
    }

    pub fn pieces(&self) -> Vec<Bytes> {
        let mut rest = Bytes::copy_from_slice(self.text);
        let sizes = self.steps.iter().cycle().map(|step| usize::from(step % 32) + 1);
        sizes
            .map_while(|size| (!rest.is_empty()).then(|| rest.split_to(size.min(rest.len()))))
            .collect()
    }
}

/// A choice from a list that the target supplies. Small lists let a fuzzer find what collides.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Pick(u8);

impl Pick {
    pub fn of<T: Clone>(self, choices: &[T]) -> T {
        choices[usize::from(self.0) % choices.len()].clone()
    }

    /// One of the four latest.
    pub fn recent<T: Clone>(self, history: &[T]) -> Option<T> {
        let latest = &history[history.len().saturating_sub(4)..];
        (!latest.is_empty()).then(|| self.of(latest))
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.of(&[1, 500, 2_000, 20_000, 70_000, 700_000, 2_000_000]))
    }
}

pub fn object(json: &str) -> Object {
    Object::parse(json.to_owned()).expect("a target's own JSON")
}

/// A server with limits that short inputs reach.
pub fn small_server() -> server::Config {
    let mut config = server::Config::new("server", "1");
    let offers = r#"{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}"#;
    config.capabilities = serde_json::from_str(offers).expect("capabilities");
    let limits = &mut config.limits;
    (limits.max_message_bytes, limits.max_unsent_bytes, limits.max_replay_bytes) = (1024, 400, 400);
    (limits.max_calls, limits.max_subscriptions, limits.max_sessions) = (3, 2, 2);
    (limits.max_filter_uris, limits.max_backlog, limits.max_input_rounds) = (2, 1, 2);
    config
}
