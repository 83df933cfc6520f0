//! Judges tasks by what clients and handlers see. It never reads a record.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use serde_json::{Value, json};

use crate::Instant;
use crate::server::{Request, TaskAction, TaskConfig, TaskOperation, TaskTicket};
use crate::sim::invariants::ENDS;
use crate::sim::violation::{Verdict, ensure, violated};
use crate::wire::{RpcError, method};

const ANSWERED: &str = "each request about a task is answered once";
const KEPT: &str = "a task is found from its announcement until its expiry, and not after";
const OWNED: &str = "only its owner can see or change a task";
const FINAL: &str = "a task that has ended never changes";
const TRUE: &str = "a task's outcome is its handler's, its client's or a named fault";
const ONCE: &str = "a task has one handler at a time, and each round runs once";
const STOPPED: &str = "no handler runs for a task that is over";
const INPUT: &str = "a key names one question, and its answer reaches that task's handler";
const ALIVE: &str = "a task with no handler does not go on working";

#[derive(Debug)]
pub(super) struct Monitor {
    config: TaskConfig,
    asked: BTreeMap<TaskTicket, Asked>,
    /// The task and the answers of every update so far.
    updates: BTreeMap<u64, (String, Value)>,
    tasks: BTreeMap<String, Task>,
    announced: Vec<String>,
    /// Each running handler's replica and task.
    running: BTreeMap<TaskTicket, (usize, String)>,
    at_rest: bool,
}

#[derive(Debug)]
struct Asked {
    at: usize,
    sent: Instant,
    principal: Option<String>,
    method: String,
    params: Value,
    /// What clients knew of the task when this was sent, which its answer must not contradict.
    known: Known,
}

#[derive(Clone, Debug, Default)]
struct Known {
    over: bool,
    answered: BTreeSet<String>,
}

#[derive(Debug, Default)]
struct Task {
    owner: Option<String>,
    /// It was stored between these moments.
    requested: Instant,
    announced: Instant,
    known: Known,
    statuses: BTreeSet<String>,
    ending: Option<Value>,
    cancel_sent: bool,
    /// When its handler must have stopped.
    stop_by: Option<Instant>,
    rounds: BTreeSet<u32>,
    outcome: Option<Result<Value, RpcError>>,
    questions: BTreeMap<String, Value>,
    /// The keys of the handler's last questions.
    awaited: Vec<String>,
}

impl Monitor {
    pub(super) fn new(config: TaskConfig) -> Self {
        let (asked, updates, tasks, announced, running) = Default::default();
        Self { config, asked, updates, tasks, announced, running, at_rest: false }
    }

    /// The ids and owners of the tasks that clients know, oldest first.
    pub(super) fn tasks(&self) -> Vec<(String, Option<String>)> {
        self.announced.iter().map(|id| (id.clone(), self.tasks[id].owner.clone())).collect()
    }

    /// Every key that the task has shown, stale ones too.
    pub(super) fn keys(&self, task: &str) -> Vec<String> {
        self.tasks[task].questions.keys().cloned().collect()
    }

    pub(super) fn expect_rest(&mut self) {
        self.at_rest = true;
    }

    pub(super) fn finish(self) -> Verdict<BTreeMap<String, usize>> {
        ensure!(self.asked.is_empty(), ENDS, "no answer to {:?}", self.asked);
        let mut counts = BTreeMap::new();
        for status in self.tasks.into_values().flat_map(|task| task.statuses) {
            *counts.entry(status).or_default() += 1;
        }
        Ok(counts)
    }

    pub(super) fn on_request(
        &mut self,
        sent: Instant,
        at: usize,
        ticket: TaskTicket,
        principal: Option<&str>,
        method: &str,
        params: &Value,
    ) {
        let (id, mut known) = (task_in(params), Known::default());
        if let Some(task) = self.tasks.get_mut(id).filter(|task| task.owner.as_deref() == principal)
        {
            known = task.known.clone();
            task.cancel_sent |= method == method::TASKS_CANCEL;
            if method == method::TASKS_UPDATE {
                self.updates.insert(ticket.0, (id.into(), params["inputResponses"].clone()));
            }
        }
        let (principal, method, params) =
            (principal.map(Into::into), method.into(), params.clone());
        self.asked.insert(ticket, Asked { at, sent, principal, method, params, known });
    }

    pub(super) fn on_reply(&mut self, ticket: TaskTicket, outcome: &Result<Value, RpcError>) {
        if let Some(task) = self.running.remove(&ticket).and_then(|(_, id)| self.tasks.get_mut(&id))
        {
            let questions = outcome.iter().filter_map(|result| result["inputRequests"].as_object());
            task.awaited = questions.flat_map(|it| it.keys().cloned()).collect();
            task.outcome = Some(outcome.clone());
        }
    }

    pub(super) fn on_crash(&mut self, at: usize) {
        self.asked.retain(|_, asked| asked.at != at);
        self.running.retain(|_, (replica, _)| *replica != at);
    }

    pub(super) fn on_time(&self, now: Instant) -> Verdict {
        for (_, id) in self.running.values() {
            ensure!(
                self.tasks[id].stop_by.is_none_or(|limit| now < limit),
                STOPPED,
                "{id} at {now:?}"
            );
        }
        Ok(())
    }

