//! JSON from an authorization server, read so that each error names its field and quotes nothing.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde_json::{Map, Value};

use super::address::Link;
use super::{Error, Response, Scopes, Secret};

pub(super) struct Document {
    name: &'static str,
    fields: Map<String, Value>,
}

impl Document {
    pub(super) fn parse(name: &'static str, body: &[u8]) -> Option<Self> {
        Some(Self { name, fields: serde_json::from_slice(body).ok()? })
    }

    /// Reads the answer to a POST that asked for `what` and carried the secrets `sent`.
    pub(super) fn answer(
        name: &'static str,
        what: &'static str,
        (link, sent): (&Link, &[Secret]),
        response: &Response,
    ) -> Result<Self, Error> {
        let failed = |note| link.unavailable(format!("HTTP {}{note}", response.status));
        if response.is_transient() {
            return Err(failed(""));
        }
        let document = Self::parse(name, &response.body).ok_or_else(|| failed(", not JSON"))?;
        let text = |field| document.get(field).and_then(Value::as_str).filter(|it| !it.is_empty());
        // Some servers send errors with status 200.
        match text("error") {
            Some("server_error" | "temporarily_unavailable" | "slow_down") => {
                Err(failed(", try again later"))
            }
            Some(code) => {
                Err(Error::refused(what, code, text("error_description").unwrap_or(""), sent))
            }
            None if response.is_success() => Ok(document),
            None => Err(failed("")),
        }
    }

    pub(super) fn invalid(&self, field: &'static str, problem: impl Into<String>) -> Error {
        Error::field(self.name, field, problem)
    }

    pub(super) fn missing(&self, field: &'static str) -> Error {
        self.invalid(field, "is missing")
    }

    fn get(&self, field: &str) -> Option<&Value> {
        self.fields.get(field).filter(|value| !value.is_null())
    }

    /// An empty string counts as none.
    pub(super) fn text(&self, field: &'static str) -> Result<Option<&str>, Error> {
        let Some(value) = self.get(field) else { return Ok(None) };
        let text = value.as_str().ok_or_else(|| self.invalid(field, "is not a string"))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub(super) fn required(&self, field: &'static str) -> Result<&str, Error> {
        self.text(field)?.ok_or_else(|| self.missing(field))
    }

    pub(super) fn link(&self, field: &'static str) -> Result<Option<Link>, Error> {
        self.text(field)?.map(|text| Link::parse(self.name, field, text)).transpose()
    }

    pub(super) fn list(&self, field: &'static str) -> Result<Vec<&str>, Error> {
        let Some(value) = self.get(field) else { return Ok(Vec::new()) };
        let items = value.as_array().and_then(|items| items.iter().map(Value::as_str).collect());
        items.ok_or_else(|| self.invalid(field, "is not a list of strings"))
    }

    /// Scopes as a list or as one string; servers use both for the same field.
    pub(super) fn scopes(&self, field: &'static str) -> Result<Scopes, Error> {
        match self.get(field) {
            Some(Value::String(names)) => Ok(names.as_str().into()),
            _ => Ok(self.list(field)?.into_iter().collect()),
        }
    }

    pub(super) fn flag(&self, field: &'static str) -> Result<bool, Error> {
        let flag = self.get(field).map_or(Some(false), Value::as_bool);
        flag.ok_or_else(|| self.invalid(field, "is not true or false"))
    }

    /// A positive number, perhaps in quotes. Anything else means "no limit known".
    pub(super) fn seconds(&self, field: &str) -> Option<u64> {
        let value = self.get(field)?;
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        Some(number as u64).filter(|&seconds| seconds > 0)
    }
}
