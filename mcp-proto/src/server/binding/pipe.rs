//! A byte stream: one message a line, in both directions.

use alloc::collections::VecDeque;

use bytes::Bytes;

use super::{Message, Outlet};
use crate::server::{Action, Limits};
use crate::wire::{LineDecoder, Malformed};

/// Output is handed over at this size even while more input waits.
const FULL_WRITE: usize = 64 << 10;

/// What a pipe has next.
pub(crate) enum Input {
    Line(Result<Bytes, Malformed>),
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reading {
    Idle,
    Asked,
    /// The stream has ended, behind what is still unread.
    Ending,
    Over,
}

#[derive(Clone, Debug)]
pub(crate) struct Pipe {
    unread: VecDeque<Bytes>,
    lines: LineDecoder,
    reading: Reading,
    outlet: Outlet,
    max_unsent: usize,
}

impl Pipe {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            unread: VecDeque::new(),
            lines: LineDecoder::new(limits.max_message_bytes),
            reading: Reading::Idle,
            outlet: Outlet::default(),
            max_unsent: limits.max_unsent_bytes,
        }
    }

    pub(crate) fn read(&mut self, bytes: Bytes) {
        if matches!(self.reading, Reading::Idle | Reading::Asked) {
            self.reading = Reading::Idle;
            self.unread.push_back(bytes);
        }
    }

    pub(crate) fn end_input(&mut self) {
        if self.reading != Reading::Over {
            self.reading = Reading::Ending;
        }
    }

    /// Whether more can still come from the client.
    pub(crate) fn is_reading(&self) -> bool {
        self.reading != Reading::Over
    }

    pub(crate) fn written(&mut self) {
        self.outlet.credit();
    }

    /// Lines are taken one at a time, as the driver polls. So requests that a handler answers at
    /// once never pile up, and a client that does not read is not read from.
    pub(crate) fn next_input(&mut self) -> Option<Input> {
        let can_write = !self.outlet.is_lent() && self.outlet.len() >= FULL_WRITE;
        if can_write || self.is_congested() {
            return None;
        }
        while let Some(bytes) = self.unread.front_mut() {
            if let Some(line) = self.lines.decode(bytes) {
                return Some(Input::Line(line));
            }
            self.unread.pop_front();
        }
        if self.reading != Reading::Ending {
            return None;
        }
        self.lines.finish().map(Input::Line).or_else(|| {
            self.reading = Reading::Over;
            Some(Input::Ended)
        })
    }

    pub(super) fn send(&mut self, message: impl Message) {
        self.outlet.append(|out| {
            message(out);
            out.push(b'\n');
        });
    }

    pub(super) fn poll_action(&mut self) -> Option<Action> {
        if let Some(bytes) = self.outlet.lend() {
            return Some(Action::Write(bytes));
        }
        (self.reading == Reading::Idle && self.unread.is_empty() && !self.is_congested()).then(
            || {
                self.reading = Reading::Asked;
                Action::Read
            },
        )
    }

    pub(super) fn close(&mut self) {
        self.reading = Reading::Over;
        self.unread.clear();
        self.lines.finish();
        if self.outlet.is_lent() {
            // The reader has stalled, and will not get the rest.
            self.outlet.take();
        }
    }

    pub(super) fn outlet(&self) -> &Outlet {
        &self.outlet
    }

    pub(super) fn buffered(&self) -> usize {
        self.outlet.len()
            + self.lines.buffered()
            + self.unread.iter().map(Bytes::len).sum::<usize>()
    }

    fn is_congested(&self) -> bool {
        self.outlet.len() > self.max_unsent
    }
}
