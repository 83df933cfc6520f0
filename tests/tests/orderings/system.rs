//! Applications and a small server in the simulator, and a reference model of what they must see.
//!
//! The server has the tools `echo`, `slow` (which reports progress first) and `ask` (which needs two
//! answers), and resources whose text is the number of times that they have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcp_proto::client::{
    self, Action, CallId, Era, Error, Event, InputId, Notice, ProgressMode, Reply, Request,
    TransportKind, Update,
};
use mcp_proto::model::{Change, Filter};
use mcp_proto::server;
use mcp_proto::sim::{ClientId, Sim, Step, Tape};
use mcp_proto::wire::{Object, method};

use crate::explore::{Outcome, check};
use crate::peer::object;

pub(crate) const URIS: [&str; 2] = ["note://a", "note://b"];

/// What an application or the server's owner does. Calls are numbered for each client, from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Call(&'static str),
    Read(&'static str),
    Listen,
    Watch,
    Next(u64),
    Cancel(u64),
    /// Answers the oldest or the newest open question.
    Answer {
        oldest: bool,
    },
    Reconnect,
    ChangeUser,
    Close,
    Publish(&'static str),
    Shutdown,
}

#[derive(Clone)]
pub(crate) struct System {
    pub(crate) sim: Sim,
    apps: Vec<App>,
    versions: BTreeMap<&'static str, usize>,
    /// Whether anything has happened that excuses a call's failure.
    disturbed: bool,
    /// Whether the server may turn a watch away for good when it subscribes again.
    may_refuse: bool,
}

#[derive(Clone)]
pub(crate) struct App {
    client: ClientId,
    calls: u64,
    open: BTreeMap<u64, Expected>,
    watches: BTreeSet<u64>,
    questions: Vec<InputId>,
    /// The version that each resource had when the client last heard that it had changed.
    heard: BTreeMap<&'static str, usize>,
    pub(crate) connections: usize,
    pub(crate) failures: Vec<Error>,
}

#[derive(Clone, Debug)]
enum Expected {
    /// The result holds this text.
    Text(String),
    /// The result is this resource in at least this version.
    Version(&'static str, usize),
    /// Once it is open: the resources that have changed since the consumer last heard of them.
    Changes(Option<BTreeSet<&'static str>>),
    Anything,
}

pub(crate) fn server_config() -> server::Config {
    let mut config = server::Config::new("server", "1");
    let capabilities = r#"{"tools":{"listChanged":true},"resources":{"subscribe":true}}"#;
    config.capabilities = serde_json::from_str(capabilities).expect("capabilities");
    config
}

pub(crate) fn client_config(transport: TransportKind, era: Era) -> client::Config {
    let mut config = client::Config::new(transport, "host", "1");
    config.capabilities = serde_json::from_str(r#"{"roots":{}}"#).expect("capabilities");
    config.era = era;
    config
}

pub(crate) fn http() -> TransportKind {
    TransportKind::http("http://localhost/mcp")
}

fn handler(request: &server::Request, published: &[Change]) -> Vec<server::Event> {
    let (dispatch, params) = (request.dispatch(), request.params());
    let reply = |json: &str| server::Event::reply(dispatch, server::Reply::complete(object(json)));
    let tag = params.object("arguments").and_then(|it| it.text("tag").map(String::from));
    let answers = params.object("inputResponses").map_or(0, |it| it.iter().count());
    let text = format!("{} with {answers} answers", tag.unwrap_or_default());
    let done = || reply(&format!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#));
    match (params.text("name").as_deref(), params.text("uri")) {
        (Some("ask"), _) if answers == 0 => vec![reply(
            r#"{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"},"b":{"method":"roots/list"}}}"#,
        )],
        (Some("slow"), _) => {
            vec![server::Event::progress(dispatch, mcp_proto::model::Progress::new(1.0)), done()]
        }
        (Some(_), _) => vec![done()],
        (None, Some(uri)) => {
            let version = published.iter().filter(|it| **it == Change::updated(&*uri)).count();
            let contents = format!(r#""contents":[{{"uri":"{uri}","text":"{version}"}}]"#);
            vec![reply(&format!(r#"{{{contents},"ttlMs":3600000,"cacheScope":"private"}}"#))]
        }
        (None, None) => vec![server::Event::reply(dispatch, server::Reply::unhandled(request))],
    }
}

impl System {
    /// The clients have been told to connect, and nothing has arrived yet.
    pub(crate) fn new(
        server: server::Config,
        clients: &[client::Config],
        tape: Option<&Tape>,
    ) -> Self {
        let may_refuse = server.limits.max_subscriptions_per_principal.is_some();
        let mut sim = Sim::new(server, handler, tape);
        let mut app = |config: &client::Config| {
            let client = sim.add_client(config.clone(), Some("ann".into()));
            sim.handle(client, Event::connect()).expect("connecting begins");
            App {
                client,
                calls: 0,
                open: BTreeMap::new(),
                watches: BTreeSet::new(),
                questions: Vec::new(),
                heard: BTreeMap::new(),
                connections: 0,
                failures: Vec::new(),
            }
        };
        let apps = clients.iter().map(&mut app).collect();
        Self { sim, apps, versions: URIS.map(|uri| (uri, 0)).into(), disturbed: false, may_refuse }
    }

    pub(crate) fn app(&self, index: usize) -> &App {
        &self.apps[index]
    }

    /// Whether `op` would do more than nothing.
    pub(crate) fn allows(&self, index: usize, op: Op) -> bool {
        let app = &self.apps[index];
        match op {
            Op::Answer { oldest } => app.questions.len() > usize::from(!oldest),
            Op::Next(call) | Op::Cancel(call) => call < app.calls,
            _ => true,
        }
    }

    pub(crate) fn perform(&mut self, index: usize, op: Op) -> Outcome {
        self.disturbed |= matches!(op, Op::Reconnect | Op::Close | Op::Shutdown);
        match op {
            Op::Publish(uri) => {
                *self.versions.entry(uri).or_default() += 1;
                for expected in self.apps.iter_mut().flat_map(|app| app.open.values_mut()) {
                    if let Expected::Changes(Some(owed)) = expected {
                        owed.insert(uri);
                    }
                }
                self.sim.publish(Change::updated(uri))?;
            }
            Op::Shutdown => {
                self.may_refuse = true;
                self.sim.shutdown()?;
            }
            op => {
                let app = &mut self.apps[index];
                let event = app.event(index, op);
                self.sim.handle(app.client, event)?;
            }
        }
        self.observe()
    }

    pub(crate) fn take(&mut self, step: Step) -> Outcome {
        use Step::{Cut, Evict, Restart, Timer};
        self.disturbed |= matches!(step, Timer | Cut(_) | Evict(_) | Restart);
        self.sim.take(step)?;
        self.observe()
    }

    pub(crate) fn settle(&mut self) -> Outcome {
        while let Some(&step) = self.sim.steps().first() {
            self.take(step)?;
        }
        Ok(())
    }

    /// Answers all questions and consumes all changes; then lets the simulator finish.
    pub(crate) fn finish(&mut self) -> Outcome {
        // Long enough for a watch's longest backoff, and for a dead session to be noticed.
        let deadline = self.sim.now() + Duration::from_secs(300);
        loop {
            self.settle()?;
            if let Some(index) = self.apps.iter().position(|app| !app.questions.is_empty()) {
                self.perform(index, Op::Answer { oldest: true })?;
                continue;
            }
            for (index, call) in self.owed() {
                for _ in URIS {
                    self.perform(index, Op::Next(call))?;
                }
            }
            let owed = self.owed();
            if owed.is_empty() {
                break;
            }
            let may_wait = self.sim.now() < deadline && self.sim.faults().contains(&Step::Timer);
            check!(self.disturbed && may_wait, "(client, call) {owed:?} missed a change");
            self.take(Step::Timer)?;
        }
        for app in self.apps.iter().filter(|_| !self.disturbed) {
            let late = app.open.values().find(|it| !matches!(it, Expected::Changes(Some(_))));
            check!(late.is_none(), "nothing went wrong, but a call still waits for {late:?}");
        }
        self.disturbed = true;
        self.sim.finish()?;
        self.observe()
    }

    fn owed(&self) -> Vec<(usize, u64)> {
        let calls = self.apps.iter().enumerate().flat_map(|(index, app)| {
            let excused = |call| self.disturbed && self.may_refuse && app.watches.contains(call);
            let open = app.open.iter().filter(move |(call, _)| !excused(*call));
            open.map(move |(call, expected)| (index, *call, expected))
        });
        let owed =
            calls.filter(|(.., it)| matches!(it, Expected::Changes(Some(it)) if !it.is_empty()));
        owed.map(|(index, call, _)| (index, call)).collect()
    }

    fn observe(&mut self) -> Outcome {
        for app in &mut self.apps {
            while let Some(action) = self.sim.poll_action(app.client) {
                app.observe(action, &self.versions, self.disturbed)?;
            }
        }
        Ok(())
    }
}

impl App {
    fn event(&mut self, index: usize, op: Op) -> Event {
        let call = CallId(self.calls);
        let filter = || URIS.into_iter().fold(Filter::new(), Filter::resource);
        let (event, expected) = match op {
            Op::Call(tool) => {
                // The text is not ASCII, so that a split can fall within a character.
                let tag = format!("№{index}.{}", call.0);
                let params =
                    object(&format!(r#"{{"name":"{tool}","arguments":{{"tag":"{tag}"}}}}"#));
                let mut request = Request::new(method::TOOLS_CALL, params);
                request.progress = ProgressMode::Report;
                let text = format!("{tag} with {} answers", if tool == "ask" { 2 } else { 0 });
                (Event::call(call, request), Expected::Text(text))
            }
            Op::Read(uri) => {
                let request =
                    Request::new(method::RESOURCES_READ, object(&format!(r#"{{"uri":"{uri}"}}"#)));
                let floor = self.heard.get(uri).copied().unwrap_or(0);
                (Event::call(call, request), Expected::Version(uri, floor))
            }
            Op::Listen => (Event::listen(call, filter(), None), Expected::Changes(None)),
            Op::Watch => (Event::watch(call, filter(), None), Expected::Changes(None)),
            Op::Next(call) => return Event::next(CallId(call)),
            Op::Cancel(call) => {
                self.open.entry(call).and_modify(|it| *it = Expected::Anything);
                return Event::cancel(CallId(call));
            }
            Op::Answer { oldest } => {
                let input =
                    self.questions.remove(if oldest { 0 } else { self.questions.len() - 1 });
                return Event::answer(input, Ok(object(r#"{"roots":[]}"#)));
            }
            Op::Reconnect => return Event::connect(),
            Op::ChangeUser => return Event::user_changed(None),
            Op::Close => return Event::close(),
            Op::Publish(_) | Op::Shutdown => unreachable!("the server does that"),
        };
        self.open.insert(call.0, expected);
        self.watches.extend((op == Op::Watch).then_some(call.0));
        self.calls += 1;
        event
    }

    fn observe(
        &mut self,
        action: Action,
        versions: &BTreeMap<&'static str, usize>,
        disturbed: bool,
    ) -> Outcome {
        match action {
            Action::Settled { call, outcome } => {
                let expected = self.open.remove(&call.0).ok_or("an unknown call settled")?;
                match (outcome, &expected) {
                    // A listen may meet a cap, or a legacy server.
                    (_, Expected::Anything | Expected::Changes(None)) => {}
                    (Ok(Reply { result, .. }), _) => judge(&result, &expected, versions)?,
                    (Err(error), _) => {
                        check!(disturbed, "nothing went wrong, but {call:?} failed: {error}");
                        self.failures.push(error);
                    }
                }
            }
            Action::Subscribed { call, honored, .. } => {
                // A legacy server that is shutting down refuses to follow a resource.
                let whole = honored.uris.len() == URIS.len();
                check!(whole || disturbed, "only {honored:?} is honored");
                let expected = if whole {
                    Expected::Changes(Some(BTreeSet::new()))
                } else {
                    Expected::Anything
                };
                self.open.insert(call.0, expected);
            }
            Action::Update { call, update } => {
                if let Some(Expected::Changes(Some(owed))) = self.open.get_mut(&call.0) {
                    owed.retain(|uri| {
                        update != Update::Resync && update != Update::Changed(Change::updated(*uri))
                    });
                }
            }
            Action::Input { input, .. } => self.questions.push(input),
            Action::Notice(Notice::InputWithdrawn(input)) => {
                self.questions.retain(|it| *it != input)
            }
            Action::Notice(Notice::Connected(_)) => self.connections += 1,
            Action::Notice(Notice::Notification { params, .. }) => {
                let uri = params.text("uri").unwrap_or_default();
                self.heard.extend(versions.get_key_value(&*uri).map(|(uri, it)| (*uri, *it)));
            }
            Action::Notice(notice @ Notice::Skipped(_)) => check!(disturbed, "{notice:?}"),
            Action::Notice(Notice::Fault(fault)) => {
                check!(disturbed, "the client reports: {fault}")
            }
            _ => {}
        }
        Ok(())
    }
}

fn judge(result: &Object, expected: &Expected, versions: &BTreeMap<&str, usize>) -> Outcome {
    let first =
        |key| Some(result.get(key)?.to_array()?.first()?.to_object()?.text("text")?.into_owned());
    let agrees = match expected {
        Expected::Text(text) => first("content").as_ref() == Some(text),
        Expected::Version(uri, floor) => {
            let version = first("contents").and_then(|text| text.parse().ok());
            version.is_some_and(|version| (*floor..=versions[uri]).contains(&version))
        }
        Expected::Changes(_) | Expected::Anything => true,
    };
    check!(agrees, "expected {expected:?}, and got {result}");
    Ok(())
}
