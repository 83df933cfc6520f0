//! Replays a trace, and shows it as a timeline or a sequence diagram.

mod follow;
mod row;
#[cfg(test)]
mod tests;
mod view;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use mcp_proto::trace::{self, Reader, Replay, Summary};

use self::follow::{Follower, Target};
use self::row::Rows;
use self::view::{Style, View, printable};

/// A file with no line breaks is refused after this much, and not read whole.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// Feeds a trace's events to new machines, and reports the first action that differs.
#[derive(Debug, Parser)]
#[command(
    name = "mcp-replay",
    version,
    after_help = "Exit status: 0 if no action differs, 1 if one does, 2 if the trace cannot be read."
)]
struct Options {
    /// The trace, or - for standard input
    file: PathBuf,
    /// Print every event and action, a line each
    #[arg(long, short)]
    timeline: bool,
    /// Print a Mermaid sequence diagram
    #[arg(long, conflicts_with = "timeline")]
    mermaid: bool,
    /// Show only the client's call N, and what a server in the trace did for it
    #[arg(long, value_name = "N")]
    call: Option<u64>,
    /// Show only the request with this JSON-RPC id
    #[arg(long, value_name = "ID", conflicts_with = "call", allow_hyphen_values = true)]
    request: Option<String>,
    /// Show only machine N; with --call or --request, look for it only there
    #[arg(long, value_name = "N")]
    machine: Option<u64>,
    /// Do not shorten long lines
    #[arg(long)]
    full: bool,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Input(io::Error),
    #[error("cannot write: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Trace(#[from] trace::Error),
    #[error("the trace has no such call, request or machine")]
    NothingShown,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = open(&options.file).and_then(|input| run(&options, input, &mut out));
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    drop(out);
    if !matches!(&failure, Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
        for line in format!("{}: {failure}", options.file.display()).lines() {
            eprintln!("{}", printable(line));
        }
    }
    ExitCode::from(failure.status())
}

fn open(file: &Path) -> Result<Box<dyn BufRead>, Failure> {
    Ok(match file.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => Box::new(BufReader::new(File::open(file).map_err(Failure::Input)?)),
    })
}

fn run(options: &Options, mut input: impl BufRead, out: &mut impl Write) -> Result<(), Failure> {
    let mut view = options.style().map(|style| View::new(style, options.full));
    let mut follower = Follower::new(options.target(), options.machine);
    let (mut reader, mut replay, mut rows) = (Reader::new(), Replay::new(), Rows::default());

    let mut verdict = Ok(());
    let (mut line, mut limit) = (Vec::new(), MAX_HEADER_BYTES);
    while input.by_ref().take(limit).read_until(b'\n', &mut line).map_err(Failure::Input)? > 0 {
        if let Some(record) = reader.read(&line)? {
            if let Some(view) = &mut view
                && let Some(row) = rows.of(&record).and_then(|row| follower.select(row))
            {
                view.show(out, &row)?;
            }
            // What follows a difference is still worth showing, but not worth comparing.
            verdict = verdict.and_then(|()| replay.check(&record));
            if verdict.is_err() && view.is_none() {
                break;
            }
        }
        line.clear();
        limit = u64::MAX;
    }
    out.flush()?;
    verdict?;

    let report = report(&reader.finish()?);
    match view {
        Some(view) if view.is_empty() && options.narrows() => return Err(Failure::NothingShown),
        Some(_) => eprint!("{report}"),
        None => out.write_all(report.as_bytes())?,
    }
    Ok(out.flush()?)
}

impl Failure {
    fn status(&self) -> u8 {
        if matches!(self, Self::Trace(trace::Error::Differs(_))) { 1 } else { 2 }
    }
}

impl Options {
    fn target(&self) -> Option<Target> {
        self.call.map(Target::Call).or_else(|| self.request.clone().map(Target::Request))
    }

    fn narrows(&self) -> bool {
        self.target().is_some() || self.machine.is_some()
    }

    fn style(&self) -> Option<Style> {
        let timeline = (self.timeline || self.narrows()).then_some(Style::Timeline);
        self.mermaid.then_some(Style::Mermaid).or(timeline)
    }
}

fn report(summary: &Summary) -> String {
    let mut text = format!(
        "replayed {}, {} and {}: no difference\n",
        counted(summary.machines, "machine"),
        counted(summary.events, "event"),
        counted(summary.actions, "action"),
    );
    if let Some(line) = summary.cut_at {
        text += &format!("the trace is cut off in line {line}, and was replayed up to there\n");
    } else if summary.running > 0 {
        let machines = counted(summary.running, "machine");
        text += &format!("the trace stops with {machines} still running\n");
    }
    if summary.gaps > 0 {
        let gaps = counted(summary.gaps, "gap");
        text += &format!("the trace has {gaps}; a machine is checked only up to its first\n");
    }
    if summary.unrecorded > 0 {
        let machines = counted(summary.unrecorded, "machine");
        text += &format!("the trace lacks {machines} that started while its writer was behind\n");
    }
    text
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
