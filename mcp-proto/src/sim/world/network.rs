//! What is on its way between a client and the server.

use alloc::collections::VecDeque;

use bytes::Bytes;

use crate::server::{ConnectionId, ExchangeId};
use crate::wire::{RequestHead, ResponseHead};

/// Both directions of one link.
#[derive(Clone, Debug, Default)]
pub(super) struct Wire {
    pub(super) up: VecDeque<Up>,
    pub(super) down: VecDeque<Down>,
    /// The server's end, from when it has one until it has no more to say or hear.
    pub(super) server: Option<End>,
    pub(super) is_pipe: bool,
    /// The server has asked to read from the pipe.
    pub(super) reading: bool,
    /// The client hears nothing more, apart from what is in `down`.
    pub(super) deaf: bool,
}

/// A connection, and on HTTP one of its exchanges.
pub(super) type End = (ConnectionId, Option<ExchangeId>);

#[derive(Clone, Debug)]
pub(super) enum Up {
    Request(RequestHead, Bytes),
    Bytes(Piece),
    InputEnded,
    Gone,
}

#[derive(Clone, Debug)]
pub(super) enum Down {
    Head(ResponseHead),
    Bytes(Piece),
    End,
    Broken { arrived: bool },
}

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    /// Its writer waits to hear that it was taken.
    pub(super) credited: bool,
    /// It is the first half of what was written, so what follows it comes in another step.
    pub(super) partial: bool,
}

impl Piece {
    pub(super) fn new(bytes: Bytes, credited: bool) -> Self {
        Self { bytes, credited, partial: false }
    }

    fn split(&mut self) -> Self {
        Self { bytes: self.bytes.split_to(self.bytes.len() / 2), credited: false, partial: true }
    }
}

impl Wire {
    pub(super) fn can_go_up(&self) -> bool {
        match self.up.front() {
            Some(Up::Bytes(_) | Up::InputEnded) => self.reading,
            next => next.is_some(),
        }
    }

    pub(super) fn can_split(&self) -> bool {
        matches!(self.up.front(), Some(Up::Bytes(piece)) if piece.bytes.len() > 1)
            || self.down.iter().any(|it| matches!(it, Down::Bytes(piece) if piece.bytes.len() > 1))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.up.is_empty() && self.down.is_empty() && self.server.is_none()
    }

    pub(super) fn split(&mut self) {
        if let Some(Up::Bytes(piece)) = self.up.front_mut() {
            let half = piece.split();
            self.up.push_front(Up::Bytes(half));
        }
        let next = self.down.iter_mut().enumerate().find_map(|(index, it)| match it {
            Down::Bytes(piece) if piece.bytes.len() > 1 => Some((index, piece.split())),
            _ => None,
        });
        if let Some((index, half)) = next {
            self.down.insert(index, Down::Bytes(half));
        }
    }

    pub(super) fn send_down(&mut self, items: impl IntoIterator<Item = Down>) {
        if !self.deaf {
            self.down.extend(items);
        }
    }

    /// The client lets go. A request that has left may still arrive.
    pub(super) fn hang_up(&mut self) {
        self.down.clear();
        self.up.retain(|it| matches!(it, Up::Request(..)));
        if self.server.is_some() || !self.up.is_empty() {
            self.up.push_back(Up::Gone);
        }
        self.deaf = true;
    }

    pub(super) fn cut(&mut self) {
        let arrived = !matches!(self.up.front(), Some(Up::Request(..)));
        self.up.clear();
        self.hang_up();
        self.down.push_back(Down::Broken { arrived });
    }

    /// The server has said its last.
    pub(super) fn close(&mut self, last: impl IntoIterator<Item = Down>) {
        self.send_down(last);
        self.server = None;
        self.up.clear();
    }

    pub(super) fn lose_server(&mut self) {
        self.close([Down::Broken { arrived: true }]);
        self.deaf = true;
    }
}
