//! Replicas that serve tasks from one store, with made-up clients and handlers.

mod monitor;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use hmac_sha256::Hash;
use serde_json::{Value, json};

use self::monitor::Monitor;
use super::invariants::{BOUNDED, EMPTY, ENDS};
use super::tape::{Tape, Taped};
use super::violation::{Verdict, Violation, ensure};
use crate::Instant;
use crate::model::TASKS_EXTENSION;
use crate::server::{
    Config, Reply, Request, TaskAction, TaskEvent, TaskOperation, TaskOutcome, TaskStats,
    TaskStoreId, TaskTable, TaskTicket, Tasks,
};
use crate::wire::{Object, RpcError, meta, method};

const REPLICAS: usize = 3;
const PRINCIPALS: [Option<&str>; 3] = [Some("ann"), Some("bob"), None];
/// More operations than any state needs in order to come to rest.
const PATIENCE: usize = 10_000;

/// Three replicas of [`Tasks`] and their store, with invariants checked after every step.
///
/// Clients start, poll, answer and cancel tasks at any replica, and try each other's. The store is
/// late, fails, and carries out writes that it has reported as failed. Replicas crash and shut down.
#[derive(Debug)]
struct TaskSim {
    config: Arc<Config>,
    tape: Option<Tape>,
    now: Instant,
    random: [u8; 32],
    tickets: u64,
    replicas: Vec<Taped<Tasks>>,
    store: TaskTable,
    operations: Vec<Operation>,
    handlers: BTreeMap<TaskTicket, (usize, Request)>,
    monitor: Monitor,
}

#[derive(Debug)]
struct Operation {
    /// The replica that still waits for the outcome.
    waiter: Option<usize>,
    id: TaskStoreId,
    task: String,
    operation: TaskOperation,
    outcome: Option<TaskOutcome>,
}

impl TaskSim {
    /// Makes the replicas. `seed` chooses all that happens to them.
    fn new(config: Config, seed: u64, tape: Option<&Tape>) -> Self {
        let config = Arc::new(config);
        Self {
            replicas: (0..REPLICAS).map(|_| Taped::new(config.clone(), tape)).collect(),
            monitor: Monitor::new(config.tasks.clone()),
            config,
            tape: tape.cloned(),
            now: Instant::ZERO,
            random: Hash::hash(&seed.to_be_bytes()),
            tickets: 0,
            store: TaskTable::default(),
            operations: Vec::new(),
            handlers: BTreeMap::new(),
        }
    }

    /// Takes `count` steps.
    fn run(&mut self, count: usize) -> Result<(), Violation> {
        (0..count).try_for_each(|_| self.step())
    }

    /// Stops the faults, and checks that no task goes on working. Then lets all tasks expire, and
    /// checks that nothing is left. Gives the number of tasks that clients saw in each status.
    fn finish(mut self) -> Result<BTreeMap<String, usize>, Violation> {
        self.settle()?;
        self.wait(self.config.tasks.lease)?;
        self.monitor.expect_rest();
        for (task, owner) in self.monitor.tasks() {
            self.send(0, owner.as_deref(), method::TASKS_GET, json!({"taskId": task}))?;
        }
        self.settle()?;
        self.wait(self.config.tasks.ttl)?;
        for replica in &self.replicas {
            let (stats, timeout) = (replica.stats(), replica.poll_timeout());
            ensure!(stats == TaskStats::default() && timeout.is_none(), EMPTY, "{stats:?}");
        }
        self.monitor.finish()
    }

    fn step(&mut self) -> Verdict {
        let at = self.roll(REPLICAS);
        match self.roll(200) {
            0..8 => {
                let principal = PRINCIPALS[self.roll(PRINCIPALS.len())];
                self.send(at, principal, method::TOOLS_CALL, json!({"name": "work"}))
            }
            8..28 => self.visit(at, method::TASKS_GET),
            28..40 => self.visit(at, method::TASKS_UPDATE),
            40 => self.visit(at, method::TASKS_CANCEL),
            41..50 => self.let_handler_speak(),
            50..58 => {
                let tenths = [1, 1, 1, 1, 2, 3, 4, 9][self.roll(8)];
                self.wait(self.config.tasks.lease / 10 * tenths)
            }
            58 => self.handle(at, TaskEvent::withdrawn(TaskTicket(self.tickets))),
            59 if self.roll(2) == 0 => self.handle(at, TaskEvent::shutdown()),
            59 | 60 => {
                self.restart(at);
                Ok(())
            }
            _ if self.operations.is_empty() => Ok(()),
            die => {
                let index = self.roll(self.operations.len());
                if die < 68 { self.fail(index) } else { self.progress(index) }
            }
        }
    }

