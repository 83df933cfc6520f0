//! Child processes that do not outlive their client.

use std::ffi::OsStr;
use std::io;
use std::pin::{Pin, pin};
use std::process::Stdio;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use mcp_proto::client::{Event, PipeId};
use serde_json::json;
use tokio::process::Command;
use tokio::time::{Sleep, sleep};

use super::BoxFuture;
use super::pipe::{Reader, Writer};
use crate::panics::guarded;

const STDERR_BUFFER_SIZE: usize = 8 << 10;

/// How long news of an exit waits for the end of standard error, which a grandchild may hold open.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub(super) type StderrHandler = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A command that can be started any number of times.
pub(super) struct Program {
    command: Command,
    on_stderr: Option<StderrHandler>,
}

impl Program {
    pub(super) fn new(mut command: Command, on_stderr: Option<StderrHandler>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        // Launchers such as `npx` run the real server as a grandchild.
        #[cfg(unix)]
        command.process_group(0);
        Self { command, on_stderr }
    }

    /// All that was configured about which server this is.
    pub(super) fn identity(&self) -> String {
        let command = self.command.as_std();
        let text = |raw: &OsStr| raw.as_encoded_bytes().escape_ascii().to_string();
        let args: Vec<_> = command.get_args().map(text).collect();
        let envs: Vec<_> = command.get_envs().map(|(key, it)| (text(key), it.map(text))).collect();
        // `./server` is another program in each directory.
        let mut directory = std::env::current_dir().unwrap_or_default();
        directory.extend(command.get_current_dir());
        json!([text(command.get_program()), args, envs, text(directory.as_os_str())]).to_string()
    }

    pub(super) fn spawn(&mut self) -> io::Result<(Reader, Writer, Child)> {
        let mut process = self.command.spawn().map_err(|error| {
            let program = self.command.as_std().get_program().display();
            io::Error::new(error.kind(), format!("cannot start `{program}`: {error}"))
        })?;
        tracing::debug!(pid = process.id(), "started the server");
        let streams = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = streams else {
            unreachable!("all three streams are piped");
        };
        let child = Child {
            #[cfg(unix)]
            group: unix::Group::led_by(&process),
            process,
            stderr: Some(Reader::new(stderr, STDERR_BUFFER_SIZE)),
            on_stderr: self.on_stderr.clone(),
            life: Life::Running,
        };
        Ok((Reader::new(stdout, Reader::BUFFER_SIZE), Writer::new(stdin), child))
    }
}

/// Dropping it kills the process and its group, so even the end of the runtime leaves nothing.
pub(super) struct Child {
    #[cfg(unix)]
    group: unix::Group,
    process: tokio::process::Child,
    stderr: Option<Reader>,
    on_stderr: Option<StderrHandler>,
    life: Life,
}

enum Life {
    Running,
    Exited { status: String, patience: Pin<Box<Sleep>> },
    Reported,
}

impl Child {
    pub(super) fn poll_events(
        &mut self,
        cx: &mut Context<'_>,
        pipe: PipeId,
        events: &mut Vec<Event>,
    ) {
        match self.stderr.as_mut().map(|stderr| stderr.poll_chunk(cx)) {
            Some(Poll::Ready(Ok(bytes))) if !bytes.is_empty() => {
                match &self.on_stderr {
                    Some(handler) => _ = guarded(|| handler(&bytes)),
                    None => tracing::debug!(stderr = ?String::from_utf8_lossy(&bytes)),
                }
                events.push(Event::stderr(pipe, bytes));
            }
            Some(Poll::Ready(_)) => self.stderr = None,
            Some(Poll::Pending) | None => {}
        }
        if let Life::Running = self.life
            && let Poll::Ready(status) = pin!(self.process.wait()).poll(cx)
        {
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            self.life = Life::Exited { status, patience: Box::pin(sleep(LAST_WORDS)) };
        }
        if let Life::Exited { status, patience } = &mut self.life
            && (self.stderr.is_none() || patience.as_mut().poll(cx).is_ready())
        {
            events.push(Event::exited(pipe, std::mem::take(status)));
            self.life = Life::Reported;
        }
    }

    /// Asks the child to exit. Windows has no gentle way.
    pub(super) fn terminate(&mut self) {
        #[cfg(unix)]
        self.group.terminate();
        #[cfg(not(unix))]
        let _ = self.process.start_kill();
    }

    /// Kills the child and its group now. The future reaps it.
    pub(super) fn kill(mut self) -> BoxFuture<()> {
        // This fails only if the child is gone already.
        let _ = self.process.start_kill();
        let mut process = self.process;
        Box::pin(async move { drop(process.wait().await) })
    }
}

#[cfg(unix)]
mod unix {
    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;

    /// A process group, which is killed when this is dropped.
    pub(super) struct Group(Option<Pid>);

    impl Group {
        pub(super) fn led_by(leader: &tokio::process::Child) -> Self {
            Self(leader.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw))
        }

        pub(super) fn terminate(&self) {
            self.signal(Signal::SIGTERM);
        }

        fn signal(&self, signal: Signal) {
            if let Some(group) = self.0 {
                // An empty group is an error, and just what we want.
                let _ = killpg(group, signal);
            }
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            self.signal(Signal::SIGKILL);
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn identity_is_the_command_and_where_it_runs() {
        let identity = |directory: Option<&str>| {
            let mut command = Command::new("./calc");
            command.arg("--é").env("A", "1").env_remove("B");
            directory.map(|directory| command.current_dir(directory));
            Program::new(command, None).identity()
        };
        // Stored results are found by this text.
        let stored = r#"["./calc",["--\\xc3\\xa9"],[["A","1"],["B",null]],"/srv"]"#;
        assert_eq!(identity(Some("/srv")), stored);
        assert_eq!(identity(None), identity(std::env::current_dir().unwrap().to_str()));
    }
}
