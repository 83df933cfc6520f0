//! No file makes the trace reader panic, nor the machines that it feeds, and line endings make no
//! difference.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcp_proto::trace::replay;

fuzz_target!(|input: &[u8]| {
    let outcome = |trace: &[u8]| replay(trace).map_err(|error| error.to_string());
    let crlf = input.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    assert_eq!(outcome(input), outcome(&crlf));
});