    /// Sends a request about one of the latest tasks, now and then as another principal.
    fn visit(&mut self, at: usize, method: &str) -> Verdict {
        let back = self.roll(4);
        let Some((task, owner)) = self.monitor.tasks().into_iter().nth_back(back) else {
            return Ok(());
        };
        let principal = PRINCIPALS.get(self.roll(12)).copied().unwrap_or(owner.as_deref());
        let keys =
            self.monitor.keys(&task).into_iter().filter(|_| self.roll(4) > 0).collect::<Vec<_>>();
        let answers = keys.into_iter().map(|key| (key, json!({"sentWith": self.tickets + 1})));
        self.send(
            at,
            principal,
            method,
            json!({"taskId": task, "inputResponses": answers.collect::<Value>()}),
        )
    }

    fn send(
        &mut self,
        at: usize,
        principal: Option<&str>,
        method: &str,
        mut params: Value,
    ) -> Verdict {
        self.tickets += 1;
        let ticket = TaskTicket(self.tickets);
        self.monitor.on_request(self.now, at, ticket, principal, method, &params);
        params[meta::KEY] =
            json!({meta::CLIENT_CAPABILITIES: {"roots": {}, "extensions": {TASKS_EXTENSION: {}}}});
        let request = Request::new(method, Object::encode(&params).unwrap_or_default())
            .with_principal(principal.map(Into::into));
        let random = u128::from(ticket.0).to_be_bytes();
        // Each replica's wall clock is wrong in its own way.
        let wall_clock = self.now.since_origin() + self.config.tasks.ttl * at as u32;
        let event = match method {
            method::TOOLS_CALL => TaskEvent::start(ticket, &request, random, wall_clock),
            _ => TaskEvent::request(ticket, &request, random),
        };
        self.handle(at, event)
    }

    fn let_handler_speak(&mut self) -> Verdict {
        let index = self.roll(self.handlers.len().max(1));
        let Some((&ticket, (at, request))) = self.handlers.iter().nth(index) else { return Ok(()) };
        let (at, dispatch) = (*at, request.dispatch());
        let mark = format!("{dispatch:?}");
        let question = json!({"method": method::ROOTS_LIST, "params": {"_meta": {"mark": mark}}});
        let asking =
            |member: &str, value: Value| Ok(json!({"resultType": "input_required", member: value}));
        let outcome = match self.roll(8) {
            0 | 1 => {
                return self.handle(at, TaskEvent::status(dispatch, format!("{:?}", self.now)));
            }
            2 => Ok(json!({"content": [], "mark": mark})),
            3 => Err(RpcError::new(1, mark)),
            4 => asking("requestState", json!(mark)),
            5 | 6 => asking("inputRequests", json!({"a": question})),
            _ => asking("inputRequests", json!({"a": question, "b": question})),
        };
        self.reply(ticket, outcome)
    }

    fn reply(&mut self, ticket: TaskTicket, outcome: Result<Value, RpcError>) -> Verdict {
        let Some((at, request)) = self.handlers.remove(&ticket) else { return Ok(()) };
        self.monitor.on_reply(ticket, &outcome);
        let reply = outcome.map_or_else(Reply::error, |result| Reply::encode(&result));
        self.handle(at, TaskEvent::reply(request.dispatch(), reply))
    }

    /// Carries an operation out, or else delivers its outcome.
    fn progress(&mut self, index: usize) -> Verdict {
        let Operation { task, operation, outcome, .. } = &mut self.operations[index];
        if outcome.is_none() {
            *outcome = Some(self.store.apply(self.now, task, operation.clone()));
            return Ok(());
        }
        match self.operations.remove(index) {
            Operation { waiter: Some(at), id, outcome: Some(outcome), .. } => {
                self.handle(at, TaskEvent::stored(id, outcome))
            }
            _ => Ok(()),
        }
    }

