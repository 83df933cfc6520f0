//! The answers to a 2025-03-26 batch, which go out together.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::server::binding::{Lane, Message, Silence};

/// A connection's unfinished batches, and what they hold back between them.
#[derive(Clone, Debug, Default)]
pub(super) struct Batches {
    by_lane: BTreeMap<Lane, Batch>,
    answers: usize,
    bytes: usize,
}

#[derive(Clone, Debug)]
struct Batch {
    unsettled: usize,
    answers: usize,
    /// The answers, without the closing bracket.
    array: Vec<u8>,
    silence: Silence,
}

/// What is left to do on a lane when one of its messages has been dealt with.
pub(super) enum Outcome {
    Waiting,
    Silent(Silence),
    Answers(Vec<u8>),
}

impl Batches {
    pub(super) fn begin(&mut self, lane: Lane, messages: usize) {
        let silence = Silence::Accepted;
        let batch = Batch { unsettled: messages, answers: 0, array: Vec::new(), silence };
        self.by_lane.insert(lane, batch);
    }

    pub(super) fn has(&self, lane: Lane) -> bool {
        self.by_lane.contains_key(&lane)
    }

    pub(super) fn withhold(&mut self, lane: Lane, answer: impl Message) {
        let Some(batch) = self.by_lane.get_mut(&lane) else { return };
        let before = batch.array.len();
        batch.array.push(if before == 0 { b'[' } else { b',' });
        answer(&mut batch.array);
        batch.answers += 1;
        self.answers += 1;
        self.bytes += batch.array.len() - before;
    }

    /// Counts one message as dealt with. A lane that has no batch had only that one.
    pub(super) fn settle_one(&mut self, lane: Lane, why: Silence) -> Outcome {
        let Some(mut batch) = self.by_lane.remove(&lane) else { return Outcome::Silent(why) };
        batch.unsettled -= 1;
        if matches!(why, Silence::Cancelled) {
            batch.silence = why;
        }
        if batch.unsettled > 0 {
            self.by_lane.insert(lane, batch);
            return Outcome::Waiting;
        }
        if batch.answers == 0 {
            return Outcome::Silent(batch.silence);
        }
        self.answers -= batch.answers;
        self.bytes -= batch.array.len();
        batch.array.push(b']');
        Outcome::Answers(batch.array)
    }

    /// How many answers wait for the rest of their batch. Their requests are still in flight.
    pub(super) fn answers(&self) -> usize {
        self.answers
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}