    pub(super) fn on_action(&mut self, now: Instant, at: usize, action: &TaskAction) -> Verdict {
        match action {
            TaskAction::Store { id, task, operation: TaskOperation::Replace { .. } } => {
                let (asked, task) = (self.asked.get(&id.ticket), self.tasks.get(task));
                ensure!(
                    asked.zip(task).is_none_or(|(asked, task)| asked.principal == task.owner),
                    OWNED,
                    "{asked:?} writes"
                );
            }
            TaskAction::Store { .. } => {}
            TaskAction::Run { ticket, task, request } => self.on_run(at, *ticket, task, request)?,
            TaskAction::Stop(ticket) => drop(self.running.remove(ticket)),
            TaskAction::Answer { ticket, reply } => {
                let Some(asked) = self.asked.remove(ticket) else {
                    violated!(ANSWERED, "{ticket:?} again")
                };
                let answer = reply.as_result().map(|result| result.decode().unwrap_or_default());
                self.on_answer(now, &asked, answer)?;
            }
        }
        Ok(())
    }

    fn on_run(&mut self, at: usize, ticket: TaskTicket, id: &str, request: &Request) -> Verdict {
        ensure!(self.running.values().all(|(_, other)| other != id), ONCE, "{id} has two handlers");
        self.running.insert(ticket, (at, id.into()));
        let (task, round) = (self.tasks.entry(id.into()).or_default(), request.dispatch().round);
        ensure!(task.rounds.insert(round), ONCE, "{id} runs round {round} again");
        ensure!(
            task.ending.as_ref().is_none_or(|it| it["status"] == "cancelled"),
            STOPPED,
            "{id} runs after its end"
        );
        let principal = request.principal().map(|it| it.as_str());
        ensure!(
            round == 0 || principal == task.owner.as_deref(),
            OWNED,
            "{id} runs as {principal:?}"
        );
        for key in &task.awaited {
            let answer: Value =
                request.input_response(key).and_then(|it| it.decode().ok()).unwrap_or_default();
            let update = answer["sentWith"].as_u64().and_then(|ticket| self.updates.get(&ticket));
            let name = alloc::format!("{round}:{key}");
            ensure!(
                update.is_some_and(|(to, answers)| to == id && answers[&name] == answer),
                INPUT,
                "{id} got {answer} for {name}"
            );
        }
        Ok(())
    }

    fn on_answer(
        &mut self,
        now: Instant,
        asked: &Asked,
        answer: Result<Value, &RpcError>,
    ) -> Verdict {
        let TaskConfig { ttl, lease, .. } = self.config;
        if asked.method == method::TOOLS_CALL {
            if let Ok(seed) = &answer {
                let task = self.tasks.entry(task_in(seed).into()).or_default();
                (task.owner, task.requested, task.announced) =
                    (asked.principal.clone(), asked.sent, now);
                task.stop_by = Some(now + ttl);
                self.announced.push(task_in(seed).into());
            }
            return Ok(());
        }
        let id = task_in(&asked.params);
        let Some(task) = self.tasks.get_mut(id) else { return Ok(()) };
        let result = match answer {
            Ok(result) => result,
            Err(error) => {
                let hidden =
                    error.code == RpcError::INVALID_PARAMS && asked.principal == task.owner;
                ensure!(!hidden || now >= task.requested + ttl, KEPT, "{id}: {error}");
                return Ok(());
            }
        };
        ensure!(asked.principal == task.owner, OWNED, "{asked:?} got {result}");
        ensure!(asked.sent < task.announced + ttl, KEPT, "{id} outlived its time");
        match &*asked.method {
            method::TASKS_CANCEL => {
                task.known.over = true;
                task.stop_by = task.stop_by.min(Some(now + lease));
            }
            method::TASKS_UPDATE => task
                .known
                .answered
                .extend(members(&asked.params["inputResponses"]).map(|(key, _)| key.clone())),
            _ => {
                let has_handler = self.running.values().any(|(_, other)| other == id);
                ensure!(!self.at_rest || result["status"] != "working", ALIVE, "{result}");
                task.on_described(result, &asked.known, has_handler)?;
            }
        }
        Ok(())
    }
}

impl Task {
    fn on_described(&mut self, mut seen: Value, before: &Known, has_handler: bool) -> Verdict {
        let status = String::from(seen["status"].as_str().unwrap_or_default());
        self.statuses.insert(status.clone());
        for (key, question) in members(&seen["inputRequests"]) {
            ensure!(
                !before.answered.contains(key),
                INPUT,
                "{key} is asked after its answer: {seen}"
            );
            let first = self.questions.entry(key.clone()).or_insert_with(|| question.clone());
            ensure!(first == question, INPUT, "{key} was {first} and is now {question}");
        }
        let is_true = match (&*status, &self.outcome) {
            ("working" | "input_required", _) => {
                ensure!(!before.over, FINAL, "{seen} after its end");
                return Ok(());
            }
            ("completed", Some(Ok(result))) => seen["result"]["mark"] == result["mark"],
            ("failed", Some(Err(error))) if seen["error"] == json!(error) => true,
            ("failed", _) => seen["error"]["code"] == RpcError::INTERNAL_ERROR,
            ("cancelled", _) => self.cancel_sent,
            _ => false,
        };
        ensure!(is_true, TRUE, "{seen}, though the handler gave {:?}", self.outcome);
        ensure!(status == "cancelled" || !has_handler, STOPPED, "{seen}");
        seen["pollIntervalMs"].take();
        let first = self.ending.get_or_insert_with(|| seen.clone());
        ensure!(*first == seen, FINAL, "{first} became {seen}");
        self.known.over = true;
        Ok(())
    }
}

fn task_in(value: &Value) -> &str {
    value["taskId"].as_str().unwrap_or_default()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
