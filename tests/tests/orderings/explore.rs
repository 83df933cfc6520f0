//! Runs every ordering of a scenario, and reports the shortest one that fails.

use std::fmt::{Debug, Write as _};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::time::Instant;

use mcp_proto::sim::Tape;

pub(crate) type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Fails the ordering unless the condition holds.
macro_rules! check {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+).into());
        }
    };
}
pub(crate) use check;

/// A state of a scenario, and the moves that can come next.
pub(crate) trait World: Clone {
    type Move: Clone + Debug;

    fn moves(&self) -> Vec<Self::Move>;

    fn describe(next: &Self::Move) -> String {
        format!("{next:?}")
    }

    fn apply(&mut self, next: &Self::Move) -> Outcome;

    /// Lets everything run out without further faults, and checks what is left.
    fn finish(&mut self) -> Outcome;
}

/// How much a search ran.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    /// Distinct sequences of moves that were run to their end or to the depth, and then finished.
    /// Their prefixes are not counted, and none is skipped for reaching a known state.
    orderings: u64,
    moves: u64,
    longest: usize,
}

impl Count {
    pub(crate) fn require(self, orderings: u64) {
        assert!(self.orderings >= orderings, "the scenario has shrunk to {self:?}");
    }
}

/// Runs every ordering of up to `depth` moves from the world that `start` makes.
pub(crate) fn explore<W: World>(
    name: &str,
    depth: usize,
    start: impl Fn(Option<&Tape>) -> W,
) -> Count {
    let began = Instant::now();
    let search = |depth| {
        let (mut count, mut path) = (Count::default(), Vec::new());
        match caught(|| descend(start(None), depth, &mut path, &mut count)) {
            Ok(()) => Ok(count),
            Err(_) => Err(path),
        }
    };
    match search(depth) {
        Ok(count) => {
            let Count { orderings, moves, longest } = count;
            let seconds = began.elapsed().as_secs_f64();
            announce(&format!(
                "{name:<50} {orderings:>9} orderings, depth {longest:>2}, {moves:>9} moves, {seconds:>5.1} s"
            ));
            count
        }
        Err(path) => {
            let shortest = (0..path.len()).find_map(|depth| search(depth).err()).unwrap_or(path);
            panic!("{}", report(name, &shortest, start));
        }
    }
}

/// On a failure, `path` is left holding the moves that led to it.
fn descend<W: World>(
    mut world: W,
    depth: usize,
    path: &mut Vec<W::Move>,
    count: &mut Count,
) -> Outcome {
    let mut moves = if path.len() < depth { world.moves() } else { Vec::new() };
    let Some(last) = moves.pop() else {
        count.orderings += 1;
        count.longest = count.longest.max(path.len());
        return world.finish();
    };
    let mut follow = |mut world: W, next: W::Move| {
        count.moves += 1;
        path.push(next.clone());
        world.apply(&next)?;
        descend(world, depth, path, count)?;
        path.pop();
        Outcome::Ok(())
    };
    for next in moves {
        follow(world.clone(), next)?;
    }
    follow(world, last)
}

/// Runs a failing ordering again on tape, writes the trace, and tells what happened.
pub(crate) fn report<W: World>(
    name: &str,
    ordering: &[W::Move],
    start: impl Fn(Option<&Tape>) -> W,
) -> String {
    let tape = Tape::new();
    let mut text = format!("{name} fails in this order:\n");
    let outcome = caught(|| {
        let mut world = start(Some(&tape));
        for (index, next) in ordering.iter().enumerate() {
            writeln!(text, "  {:>2}. {}", index + 1, W::describe(next))?;
            world.apply(next)?;
        }
        text += "      (and then everything runs out)\n";
        world.finish()
    });
    let failure = outcome.err().map_or("it passed when run again".into(), |it| it.to_string());
    let file = name.replace([':', ','], "").replace(' ', "-") + ".jsonl";
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(file);
    std::fs::write(&path, tape.text()).expect("the trace of the failure can be written");
    format!("{text}{failure}\nsee it with: mcp-replay --timeline {}", path.display())
}

/// A machine's panic is a failure like any other, and deserves its ordering.
pub(crate) fn caught(run: impl FnOnce() -> Outcome) -> Outcome {
    panic::catch_unwind(AssertUnwindSafe(run))
        .unwrap_or_else(|_| Err("a panic, shown above".into()))
}

/// Prints past the test harness, which would hide what a passing test says.
pub(crate) fn announce(line: &str) {
    let line = format!("{line}\n");
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).expect("stderr is open");
}
