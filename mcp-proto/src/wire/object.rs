use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use bytes::Bytes;
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::json::{on_one_line_if_valid, text_of};
use super::{Json, JsonError, write};

/// A JSON object whose members can be reached without reading it again.
///
/// Of two members with one name the last counts, as in JavaScript and Python.
#[derive(Clone)]
pub struct Object {
    json: Json,
    members: Vec<Member>,
}

/// Where a member's quoted key and its value lie. Offsets are narrow because a peer chooses how
/// many members there are.
#[derive(Clone, Debug)]
pub(super) struct Member {
    key: Range<u32>,
    value: Range<u32>,
}

impl Object {
    /// `{}`.
    pub const fn new() -> Self {
        Self { json: Json::trusted(Bytes::from_static(b"{}")), members: Vec::new() }
    }

    /// Checks that `text` is one JSON object.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, JsonError> {
        Self::index(Json::trusted(on_one_line_if_valid(text.into())))
    }

    /// Serializes `value`, which must come out as an object.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        Self::index(Json::encode(value)?)
    }

    /// Deserializes the whole object. `T` may borrow from it.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, JsonError> {
        self.json.decode()
    }

    /// The member `key`.
    pub fn get(&self, key: &str) -> Option<Json> {
        self.raw(key).map(|value| Json::trusted(self.json.buffer().slice_ref(value)))
    }

    /// The member `key`, if it is a string.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        text_of(self.raw(key)?)
    }

    /// The member `key`, if it is an object.
    pub fn object(&self, key: &str) -> Option<Self> {
        Self::index(self.get(key)?).ok()
    }

    /// Deserializes the member `key`. An absent member and `null` both give `None`.
    pub fn field<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>, JsonError> {
        self.raw(key).map_or(Ok(None), |value| serde_json::from_slice(value).map_err(JsonError))
    }

    /// Whether there is a member `key` that is not `null`.
    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some_and(|value| value != b"null")
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, Json)> {
        self.raw_members().filter_map(|(key, value)| {
            Some((text_of(key)?, Json::trusted(self.json.buffer().slice_ref(value))))
        })
    }

    /// The object as a value.
    pub fn as_json(&self) -> &Json {
        &self.json
    }

    /// The JSON text.
    pub fn as_bytes(&self) -> &[u8] {
        self.json.as_bytes()
    }

    /// A copy in a buffer of its own; see [`Json::detach`].
    pub fn detach(&self) -> Self {
        Self { json: self.json.detach(), members: self.members.clone() }
    }

    /// The JSON text of the member `key`.
    pub(crate) fn raw(&self, key: &str) -> Option<&[u8]> {
        self.raw_members().rev().find(|(quoted, _)| key_is(quoted, key)).map(|(_, value)| value)
    }

    /// The quoted key and the JSON text of each member whose name is not in `except`.
    pub(super) fn raw_except<'a>(
        &'a self,
        except: &[&str],
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.raw_members().filter(|(quoted, _)| !except.iter().any(|key| key_is(quoted, key)))
    }

    fn raw_members(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        let at = |span: &Range<u32>| &self.as_bytes()[span.start as usize..span.end as usize];
        self.members.iter().map(move |member| (at(&member.key), at(&member.value)))
    }

    pub(super) fn index(json: Json) -> Result<Self, JsonError> {
        let mut reader = serde_json::Deserializer::from_slice(json.as_bytes());
        let members = MembersIn(json.as_bytes()).deserialize(&mut reader).map_err(JsonError)?;
        reader.end().map_err(JsonError)?;
        Ok(Self { json, members })
    }

    /// The object in `buffer` that `members` were read from. serde tells where the members lie
    /// but not where their braces do; only white space can stand between.
    pub(super) fn around(buffer: &Bytes, mut members: Vec<Member>) -> Self {
        let (Some(first), Some(last)) = (members.first(), members.last()) else {
            return Self::new();
        };
        let start = buffer[..first.key.start as usize].trim_ascii_end().len() - 1;
        let end = buffer.len() - buffer[last.value.end as usize..].trim_ascii_start().len() + 1;
        for span in members.iter_mut().flat_map(|member| [&mut member.key, &mut member.value]) {
            *span = span.start - start as u32..span.end - start as u32;
        }
        Self { json: Json::trusted(buffer.slice(start..end)), members }
    }
}

