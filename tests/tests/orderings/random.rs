//! Long random runs of the whole system. proptest shrinks one that fails.

use std::cell::Cell;

use bytes::Bytes;
use mcp_proto::Machine;
use mcp_proto::client::{self, Backoff, Client, Era, StoreConfig, TransportKind};
use mcp_proto::server::{self, Connection};
use mcp_proto::sim::{Step, Tape};
use mcp_proto::trace::{self, Script};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use serde_json::Value;

use crate::explore::{Outcome, World, announce, caught, check, report};
use crate::system::{Op, System, URIS, client_config, http, server_config};

const CLIENTS: usize = 3;

#[derive(Clone, Debug)]
struct Setup {
    clients: [(TransportKind, Era, bool); CLIENTS],
    /// Caps, backlogs and idle times that a run reaches.
    tight: bool,
}

/// Which step a choice means depends on the state, so any list of them is a run, and shrinks to one.
#[derive(Clone, Debug)]
enum Choice {
    Do(usize, Op),
    Step(Index),
    Fault(Index),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Move {
    Do { client: usize, op: Op },
    Let(Step),
}

impl World for System {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        self.sim.steps().into_iter().map(Move::Let).collect()
    }

    fn describe(next: &Move) -> String {
        match next {
            Move::Do { client, op } => format!("client {client}: {op:?}"),
            Move::Let(step) => step.to_string(),
        }
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        match *next {
            Move::Do { client, op } if self.allows(client, op) => self.perform(client, op),
            Move::Do { .. } => Ok(()),
            Move::Let(step) => self.take(step),
        }
    }

    fn finish(&mut self) -> Outcome {
        System::finish(self)
    }
}

impl Setup {
    fn start(&self, tape: Option<&Tape>) -> System {
        let mut server = server_config();
        if self.tight {
            server.limits.max_subscriptions = 3;
            server.limits.max_subscriptions_per_principal = Some(2);
            server.timeouts.session_idle = server.timeouts.keep_alive;
        }
        let clients = self.clients.iter().enumerate().map(|(index, (transport, era, store))| {
            let mut config = client_config(transport.clone(), *era);
            config.restart = Some(Backoff::default());
            config.seed = index as u64;
            config.cache.store = store.then(|| {
                let mut store = StoreConfig::new("server");
                store.partition = Some(index.to_string().into());
                store
            });
            config
        });
        System::new(server, &clients.collect::<Vec<_>>(), tape)
    }

    /// Drops the moves that a failure does not need. proptest cannot: without one choice, the later
    /// ones mean other steps. The start of its message tells one failure from another.
    fn prune(&self, moves: &mut Vec<Move>) {
        let failure = |moves: &[Move]| {
            let mut system = self.start(None);
            caught(|| {
                moves.iter().try_for_each(|it| system.apply(it)).and_then(|()| system.finish())
            })
            .map_err(|error| error.to_string().chars().take(12).collect::<String>())
        };
        let original = failure(moves);
        for chunk in [64, 16, 4, 1, 1] {
            for start in (0..moves.len()).step_by(chunk).rev() {
                let shorter = [&moves[..start], &moves[moves.len().min(start + chunk)..]].concat();
                if original.is_err() && failure(&shorter) == original {
                    *moves = shorter;
                }
            }
        }
    }

    /// Leaves the moves that it made in `moves`, also when one panics.
    fn run(&self, choices: &[Choice], moves: &mut Vec<Move>, tape: Option<&Tape>) -> Outcome {
        let mut system = self.start(tape);
        for choice in choices {
            let steps = system.moves();
            moves.push(match *choice {
                Choice::Do(client, op) if system.allows(client, op) => Move::Do { client, op },
                Choice::Step(index) if !steps.is_empty() => *index.get(&steps),
                Choice::Fault(index) => Move::Let(*index.get(&system.sim.faults())),
                _ => continue,
            });
            system.apply(moves.last().expect("a move"))?;
        }
        system.finish()
    }
}

fn setups() -> impl Strategy<Value = Setup> {
    let transports = select(vec![http(), TransportKind::Stream, TransportKind::Child]);
    let client = (transports, select(&[Era::Modern, Era::Legacy, Era::Auto][..]), any::<bool>());
    (proptest::array::uniform(client), any::<bool>())
        .prop_map(|(clients, tight)| Setup { clients, tight })
}

fn choices(longest: usize, faulty: bool) -> impl Strategy<Value = Vec<Choice>> {
    let ends = if faulty {
        vec![Op::Reconnect, Op::Reconnect, Op::Close, Op::Shutdown]
    } else {
        vec![Op::Listen]
    };
    let op = prop_oneof![
        12 => select(&["echo", "slow", "ask"][..]).prop_map(Op::Call),
        12 => select(&URIS[..]).prop_map(Op::Read),
        10 => select(&URIS[..]).prop_map(Op::Publish),
        5 => select(&[Op::Listen, Op::Watch][..]),
        8 => (0..8_u64).prop_map(Op::Next),
        5 => (0..12_u64).prop_map(Op::Cancel),
        8 => any::<bool>().prop_map(|oldest| Op::Answer { oldest }),
        1 => Just(Op::ChangeUser),
        1 => select(ends),
    ];
    let choice = prop_oneof![
        30 => any::<Index>().prop_map(Choice::Step),
        10 => (0..CLIENTS, op).prop_map(|(client, op)| Choice::Do(client, op)),
        2 => any::<Index>().prop_map(if faulty { Choice::Fault } else { Choice::Step }),
    ];
    proptest::collection::vec(choice, 0..longest)
}

