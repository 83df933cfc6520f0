//! Every split of a stream gives the same lines, and they are those that `split` finds.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use mcp_fuzz::Stream;
use mcp_proto::wire::{LineDecoder, Malformed};

/// What the decoder keeps of an oversized line, to find its id.
const TAIL: usize = 2048;

fuzz_target!(|input: &[u8]| {
    let Some(stream) = Stream::new(input) else { return };
    assert_eq!(decode(stream.limit, stream.whole()), decode(stream.limit, stream.pieces()));

    let expected = stream.text.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii_end();
        (!line.is_empty()).then(|| Ok(Bytes::copy_from_slice(line)))
    });
    assert_eq!(decode(usize::MAX, stream.pieces()), expected.collect::<Vec<_>>());
});

fn decode(limit: usize, pieces: Vec<Bytes>) -> Vec<Result<Bytes, Malformed>> {
    let mut decoder = LineDecoder::new(limit);
    let mut lines = Vec::new();
    for mut piece in pieces {
        lines.extend(std::iter::from_fn(|| decoder.decode(&mut piece)));
        assert!(piece.is_empty() && decoder.buffered() <= limit.saturating_add(TAIL));
    }
    lines.extend(decoder.finish());
    assert!(lines.iter().flatten().all(|line| line.len() <= limit));
    lines
}
