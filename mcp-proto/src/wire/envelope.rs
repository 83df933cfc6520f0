//! Reads the JSON-RPC envelope and indexes its params or result, in one pass.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use bytes::Bytes;
use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{on_one_line_if_valid, text_of};
use super::object::{Member, MembersIn, key_is};
use super::{
    Json, Malformed, Message, Notification, Object, Problem, Request, RequestId, Response, Shape,
    depth,
};

pub(super) const BOM: &[u8] = b"\xef\xbb\xbf";

/// What one line, SSE event or HTTP body holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// One message.
    Single(Message),
    /// An array of messages, which only 2025-03-26 allows. Read each with [`Message::decode`].
    Batch(Vec<Json>),
}

impl Frame {
    /// Reads a frame that nests at most `max_depth` levels.
    pub fn decode(text: Bytes, max_depth: usize) -> Result<Self, Malformed> {
        let text = normalize(text);
        if !text.starts_with(b"[") {
            return read_message(&text, max_depth).map(Self::Single);
        }
        let batch = Json::parse(text).map_err(|error| Malformed::new(not_json(&error)))?;
        let messages = batch.to_array().filter(|messages| !messages.is_empty());
        messages.map(Self::Batch).ok_or_else(|| Malformed::new(invalid("an empty batch")))
    }
}

impl Message {
    /// Reads one message that nests at most `max_depth` levels. A batch is refused.
    pub fn decode(text: Bytes, max_depth: usize) -> Result<Self, Malformed> {
        read_message(&normalize(text), max_depth)
    }
}

impl Malformed {
    /// Describes a frame past the size limit, of which only the two ends were kept.
    pub(crate) fn too_large(limit: usize, head: &[u8], tail: &[u8]) -> Self {
        let (front, _) = Envelope::read(head.strip_prefix(BOM).unwrap_or(head), Payloads::Skip);
        let mut malformed = front.malformed(Problem::TooLarge(limit));
        malformed.id = malformed.id.or_else(|| trailing_id(tail));
        malformed
    }
}

/// Finds an id that follows the payload. It belongs to the envelope, and not to something inside
/// the payload, exactly when the rest of the frame closes one object.
pub(super) fn trailing_id(tail: &[u8]) -> Option<RequestId> {
    let (before, rest) = tail.split_at(memchr::memmem::rfind(tail, b"\"id\"")?);
    let last_members = Object::parse([b"{", rest].concat()).ok()?;
    RequestId::from_json(last_members.raw("id")?)
        .filter(|_| before.trim_ascii_end().ends_with(b","))
}

fn normalize(text: Bytes) -> Bytes {
    on_one_line_if_valid(if text.starts_with(BOM) { text.slice(BOM.len()..) } else { text })
}

fn read_message(text: &Bytes, max_depth: usize) -> Result<Message, Malformed> {
    let (mut envelope, mut outcome) = Envelope::read(text, Payloads::Index);
    if outcome.as_ref().is_err_and(serde_json::Error::is_data) {
        // A payload is not an object. It may be `null`, and the id may come after it.
        (envelope, outcome) = Envelope::read(text, Payloads::Skip);
    }
    let message = match outcome {
        Err(error) if error.is_data() => Err(match serde_json::from_slice::<&RawValue>(text) {
            Ok(_) => invalid("it is not an object"),
            Err(error) => not_json(&error),
        }),
        Err(error) => Err(not_json(&error)),
        Ok(()) => depth::check(text, max_depth).and_then(|()| envelope.take_message(text)),
    };
    message.map_err(|problem| envelope.malformed(problem))
}

fn not_json(error: &impl fmt::Display) -> Problem {
    Problem::NotJson(error.to_string())
}

fn invalid(reason: impl Into<String>) -> Problem {
    Problem::Invalid(reason.into())
}

#[derive(Clone, Copy)]
enum Payloads {
    Index,
    Skip,
}

enum Payload<'a> {
    Indexed(Vec<Member>),
    Skipped(&'a RawValue),
}

impl Payload<'_> {
    /// The payload, or `None` for a `null`, which some peers write for an absent member.
    fn into_object(self, text: &Bytes, name: &str) -> Result<Option<Object>, Problem> {
        match self {
            Self::Indexed(members) => Ok(Some(Object::around(text, members))),
            Self::Skipped(value) if value.get() == "null" => Ok(None),
            Self::Skipped(value) => match Json::within(text, value).to_object() {
                Some(object) => Ok(Some(object)),
                None => Err(invalid(alloc::format!("\"{name}\" must be an object"))),
            },
        }
    }
}

/// The members read so far. It outlives a failed read, so that a broken frame keeps its id.
struct Envelope<'a> {
    text: &'a [u8],
    payloads: Payloads,
    shape: Shape,
    duplicate: Option<&'static str>,
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    params: Option<Payload<'a>>,
    result: Option<Payload<'a>>,
}