/// Runs `cases` random runs, and then `also` on the trace of each if it is given.
///
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` replace the count and the fixed seed.
fn run_many(name: &str, cases: u32, faulty: bool, also: Option<fn(&str) -> Outcome>) {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 100, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    let (cases, total) = (config.cases, Cell::new(0));
    let run = |setup: &Setup, choices: &[Choice], moves: &mut Vec<Move>| {
        caught(|| {
            let tape = also.map(|_| Tape::new());
            setup.run(choices, moves, tape.as_ref())?;
            also.zip(tape).map_or(Ok(()), |(also, tape)| also(&tape.text()))
        })
    };
    let verdict =
        TestRunner::new(config).run(&(setups(), choices(600, faulty)), |(setup, choices)| {
            let mut moves = Vec::new();
            run(&setup, &choices, &mut moves)
                .map_err(|error| TestCaseError::fail(error.to_string()))?;
            total.set(total.get() + moves.len());
            Ok(())
        });
    match verdict {
        Ok(()) => {
            announce(&format!("{name:<50} {cases:>9} random runs, {:>16} moves", total.get()))
        }
        Err(TestError::Fail(reason, (setup, choices))) => {
            let mut moves = Vec::new();
            let _ = run(&setup, &choices, &mut moves);
            setup.prune(&mut moves);
            panic!("{reason}\n{setup:?}\n{}", report(name, &moves, |tape| setup.start(tape)));
        }
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn every_call_succeeds_when_only_the_order_varies() {
    run_many("whole system, any order", 40, false, None);
}

#[test]
fn invariants_and_model_hold_under_faults() {
    run_many("whole system, with faults", 200, true, None);
}

#[test]
fn replay_gives_the_same_actions() {
    fn replays(trace: &str) -> Outcome {
        let summary = trace::replay(trace)?;
        check!(summary.is_complete() && summary.running == 0 && summary.actions > 0, "{summary:?}");
        Ok(())
    }
    run_many("replay of the whole system", 30, true, Some(replays));
}

#[test]
fn any_split_of_the_bytes_gives_the_same_actions() {
    fn splits_alike(trace: &str) -> Outcome {
        for line in trace.lines().filter(|line| line.contains(r#""start":"#)) {
            let start: Value = serde_json::from_str(line)?;
            let machine = start["machine"].as_u64().ok_or("a machine")?;
            match start["start"].as_str() {
                Some(Client::KIND) => split_alike::<Client>(trace, machine, split_for_client)?,
                Some(Connection::KIND)
                    if trace.contains(&format!(r#"{{"machine":{machine},"action":"read"}}"#)) =>
                {
                    split_alike::<Connection>(trace, machine, split_for_server)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
    run_many("splits of every read", 30, true, Some(splits_alike));
}

/// Takes an event as JSON, and returns the same bytes in pieces if it holds any.
type Split<E> = fn(&Value) -> Option<Vec<E>>;

fn split_alike<M: Machine<Action: PartialEq>>(
    trace: &str,
    machine: u64,
    split: Split<M::Event>,
) -> Outcome {
    let whole = Script::<M>::from_trace(trace, machine)?;
    let mut cut = whole.clone();
    for batch in &mut cut.batches {
        let pieces = batch.drain(..).flat_map(|(now, event)| {
            let pieces = serde_json::to_value(&event).ok().and_then(|json| split(&json));
            pieces.unwrap_or_else(|| vec![event]).into_iter().map(move |piece| (now, piece))
        });
        *batch = pieces.collect();
    }
    let ((_, whole), (_, cut)) = (whole.run(), cut.run());
    let difference = whole.iter().zip(&cut).find(|(whole, cut)| whole != cut);
    check!(whole == cut, "machine {machine} differs when its input is split: {difference:?}");
    Ok(())
}

/// The sizes follow from the text, so they vary with the run and shrink with it.
fn pieces(text: &Value) -> Option<impl Iterator<Item = Bytes>> {
    let mut rest = Bytes::from(text.as_str()?.to_owned());
    let sizes = [1, rest.len() % 7 + 1, 2, rest.len() % 61 + 1].into_iter().cycle();
    Some(
        sizes
            .map_while(move |size| (!rest.is_empty()).then(|| rest.split_to(size.min(rest.len())))),
    )
}

fn split_for_client(event: &Value) -> Option<Vec<client::Event>> {
    if let Some(pipe) = event["read"]["pipe"].as_u64().map(client::PipeId) {
        return Some(
            pieces(&event["read"]["bytes"])?.map(|it| client::Event::read(pipe, it)).collect(),
        );
    }
    let exchange = client::ExchangeId(event["body"]["exchange"].as_u64()?);
    Some(pieces(&event["body"]["bytes"])?.map(|it| client::Event::body(exchange, it)).collect())
}

fn split_for_server(event: &Value) -> Option<Vec<server::Event>> {
    Some(pieces(&event["read"])?.map(server::Event::read).collect())
}
