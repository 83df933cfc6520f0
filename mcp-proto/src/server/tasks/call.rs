//! The request that a task carries out, with the input that it has gathered.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

use super::TaskTicket;
use crate::server::ids::CallKey;
use crate::server::request::Parts;
use crate::server::{DispatchId, Principal, Request};
use crate::wire::{Object, ObjectWriter, ProtocolVersion, meta};

pub(super) const ANSWERS: &str = "inputResponses";
pub(super) const QUESTIONS: &str = "inputRequests";
const STATE: &str = "requestState";

/// What is left of a request without its connection. Any replica can run it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
pub(super) struct Call {
    pub(super) method: String,
    pub(super) version: ProtocolVersion,
    pub(super) principal: Option<Principal>,
    pub(super) params: Object,
    /// How often the task has asked for input.
    pub(super) round: u32,
}

impl Call {
    /// Copies the params, which would otherwise pin their read buffer for the life of the task.
    pub(super) fn of(request: &Request) -> Self {
        let params = ObjectWriter::new()
            .members(request.params(), &[meta::KEY])
            .json(meta::KEY, request.meta().as_json());
        Self {
            method: request.method().into(),
            version: request.version(),
            principal: request.principal().cloned(),
            params: params.finish(),
            round: 0,
        }
    }

    pub(super) fn request(&self, ticket: TaskTicket) -> Request {
        Request(Arc::new(Parts {
            dispatch: DispatchId { call: CallKey(ticket.0), round: self.round },
            id: ticket.0.into(),
            method: self.method.clone(),
            params: self.params.clone(),
            meta: self.params.object(meta::KEY).unwrap_or_default(),
            version: self.version,
            principal: self.principal.clone(),
            greeting: None,
            headers: None,
        }))
    }

    /// Begins a round. Earlier answers and state last, unless `needs` asks again or has new state.
    pub(super) fn ask(&mut self, needs: &Object) {
        let asked: Vec<_> = needs
            .object(QUESTIONS)
            .iter()
            .flat_map(Object::iter)
            .map(|(key, _)| key.into_owned())
            .collect();
        let asked: Vec<_> = asked.iter().map(String::as_str).collect();
        let answers = ObjectWriter::new().members(&self.answers(), &asked).finish();
        let state = needs.text(STATE).or_else(|| self.params.text(STATE));
        self.params = with_input(&self.params, &answers, state);
        self.round += 1;
    }

    pub(super) fn answer(&mut self, more: &Object) {
        let answers = ObjectWriter::new().members(&self.answers(), &[]).members(more, &[]).finish();
        self.params = with_input(&self.params, &answers, self.params.text(STATE));
    }

    /// A key may be used once in a task's life, and a handler may ask the same question again.
    pub(super) fn wire_key(&self, key: &str) -> String {
        alloc::format!("{}:{key}", self.round)
    }

    fn answers(&self) -> Object {
        self.params.object(ANSWERS).unwrap_or_default()
    }
}

impl Request {
    /// The same request with the `inputResponses` and `requestState` of `other`.
    ///
    /// A task starts from the params as they were sent, since middleware will see them again, and
    /// from the input that a [`Seal`](crate::server::Seal) has opened.
    #[must_use]
    pub fn with_input_of(self, other: &Self) -> Self {
        let answers = other.params().object(ANSWERS).unwrap_or_default();
        let params = with_input(self.params(), &answers, other.request_state());
        self.with_params(params)
    }
}

fn with_input(params: &Object, answers: &Object, state: Option<Cow<'_, str>>) -> Object {
    let mut params = ObjectWriter::new().members(params, &[ANSWERS, STATE]);
    if !answers.is_empty() {
        params = params.json(ANSWERS, answers.as_json());
    }
    state.iter().fold(params, |params, state| params.string(STATE, state)).finish()
}
