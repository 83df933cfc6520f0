//! The one invariant that takes both sides to see.

use alloc::vec::Vec;

use crate::client::{Event, EventKind};
use crate::server::Request;
use crate::sim::messages::continues;
use crate::sim::violation::{Verdict, violated};
use crate::wire::{Json, Object, method};

/// The tool calls that applications have made and no handler has begun.
#[derive(Clone, Debug, Default)]
pub(super) struct ToolCalls(Vec<[Option<Json>; 2]>);

impl ToolCalls {
    pub(super) fn made(&mut self, event: &Event) {
        if let EventKind::Call { request, .. } = &event.0 {
            self.0.extend(first_round(&request.method, &request.params));
        }
    }

    pub(super) fn dispatched(&mut self, request: &Request) -> Verdict {
        let Some(call) = first_round(request.method(), request.params()) else { return Ok(()) };
        match self.0.iter().position(|made| *made == call) {
            Some(index) => drop(self.0.swap_remove(index)),
            None => violated!("a tool runs at most once for a call", "{}", request.params()),
        }
        Ok(())
    }
}

fn first_round(method: &str, params: &Object) -> Option<[Option<Json>; 2]> {
    let is_first = method == method::TOOLS_CALL && !continues(params);
    is_first.then(|| [params.get("name"), params.get("arguments")])
}