    /// Reports a failure, whatever has become or will become of the operation.
    fn fail(&mut self, index: usize) -> Verdict {
        let (waiter, id) = (self.operations[index].waiter.take(), self.operations[index].id);
        if self.roll(2) == 0 {
            self.operations.remove(index);
        }
        waiter.map_or(Ok(()), |at| self.handle(at, TaskEvent::stored(id, TaskOutcome::Failed)))
    }

    fn restart(&mut self, at: usize) {
        self.replicas[at] = Taped::new(self.config.clone(), self.tape.as_ref());
        self.handlers.retain(|_, (replica, _)| *replica != at);
        for operation in &mut self.operations {
            operation.waiter.take_if(|waiter| *waiter == at);
        }
        self.monitor.on_crash(at);
    }

    /// Lets every handler finish and the store answer everything. No time passes.
    fn settle(&mut self) -> Verdict {
        for _ in 0..PATIENCE {
            match self.handlers.keys().next() {
                Some(&ticket) => {
                    self.reply(ticket, Ok(json!({"content": [], "mark": ticket.0})))?
                }
                None if self.operations.is_empty() => break,
                None => self.progress(0)?,
            }
        }
        ensure!(self.operations.is_empty(), ENDS, "there is no end to {:?}", self.operations);
        Ok(())
    }

    fn wait(&mut self, time: Duration) -> Verdict {
        let end = self.now + time;
        while let Some((due, at)) = self.next_deadline().filter(|(due, _)| *due <= end) {
            self.now = due;
            self.handle(at, TaskEvent::tick())?;
            ensure!(self.replicas[at].poll_timeout() != Some(due), ENDS, "a deadline stays due");
        }
        self.now = end;
        self.monitor.on_time(end)
    }

    fn next_deadline(&self) -> Option<(Instant, usize)> {
        self.replicas.iter().enumerate().filter_map(|(at, it)| Some((it.poll_timeout()?, at))).min()
    }

    fn handle(&mut self, at: usize, event: TaskEvent) -> Verdict {
        self.replicas[at].handle(self.now, event);
        for action in self.replicas[at].drain() {
            self.monitor.on_action(self.now, at, &action)?;
            match action {
                TaskAction::Store { id, task, operation } => {
                    self.operations.push(Operation {
                        waiter: Some(at),
                        id,
                        task,
                        operation,
                        outcome: None,
                    });
                }
                TaskAction::Run { ticket, request, .. } => {
                    drop(self.handlers.insert(ticket, (at, request)))
                }
                TaskAction::Stop(ticket) => drop(self.handlers.remove(&ticket)),
                TaskAction::Answer { .. } => {}
            }
        }
        let (stats, limits) = (self.replicas[at].stats(), &self.config.tasks);
        ensure!(
            stats.created <= limits.max_tasks && stats.running <= limits.max_running,
            BOUNDED,
            "{stats:?}"
        );
        Ok(())
    }

    fn roll(&mut self, sides: usize) -> usize {
        self.random = Hash::hash(&self.random);
        usize::from(u16::from_be_bytes([self.random[0], self.random[1]])) % sides
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> Config {
        let mut config = Config::default();
        (config.tasks.ttl, config.tasks.check_interval) =
            (Duration::from_secs(240), Duration::from_secs(5));
        (config.tasks.max_tasks, config.tasks.max_running) = (4, 2);
        config.limits.max_input_rounds = 3;
        config
    }

    #[test]
    fn invariants_of_tasks_hold_under_faults() {
        let mut statuses = BTreeMap::<_, usize>::new();
        for seed in 0..100 {
            let mut sim = TaskSim::new(config(), seed, None);
            let seen = sim.run(600).and_then(|()| sim.finish());
            for (status, count) in
                seen.unwrap_or_else(|violation| panic!("seed {seed}: {violation}"))
            {
                *statuses.entry(status).or_default() += count;
            }
        }
        assert!(statuses.len() == 5 && statuses.values().all(|count| *count >= 20), "{statuses:?}");
    }

    #[test]
    fn simulated_tasks_replay() {
        let tape = Tape::new();
        let mut sim = TaskSim::new(config(), 0, Some(&tape));
        sim.run(600).and_then(|()| sim.finish()).unwrap();
        assert!(tape.text().contains("input_required"));
        crate::trace::replay(tape.text()).unwrap();
    }
}
