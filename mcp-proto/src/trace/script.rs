use alloc::vec::Vec;

use super::read::lines;
use super::{Entry, Error, Reader};
use crate::{Instant, Machine};

/// What one recorded machine was given, without what it did.
///
/// A trace of an incident holds the wrong actions, so it stops replaying when the fault is mended.
/// A script makes a lasting test of it: run the events, and assert what should have happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Script<M: Machine> {
    /// The machine's config.
    pub config: M::Config,
    /// Its events, up to its end or its first gap. It was polled after each batch.
    pub batches: Vec<Vec<(Instant, M::Event)>>,
}

impl<M: Machine> Script<M> {
    /// Takes the script of the machine with this number out of `trace`.
    pub fn from_trace(trace: impl AsRef<[u8]>, machine: u64) -> Result<Self, Error> {
        let mut reader = Reader::new();
        let (mut config, mut batches, mut batch) = (None, Vec::new(), Vec::new());
        for line in lines(trace.as_ref()) {
            let Some(record) = reader.read(line)? else { continue };
            if record.machine != machine || *record.kind != *M::KIND {
                continue;
            }
            match &record.entry {
                Entry::Start(json) => config = Some(record.decode(json)?),
                Entry::Event(json) => batch.push((record.at, record.decode(json)?)),
                Entry::Action(_) | Entry::Idle(_) if batch.is_empty() => {}
                Entry::Action(_) | Entry::Idle(_) => batches.push(core::mem::take(&mut batch)),
                Entry::Gap | Entry::End => break,
            }
        }
        reader.finish()?;
        batches.extend((!batch.is_empty()).then_some(batch));
        Ok(Self { config: config.ok_or(Error::NoSuchMachine(M::KIND))?, batches })
    }

    /// Runs a new machine through the events, and returns it with all of its actions.
    pub fn run(self) -> (M, Vec<M::Action>) {
        let mut machine = M::new(self.config);
        let mut actions = Vec::new();
        for batch in self.batches {
            for (now, event) in batch {
                machine.handle(now, event);
            }
            actions.extend(core::iter::from_fn(|| machine.poll_action()));
        }
        (machine, actions)
    }
}