impl<'a> Envelope<'a> {
    fn read(text: &'a [u8], payloads: Payloads) -> (Self, serde_json::Result<()>) {
        let mut envelope = Self {
            text,
            payloads,
            shape: Shape::Unknown,
            duplicate: None,
            jsonrpc: None,
            id: None,
            method: None,
            error: None,
            params: None,
            result: None,
        };
        let mut reader = serde_json::Deserializer::from_slice(text);
        let outcome = reader.deserialize_map(&mut envelope).and_then(|()| reader.end());
        (envelope, outcome)
    }

    fn malformed(&self, problem: Problem) -> Malformed {
        // A number at the very end of the text may have been cut in two.
        let whole = |id: &&[u8]| id.as_ptr_range().end != self.text.as_ptr_range().end;
        let id = self.id.filter(|_| self.duplicate != Some("id")).map(|id| id.get().as_bytes());
        Malformed {
            problem,
            shape: self.shape,
            id: id.filter(whole).and_then(RequestId::from_json),
        }
    }

    fn take_message(&mut self, text: &Bytes) -> Result<Message, Problem> {
        if let Some(name) = self.duplicate {
            return Err(invalid(alloc::format!("\"{name}\" appears twice")));
        }
        if self.jsonrpc.and_then(string).is_none_or(|version| version != "2.0") {
            return Err(invalid("\"jsonrpc\" must be \"2.0\""));
        }
        let read_id = |id: &RawValue| {
            RequestId::from_json(id.get().as_bytes())
                .ok_or_else(|| invalid("\"id\" must be a string or an integer"))
        };
        let present = |value: &&RawValue| value.get() != "null";
        let error = self.error.filter(present);
        let result =
            self.result.take().map(|result| result.into_object(text, "result")).transpose()?;

        if let Some(method) = self.method {
            if error.is_some() || result.flatten().is_some() {
                return Err(invalid("it has both a method and an outcome"));
            }
            let method =
                string(method).ok_or_else(|| invalid("\"method\" must be a string"))?.into();
            let params = self.params.take().map(|params| params.into_object(text, "params"));
            let params = params.transpose()?.flatten().unwrap_or_default();
            return Ok(match self.id {
                Some(id) => Message::Request(Request { id: read_id(id)?, method, params }),
                None => Message::Notification(Notification { method, params }),
            });
        }

        let id = self.id.filter(present).map(read_id).transpose()?;
        Ok(Message::Response(match (result, error) {
            (Some(Some(_)), Some(_)) => return Err(invalid("it has both a result and an error")),
            (_, Some(error)) => {
                let error = Some(error.get()).filter(|error| error.starts_with('{'));
                let error = error.and_then(|error| serde_json::from_str(error).ok());
                let reason = "\"error\" must be an object with an integer code and a message";
                Response::Error { id, error: error.ok_or_else(|| invalid(reason))? }
            }
            (Some(result), None) => Response::Result {
                id: id.ok_or_else(|| invalid("a result needs an id"))?,
                result: result.unwrap_or_default(),
            },
            (None, None) => return Err(invalid("it has no method, result or error")),
        }))
    }

    fn payload<A: MapAccess<'a>>(&self, map: &mut A) -> Result<Payload<'a>, A::Error> {
        match self.payloads {
            Payloads::Index => map.next_value_seed(MembersIn(self.text)).map(Payload::Indexed),
            Payloads::Skip => map.next_value().map(Payload::Skipped),
        }
    }
}

fn string(value: &RawValue) -> Option<alloc::borrow::Cow<'_, str>> {
    text_of(value.get().as_bytes())
}

impl<'de> Visitor<'de> for &mut Envelope<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        const KEYS: [&str; 6] = ["id", "error", "method", "params", "result", "jsonrpc"];
        while let Some(key) = map.next_key::<&RawValue>()? {
            let name = KEYS.into_iter().find(|name| key_is(key.get().as_bytes(), name));
            match (name, self.shape) {
                (Some("method" | "params"), _) => self.shape = Shape::Request,
                (Some("result" | "error"), Shape::Unknown) => self.shape = Shape::Response,
                _ => {}
            }
            let repeated = match name {
                Some("jsonrpc") => self.jsonrpc.replace(map.next_value()?).is_some(),
                Some("id") => self.id.replace(map.next_value()?).is_some(),
                Some("method") => self.method.replace(map.next_value()?).is_some(),
                Some("error") => self.error.replace(map.next_value()?).is_some(),
                Some("params") => self.params.replace(self.payload(&mut map)?).is_some(),
                Some("result") => self.result.replace(self.payload(&mut map)?).is_some(),
                _ => map.next_value::<&RawValue>().map(|_| false)?,
            };
            if repeated && self.duplicate != Some("id") {
                self.duplicate = name;
            }
        }
        Ok(())
    }
}
