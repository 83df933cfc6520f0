//! Bounds the nesting of valid JSON. serde_json skips a raw value without counting its levels.

use super::Problem;
use super::object::key_is;

/// In a `serde_json::Value`, a string under this key is parsed as JSON with a new depth budget. A
/// peer could chain those until the stack of whoever decodes the payload overflows.
const REPARSED_KEY: &str = "$serde_json::private::RawValue";

pub(super) fn check(text: &[u8], limit: usize) -> Result<(), Problem> {
    if !has_more_brackets(text, limit) && !may_spell_reparsed_key(text) {
        return Ok(());
    }
    let (mut depth, mut rest) = (0_usize, text);
    while let Some(byte) = rest.first() {
        let (token, after) = rest.split_at(if *byte == b'"' { string_length(rest) } else { 1 });
        rest = after;
        match byte {
            b'[' | b'{' if depth == limit => return Err(Problem::TooDeep(limit)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' if rest.trim_ascii_start().starts_with(b":") && key_is(token, REPARSED_KEY) => {
                return Err(Problem::Invalid(["the key ", REPARSED_KEY, " is reserved"].concat()));
            }
            _ => {}
        }
    }
    Ok(())
}

fn has_more_brackets(text: &[u8], limit: usize) -> bool {
    text.len() / 2 > limit && memchr::memchr2_iter(b'[', b'{', text).nth(limit).is_some()
}

fn may_spell_reparsed_key(text: &[u8]) -> bool {
    memchr::memchr2_iter(b'$', b'\\', text).any(|at| {
        text[at..].starts_with(REPARSED_KEY.as_bytes()) || text[at..].starts_with(b"\\u00")
    })
}

/// The length of the string that `text` starts with, quotes included.
fn string_length(text: &[u8]) -> usize {
    let mut length = 1;
    while let Some(at) = memchr::memchr2(b'"', b'\\', &text[length..]) {
        length += at + 1;
        if text[length - 1] == b'"' {
            break;
        }
        length += 1;
    }
    length
}
