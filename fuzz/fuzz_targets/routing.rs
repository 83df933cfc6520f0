//! Any HTTP request gets one response, and none from a foreign host or page gets past the check.
//! Any text survives as a header's value.
//!
//! The input is a method, then `name: value` lines, a blank line and a body.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use mcp_fuzz::small_server;
use mcp_proto::sim::CheckedServer;
use mcp_proto::wire::{Headers, HttpMethod, RequestHead, header};

const USUAL: [(&str, &str); 2] =
    [(header::HOST, "localhost"), (header::CONTENT_TYPE, "application/json")];

fuzz_target!(|input: &str| {
    let encoded = header::encode_value(input);
    assert!(encoded.bytes().all(|byte| matches!(byte, b' '..=b'~')) && encoded.trim() == encoded);
    assert_eq!(header::decode_value(&encoded).as_deref(), Some(input));

    let (head, body) = input.split_once("\n\n").unwrap_or(("", input));
    let mut headers = Headers::received(head.lines().filter_map(|line| line.split_once(':')));
    for (name, value) in USUAL {
        if headers.get(name).is_none() {
            headers.push(name, value);
        }
    }
    let method = head.lines().next().filter(|line| !line.contains(':'));
    let head = RequestHead::new(method.map_or(HttpMethod::Post, HttpMethod::parse), headers);

    let config = small_server();
    if config.check(head.clone()).is_ok() {
        for name in [header::HOST, header::ORIGIN] {
            assert!(head.headers.get_all(name).all(names_loopback), "{head:?}");
        }
    }
    let mut server = CheckedServer::new(config, None);
    server.request(head, Bytes::from(body.to_owned()), None).unwrap();
    server.finish().unwrap();
});

fn names_loopback(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let authority = value.split_once("://").map_or(&*value, |(_, authority)| authority);
    let rest = ["localhost", "127.0.0.1", "[::1]"].iter().find_map(|it| authority.strip_prefix(it));
    rest.is_some_and(|rest| rest.bytes().all(|byte| b".:/0123456789".contains(&byte)))
}