/// Whether a quoted key spells `name`, which it may do with escapes.
pub(super) fn key_is(quoted: &[u8], name: &str) -> bool {
    let inner = &quoted[1..quoted.len() - 1];
    if inner.len() <= name.len() {
        return inner == name.as_bytes() && !inner.contains(&b'\\');
    }
    inner.contains(&b'\\') && text_of(quoted).is_some_and(|key| key == name)
}

/// Reads an object that lies in the given buffer, as the positions of its members.
pub(super) struct MembersIn<'a>(pub(super) &'a [u8]);

impl MembersIn<'_> {
    fn span(&self, part: &RawValue) -> Option<Range<u32>> {
        let start = part.get().as_ptr().addr() - self.0.as_ptr().addr();
        Some(start.try_into().ok()?..(start + part.get().len()).try_into().ok()?)
    }
}

impl<'de> DeserializeSeed<'de> for MembersIn<'de> {
    type Value = Vec<Member>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Member>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for MembersIn<'de> {
    type Value = Vec<Member>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Member>, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let spans = self.span(key).zip(self.span(value));
            let (key, value) = spans.ok_or_else(|| A::Error::custom("an object over 4 GiB"))?;
            members.push(Member { key, value });
        }
        Ok(members)
    }
}

/// Puts an [`Object`] together from parts, without reading them again.
///
/// ```
/// # use mcp_proto::wire::{Object, ObjectWriter};
/// let params = Object::parse(r#"{"name":"files.read","limit":1e400}"#)?;
/// let renamed = ObjectWriter::new().members(&params, &["name"]).string("name", "read").finish();
/// assert_eq!(renamed.to_string(), r#"{"limit":1e400,"name":"read"}"#);
/// # Ok::<(), mcp_proto::wire::JsonError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ObjectWriter {
    text: Vec<u8>,
    members: Vec<Member>,
}

impl ObjectWriter {
    /// Starts an object with no members.
    pub fn new() -> Self {
        Self::with_capacity(128)
    }

    /// Starts an object with room for `bytes` of text.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut text = Vec::with_capacity(bytes);
        text.push(b'{');
        Self { text, members: Vec::new() }
    }

    /// Adds a member.
    pub fn json(self, key: &str, value: &Json) -> Self {
        self.with(key, |out| out.extend_from_slice(value.as_bytes()))
    }

    /// Adds a member that is a string.
    pub fn string(self, key: &str, value: &str) -> Self {
        self.with(key, |out| write::string(out, value))
    }

    /// Adds the members of `object`, apart from those named in `except`.
    pub fn members(self, object: &Object, except: &[&str]) -> Self {
        object.raw_except(except).fold(self, |writer, (key, value)| {
            writer.push(|out| out.extend_from_slice(key), |out| out.extend_from_slice(value))
        })
    }

    /// Ends the object.
    ///
    /// # Panics
    ///
    /// This and the methods that add members panic when the text passes 4 GiB.
    pub fn finish(mut self) -> Object {
        self.text.push(b'}');
        Object { json: Json::trusted(self.text.into()), members: self.members }
    }

    /// Adds a member whose value `write` appends, as valid JSON on one line.
    pub(crate) fn with(self, key: &str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        self.push(|out| write::string(out, key), write)
    }

    fn push(mut self, key: impl FnOnce(&mut Vec<u8>), value: impl FnOnce(&mut Vec<u8>)) -> Self {
        if !self.members.is_empty() {
            self.text.push(b',');
        }
        let key = self.append(key);
        self.text.push(b':');
        let value = self.append(value);
        self.members.push(Member { key, value });
        self
    }

    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<u32> {
        let offset = |text: &[u8]| u32::try_from(text.len()).expect("an object over 4 GiB");
        let start = offset(&self.text);
        write(&mut self.text);
        start..offset(&self.text)
    }
}

impl Default for ObjectWriter {
    fn default() -> Self {
        Self::new()
    }
}

impl Default for Object {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for Object {}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        object.json
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.json, f)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.json, f)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::index(Json::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
