//! Makes the lines of a trace.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use core::any::Any;
use core::fmt;
use core::marker::PhantomData;

use serde::Serialize;

use super::{CONFIG_SLOTS, FORMAT, VERSION};
use crate::machine::Share;
use crate::{Instant, Machine};

/// Makes the lines that are not about one running machine.
///
/// Every line ends in a newline. What [`start`](Self::start) returns must be stored in the order
/// of the calls, since a later start may refer to the config that an earlier one wrote.
#[derive(Default)]
pub struct Encoder {
    machines: u64,
    /// Holding a config keeps its address from being reused by another.
    configs: [Option<Box<dyn Any + Send>>; CONFIG_SLOTS],
    oldest_slot: usize,
}

impl Encoder {
    /// Begins a trace, and returns its first line.
    pub fn new() -> (Self, String) {
        let library = env!("CARGO_PKG_VERSION");
        let header =
            format!(r#"{{"format":"{FORMAT}","version":{VERSION},"library":"{library}"}}"#);
        (Self::default(), header + "\n")
    }

    /// Notes a new machine, and its config unless an earlier machine shares it.
    pub fn start<M: Machine>(&mut self, config: &M::Config) -> (Track<M>, String) {
        let mut lines = String::new();
        let known = self.configs.iter().position(|held| {
            let held = held.as_ref().and_then(|held| held.downcast_ref());
            held.is_some_and(|held| config.is_shared_with(held))
        });
        let slot = known.unwrap_or_else(|| {
            let slot = self.oldest_slot;
            self.oldest_slot = (slot + 1) % CONFIG_SLOTS;
            self.configs[slot] = Some(Box::new(config.clone()));
            lines = format!("{{\"slot\":{slot},\"config\":{}}}\n", to_json(config));
            slot
        });
        self.machines += 1;
        let track = Track { machine: self.machines, idle: false, kind: PhantomData };
        lines += &track.line(format_args!(r#""start":"{}","slot":{slot}"#, M::KIND));
        (track, lines)
    }

    /// Notes that some machines ran without being recorded at all.
    pub fn unrecorded(&self, machines: u64) -> String {
        format!("{{\"unrecorded\":{machines}}}\n")
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("machines", &self.machines).finish_non_exhaustive()
    }
}

/// Makes the lines about one machine.
#[derive(Debug)]
pub struct Track<M> {
    machine: u64,
    /// The last line says that the machine had no action, so another would add nothing.
    idle: bool,
    kind: PhantomData<fn(M)>,
}

impl<M: Machine> Track<M> {
    /// Notes an event. Store the line before the machine handles it, in case that is a crash.
    pub fn event(&mut self, now: Instant, event: &M::Event) -> String {
        self.idle = false;
        self.line(format_args!(r#""at":{},"event":{}"#, to_json(&now), to_json(event)))
    }

    /// Notes what polling `machine` has just returned.
    ///
    /// An empty poll is recorded too: a machine may join what several events caused into one
    /// action, so its actions depend on where it was polled.
    pub fn polled(&mut self, machine: &M, action: Option<&M::Action>) -> Option<String> {
        let was_idle = core::mem::replace(&mut self.idle, action.is_none());
        Some(match (action, machine.poll_timeout()) {
            (Some(action), _) => self.line(format_args!(r#""action":{}"#, to_json(action))),
            (None, _) if was_idle => return None,
            (None, None) => self.line(format_args!(r#""idle":{{}}"#)),
            (None, Some(at)) => self.line(format_args!(r#""idle":{{"until":{}}}"#, to_json(&at))),
        })
    }

    /// Notes that lines about this machine were lost here, so that the rest cannot be checked.
    pub fn gap(&self) -> String {
        self.line(format_args!(r#""gap":true"#))
    }

    /// Notes that the machine is gone, so that a replay can drop its own.
    pub fn end(&self) -> String {
        self.line(format_args!(r#""end":true"#))
    }

    fn line(&self, members: fmt::Arguments<'_>) -> String {
        format!("{{\"machine\":{},{members}}}\n", self.machine)
    }
}

/// A value that cannot be encoded must not take the recorded program down. Its line fails in
/// replay instead, with the reason.
pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value)
        .unwrap_or_else(|error| serde_json::json!(format!("not encodable: {error}")).to_string())
}
