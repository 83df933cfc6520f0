//! A machine as a driver holds it. Time stands still, so no deadline comes during a benchmark.

use std::hint::black_box;
use std::ops::Deref;

use mcp_proto::trace::{Encoder, Track};
use mcp_proto::{Instant, Machine};

#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    Off,
    /// The lines of the trace are made, and thrown away.
    On,
}

impl Recording {
    pub fn encoder(self) -> Option<Encoder> {
        (self == Self::On).then(Encoder::default)
    }
}

pub struct Driven<M> {
    machine: M,
    track: Option<Track<M>>,
}

impl<M: Machine> Driven<M> {
    pub fn new(config: M::Config, encoder: Option<&mut Encoder>) -> Self {
        let track = encoder.map(|encoder| black_box(encoder.start(&config)).0);
        Self { machine: M::new(config), track }
    }

    pub fn handle(&mut self, event: M::Event) {
        if let Some(track) = &mut self.track {
            black_box(track.event(Instant::ZERO, &event));
        }
        self.machine.handle(Instant::ZERO, event);
    }

    pub fn poll_action(&mut self) -> Option<M::Action> {
        let action = self.machine.poll_action();
        if let Some(track) = &mut self.track {
            black_box(track.polled(&self.machine, action.as_ref()));
        }
        if action.is_none() {
            black_box(self.machine.poll_timeout());
        }
        action
    }
}

impl<M> Deref for Driven<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.machine
    }
}
