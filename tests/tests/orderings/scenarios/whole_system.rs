//! Scenarios for a real client against a real server, with every delivery a move of its own.

use std::collections::VecDeque;

use mcp_proto::client::{self, Era, ErrorKind, StoreConfig, TransportKind};
use mcp_proto::sim::{Step, Tape};

use crate::explore::{Outcome, World, check, explore};
use crate::system::{Op, System, URIS, client_config, http, server_config};

#[derive(Clone, Copy, Debug)]
enum Move {
    Do(Op),
    Let(Step),
    Fault(Step),
}

#[derive(Clone)]
struct Play {
    system: System,
    /// Each thread keeps its own order.
    threads: Vec<VecDeque<Op>>,
    is_fault: fn(&Step) -> bool,
    faults_left: usize,
    at_rest: fn(&System) -> Outcome,
}

impl Play {
    /// A client that has connected and done `before`, with nothing under way.
    fn new(config: client::Config, before: &[Op], threads: &[&[Op]], tape: Option<&Tape>) -> Self {
        let mut system = System::new(server_config(), &[config], tape);
        system.settle().unwrap();
        for op in before {
            system.perform(0, *op).and_then(|()| system.settle()).unwrap();
        }
        let threads = threads.iter().map(|ops| ops.iter().copied().collect()).collect();
        Self { system, threads, is_fault: |_| false, faults_left: 0, at_rest: |_| Ok(()) }
    }

    fn starting(mut self, ops: &[Op]) -> Self {
        ops.iter().for_each(|op| self.system.perform(0, *op).unwrap());
        self
    }

    fn with_faults(self, faults_left: usize, is_fault: fn(&Step) -> bool) -> Self {
        Self { faults_left, is_fault, ..self }
    }
}

impl World for Play {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let ops = self.threads.iter().filter_map(|thread| thread.front().copied());
        let mut moves: Vec<_> = ops.filter(|op| self.system.allows(0, *op)).map(Move::Do).collect();
        moves.extend(self.system.sim.steps().into_iter().map(Move::Let));
        if self.faults_left > 0 {
            moves.extend(
                self.system.sim.faults().into_iter().filter(self.is_fault).map(Move::Fault),
            );
        }
        moves
    }

    fn describe(next: &Move) -> String {
        match next {
            Move::Do(op) => format!("{op:?}"),
            Move::Let(step) | Move::Fault(step) => step.to_string(),
        }
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        match *next {
            Move::Do(op) => {
                self.threads.iter_mut().find(|it| it.front() == Some(&op)).map(VecDeque::pop_front);
                self.system.perform(0, op)
            }
            Move::Let(step) => self.system.take(step),
            Move::Fault(step) => {
                self.faults_left -= 1;
                self.system.take(step)
            }
        }
    }

    fn finish(&mut self) -> Outcome {
        self.system.settle()?;
        (self.at_rest)(&self.system)?;
        self.system.finish()
    }
}

#[test]
fn session_expiry_under_concurrent_calls() {
    fn one_new_session_and_no_call_lost(system: &System) -> Outcome {
        let app = system.app(0);
        check!(app.connections <= 2, "one lost session led to {} in all", app.connections);
        // The session went while the call was in it, so the call may have run.
        let excused =
            |it: &&client::Error| it.may_have_run && matches!(it.kind, ErrorKind::Transport(_));
        let lost = app.failures.iter().find(|it| !excused(it));
        check!(lost.is_none(), "a call that was refused should be sent again: {lost:?}");
        Ok(())
    }

    let start = |tape: Option<&Tape>| {
        let mut config = client_config(http(), Era::Legacy);
        config.standalone_stream = false;
        let play = Play::new(config, &[], &[&[Op::Call("echo")]], tape)
            .starting(&[Op::Call("echo"), Op::Call("echo")])
            .with_faults(1, |step| matches!(step, Step::Evict(_)));
        Play { at_rest: one_new_session_and_no_call_lost, ..play }
    };
    explore("session expiry under three calls", 6, start).require(3_000);
}

/// A resource is cached, and call 1 is a listen that covers it.
fn listen(transport: &TransportKind, is_open: bool, tape: Option<&Tape>) -> Play {
    let threads: [&[Op]; 4] = [
        &[Op::Publish(URIS[0]), Op::Shutdown],
        &[Op::Next(1), Op::Read(URIS[0])],
        &[Op::Cancel(1)],
        &[Op::Close],
    ];
    let ops = [Op::Read(URIS[0]), Op::Listen];
    let (before, starting) = ops.split_at(if is_open { 2 } else { 1 });
    let config = client_config(transport.clone(), Era::Modern);
    Play::new(config, before, &threads, tape).starting(starting)
}

#[test]
fn acknowledgement_change_cancel_and_close_on_a_listen() {
    for (name, transport) in [("over HTTP", http()), ("on a pipe", TransportKind::Stream)] {
        let name = format!("listen {name}: ack, change, cancel, close");
        explore(&name, 6, |tape| listen(&transport, false, tape)).require(4_000);
    }
}

#[test]
fn change_read_cancel_and_close_on_an_open_listen() {
    for (name, transport) in [("over HTTP", http()), ("on a pipe", TransportKind::Stream)] {
        let name = format!("open listen {name}: change, read, close");
        explore(&name, 6, |tape| listen(&transport, true, tape)).require(4_000);
    }
}

#[test]
fn input_rounds_with_cancellation_timeouts_and_cuts() {
    for (name, era) in [("modern", Era::Modern), ("legacy", Era::Legacy)] {
        let start = |tape: Option<&Tape>| {
            let threads: [&[Op]; 3] = [
                &[Op::Answer { oldest: true }, Op::Answer { oldest: true }],
                &[Op::Answer { oldest: false }],
                &[Op::Cancel(0)],
            ];
            let mut config = client_config(http(), era);
            config.standalone_stream = false;
            Play::new(config, &[], &threads, tape)
                .starting(&[Op::Call("ask")])
                .with_faults(2, |step| matches!(step, Step::Timer | Step::Cut(_)))
        };
        explore(&format!("input round, {name}: cancel, timeout, cut"), 7, start).require(300);
    }
}

#[test]
fn external_store_that_is_late_or_fails() {
    let start = |tape: Option<&Tape>| {
        let mut config = client_config(TransportKind::Stream, Era::Modern);
        let mut store = StoreConfig::new("server");
        store.partition = Some("ann".into());
        // With nothing in memory, every read goes to the store.
        (config.cache.store, config.cache.max_bytes) = (Some(store), 0);
        let threads: [&[Op]; 2] = [&[Op::Publish(URIS[0])], &[Op::Read(URIS[0]); 2]];
        Play::new(config, &[Op::Listen, Op::Read(URIS[0])], &threads, tape)
            .with_faults(1, |step| matches!(step, Step::StoreFails(..)))
    };
    explore("external store: late and failed answers", 8, start).require(7_000);
}
