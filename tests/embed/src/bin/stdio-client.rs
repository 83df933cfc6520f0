//! Starts a server, calls one of its tools and prints the result, with nothing but `std`.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use mcp_proto::Instant;
use mcp_proto::client::{
    self, Action, CallId, Client, Config, Event, PipeId, Reply, Request, Stop, TransportKind,
};
use mcp_proto::wire::Object;

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [tool, json, program, rest @ ..] = &arguments[..] else {
        return Err("usage: stdio-client TOOL JSON COMMAND [ARG...]".into());
    };
    let request = Request::call_tool(tool, &Object::parse(json.clone())?);
    println!("{}", call(Command::new(program).args(rest), request)?.result.as_json());
    Ok(())
}

fn call(command: &mut Command, request: Request) -> Result<Reply, client::Error> {
    let start = std::time::Instant::now();
    let now = || Instant::from_elapsed(start.elapsed());
    let (report, events) = mpsc::sync_channel(16);
    let (mut server, mut result) = (None, None);

    let mut client = Client::new(Config::new(TransportKind::Child, "stdio-client", "1.0"));
    client.handle(now(), Event::connect());
    client.handle(now(), Event::call(CallId(1), request));
    loop {
        while let Some(action) = client.poll_action() {
            match (action, &mut server) {
                (Action::Open { pipe }, _) => match Process::start(command, pipe, &report) {
                    Ok(process) => server = Some(process),
                    Err(error) => client.handle(now(), Event::open_failed(pipe, error.to_string())),
                },
                (Action::Write { bytes, .. }, Some(server)) => server.write(bytes.into()),
                (Action::Stop { how, .. }, Some(server)) => server.stop(how),
                (Action::Settled { outcome, .. }, _) => {
                    result = Some(outcome);
                    client.handle(now(), Event::close());
                }
                (Action::Closed, _) => return result.expect("closing began with the outcome"),
                _ => {}
            }
        }
        let wait = client.poll_timeout().map_or(Duration::MAX, |deadline| deadline - now());
        let event = events.recv_timeout(wait).unwrap_or_else(|_| Event::tick());
        client.handle(now(), event);
    }
}

/// A child with a thread for each of its streams, since `std` cannot wait for several at once.
struct Process {
    child: Arc<Mutex<Child>>,
    input: Option<Sender<Vec<u8>>>,
}

impl Process {
    fn start(command: &mut Command, pipe: PipeId, report: &SyncSender<Event>) -> io::Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let stdin = child.stdin.take().expect("piped");
        let stdout = child.stdout.take().expect("piped");
        let stderr = child.stderr.take().expect("piped");
        let child = Arc::new(Mutex::new(child));

        let (input, writes) = mpsc::channel::<Vec<u8>>();
        let to = report.clone();
        thread::spawn(move || {
            let write = |mut stdin: &ChildStdin, bytes: Vec<u8>| match stdin.write_all(&bytes) {
                Ok(()) => Event::written(pipe),
                Err(error) => Event::pipe_ended(pipe, Some(error.to_string())),
            };
            writes.into_iter().try_for_each(|bytes| to.send(write(&stdin, bytes)).ok())
        });
        let to = report.clone();
        thread::spawn(move || {
            let error = drain(stdout, |bytes| _ = to.send(Event::read(pipe, bytes))).err();
            _ = to.send(Event::pipe_ended(pipe, error.map(|error| error.to_string())));
        });
        let (to, watched) = (report.clone(), child.clone());
        thread::spawn(move || {
            _ = drain(stderr, |bytes| _ = to.send(Event::stderr(pipe, bytes)));
            _ = to.send(Event::exited(pipe, wait(&watched)));
        });
        Ok(Self { child, input: Some(input) })
    }

    fn write(&self, bytes: Vec<u8>) {
        _ = self.input.as_ref().map(|input| input.send(bytes));
    }

    fn stop(&mut self, how: Stop) {
        self.input = None;
        // `std` has no SIGTERM, so that step only gives the child more time.
        if how == Stop::Kill {
            _ = self.child.lock().expect("no holder panics").kill();
        }
    }
}

fn drain(mut stream: impl Read, each: impl Fn(Vec<u8>)) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let size @ 1.. = stream.read(&mut buffer)? {
        each(buffer[..size].to_vec());
    }
    Ok(())
}

/// Polls, because `Child::wait` would hold the lock that killing needs.
fn wait(child: &Mutex<Child>) -> String {
    loop {
        let status = child.lock().expect("no holder panics").try_wait();
        match status {
            Ok(None) => thread::sleep(Duration::from_millis(5)),
            Ok(Some(status)) => return status.to_string(),
            Err(error) => return error.to_string(),
        }
    }
}
