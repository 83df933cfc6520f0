//! Every split of an event stream gives the same items, and their data is what the standard's
//! line-by-line procedure finds.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use mcp_fuzz::Stream;
use mcp_proto::wire::{SseDecoder, SseItem};

/// The most that the decoder keeps besides data: one field's value, and an oversized event's tail.
const OVERHEAD: usize = 8193 + 2048;

fuzz_target!(|input: &[u8]| {
    let Some(stream) = Stream::new(input) else { return };
    assert_eq!(decode(stream.limit, stream.whole()), decode(stream.limit, stream.pieces()));

    let Ok(text) = std::str::from_utf8(stream.text) else { return };
    let data = decode(usize::MAX, stream.pieces()).into_iter().filter_map(|item| match item {
        SseItem::Event { data, .. } if !data.is_empty() => Some(data),
        _ => None,
    });
    assert_eq!(data.collect::<Vec<_>>(), reference(text));
});

fn decode(limit: usize, pieces: Vec<Bytes>) -> Vec<SseItem> {
    let mut decoder = SseDecoder::new(limit);
    let mut items = Vec::new();
    for mut piece in pieces {
        items.extend(std::iter::from_fn(|| decoder.decode(&mut piece)));
        assert!(piece.is_empty() && decoder.buffered() <= limit.saturating_add(OVERHEAD));
    }
    items
}

fn reference(text: &str) -> Vec<String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut events, mut data) = (Vec::new(), Vec::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split_once(':').unwrap_or((line, "")) {
            _ if line.is_empty() => events.push(std::mem::take(&mut data).join("\n")),
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ => {}
        }
    }
    events.retain(|data| !data.is_empty());
    events
}
