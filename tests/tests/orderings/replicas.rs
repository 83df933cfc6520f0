//! Replicas, with a bus and a lease store that are late and fail.

use std::mem::discriminant;

use mcp_proto::sim::{Fleet, FleetStep, Tape};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::explore::{Outcome, World, explore};

#[derive(Clone, Copy, Debug)]
enum Move {
    Listen(usize, &'static str),
    LeaveOldest,
    Publish(usize),
    Let(FleetStep),
    Fault(FleetStep),
}

/// The moves of `script` in their order, among all steps and one fault like those in `faults`.
#[derive(Clone)]
struct Play {
    fleet: Fleet,
    script: &'static [Move],
    faults: &'static [FleetStep],
}

impl World for Play {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let allowed =
            |it: &FleetStep| self.faults.iter().any(|kind| discriminant(kind) == discriminant(it));
        let faults = self.fleet.faults().into_iter().filter(allowed).map(Move::Fault);
        let steps = self.fleet.steps().into_iter().map(Move::Let);
        self.script.first().copied().into_iter().chain(steps).chain(faults).collect()
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        match next {
            Move::Let(_) => {}
            Move::Fault(_) => self.faults = &[],
            _ => self.script = &self.script[1..],
        }
        perform(&mut self.fleet, *next)
    }

    fn finish(&mut self) -> Outcome {
        Ok(self.fleet.finish()?)
    }
}

fn perform(fleet: &mut Fleet, next: Move) -> Outcome {
    Ok(match next {
        Move::Listen(replica, principal) => fleet.listen(replica, principal.into()),
        Move::LeaveOldest => fleet.listens().first().map_or(Ok(()), |&listen| fleet.leave(listen)),
        Move::Publish(replica) => fleet.publish(replica),
        Move::Let(step) | Move::Fault(step) => fleet.take(step),
    }?)
}

#[test]
fn two_replicas_race_for_the_last_slot() {
    use FleetStep::{Drop, Fail, Forget, Kill, Timer};
    let start = |tape: Option<&Tape>| Play {
        fleet: Fleet::new(2, 1, tape).unwrap(),
        script: &[Move::Listen(0, "ann"), Move::Listen(1, "ann"), Move::LeaveOldest],
        faults: &[Timer, Fail(0), Drop(0), Forget, Kill(0)],
    };
    explore("replicas: one slot, a late or failing store", 6, start).require(4_000);
}

#[test]
fn changes_cross_a_bus_that_fails() {
    use FleetStep::{Cut, Drop, Fail, Kill, Lose, Repeat, Timer};
    let start = |tape: Option<&Tape>| {
        let mut fleet = Fleet::new(2, 1, tape).unwrap();
        fleet.listen(1, "ann".into()).and_then(|()| fleet.settle()).unwrap();
        Play {
            fleet,
            script: &[Move::Publish(0), Move::Publish(0)],
            faults: &[Timer, Fail(0), Drop(0), Lose(0), Repeat(0), Cut(0), Kill(0)],
        }
    };
    explore("replicas: two changes, a late or failing bus", 6, start).require(3_000);
}

/// Which step a choice means depends on the state, so any list of them is a run.
#[derive(Clone, Debug)]
enum Choice {
    Do(Move),
    Step(Index),
    Fault(Index),
    Settle,
}

fn choices() -> impl Strategy<Value = Vec<Choice>> {
    let choice = prop_oneof![
        30 => any::<Index>().prop_map(Choice::Step),
        4 => any::<Index>().prop_map(Choice::Fault),
        1 => Just(Choice::Settle),
        4 => Just(Choice::Do(Move::Let(FleetStep::Timer))),
        5 => (0..3_usize, select(&["ann", "bob"][..])).prop_map(|(at, who)| Choice::Do(Move::Listen(at, who))),
        2 => Just(Choice::Do(Move::LeaveOldest)),
        5 => (0..3_usize).prop_map(|at| Choice::Do(Move::Publish(at))),
    ];
    proptest::collection::vec(choice, 0..300)
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    #[test]
    fn three_replicas_recover_from_any_faults(choices in choices()) {
        let mut fleet = Fleet::new(3, 2, None)?;
        for choice in choices {
            let steps = fleet.steps();
            let next = match choice {
                Choice::Do(next) => next,
                Choice::Step(_) if steps.is_empty() => continue,
                Choice::Step(index) => Move::Let(*index.get(&steps)),
                Choice::Fault(index) => Move::Fault(*index.get(&fleet.faults())),
                Choice::Settle => {
                    fleet.settle()?;
                    continue;
                }
            };
            perform(&mut fleet, next).map_err(|error| TestCaseError::fail(error.to_string()))?;
        }
        fleet.finish()?;
    }
}
