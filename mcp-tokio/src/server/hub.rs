//! Drives the core's hub: under a lock, by whoever has an event for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mcp_proto::Instant;
use mcp_proto::server::{
    Config, ConnectionId, Event, Hub, HubAction, HubEvent, HubStats, Principal, Refusal, ToHub,
};
use mcp_proto::wire::SessionId;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::driver::{Inbox, Mail};
use crate::trace::{Clock, Recorded, Recorder};

#[derive(Debug)]
pub(super) struct SharedHub {
    state: Mutex<State>,
    clock: Clock,
    /// Signalled when shutdown begins, and after that when a connection goes.
    winding_down: Notify,
}

#[derive(Debug)]
struct State {
    hub: Recorded<Hub>,
    inboxes: HashMap<ConnectionId, Inbox>,
    linked: u64,
    stopping: bool,
    timer: Option<Timer>,
    /// Where to run the timer. A change may be published from any thread.
    runtime: Option<Handle>,
}

#[derive(Debug)]
struct Timer {
    deadline: Instant,
    task: AbortHandle,
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl SharedHub {
    pub(super) fn new(config: Arc<Config>, recorder: Option<&Recorder>, clock: Clock) -> Arc<Self> {
        let hub = Recorded::new(config, recorder);
        let state = State {
            hub,
            inboxes: HashMap::new(),
            linked: 0,
            stopping: false,
            timer: None,
            runtime: None,
        };
        Arc::new(Self { state: Mutex::new(state), clock, winding_down: Notify::new() })
    }

    pub(super) fn handle(self: &Arc<Self>, event: HubEvent) {
        self.drive(&mut self.lock(), event);
    }

    /// Gives a connection its id. The hub's messages for it, and the shutdown, go to `inbox`.
    pub(super) fn link(self: &Arc<Self>, inbox: Inbox) -> Link {
        let mut state = self.lock();
        if state.stopping {
            inbox.post(Mail::Event(Event::shutdown()));
        }
        state.runtime = Some(Handle::current());
        state.linked += 1;
        let id = ConnectionId(state.linked);
        state.inboxes.insert(id, inbox);
        Link { hub: self.clone(), id }
    }

    pub(super) fn session(
        &self,
        id: &SessionId,
        principal: Option<&Principal>,
    ) -> Result<Inbox, Refusal> {
        let state = self.lock();
        state
            .inboxes
            .get(&state.hub.session(id, principal)?)
            .cloned()
            .ok_or(Refusal::UnknownSession)
    }

    pub(super) async fn shutdown(self: &Arc<Self>) {
        {
            let mut state = self.lock();
            state.stopping = true;
            self.drive(&mut state, HubEvent::shutdown());
            for inbox in state.inboxes.values() {
                inbox.post(Mail::Event(Event::shutdown()));
            }
        }
        self.winding_down.notify_waiters();
        self.until(|state| state.inboxes.is_empty()).await;
    }

    pub(super) async fn stopping(&self) {
        self.until(|state| state.stopping).await;
    }

    pub(super) fn stats(&self) -> (usize, HubStats) {
        let state = self.lock();
        (state.inboxes.len(), state.hub.stats())
    }

    async fn until(&self, holds: fn(&State) -> bool) {
        loop {
            let changed = self.winding_down.notified();
            if holds(&self.lock()) {
                return;
            }
            changed.await;
        }
    }

    /// Messages are posted under the lock, which keeps them in order.
    fn drive(self: &Arc<Self>, state: &mut State, event: HubEvent) {
        let now = self.clock.now();
        state.hub.handle(now, event);
        while let Some(action) = state.hub.poll_action() {
            if let HubAction::Deliver { connection, message } = action
                && let Some(inbox) = state.inboxes.get(&connection)
            {
                inbox.post(Mail::Event(Event::hub(message)));
            }
        }

        let deadline = state.hub.poll_timeout();
        if deadline != state.timer.as_ref().map(|timer| timer.deadline) {
            state.timer = deadline.zip(state.runtime.as_ref()).map(|(deadline, runtime)| {
                let (hub, due) = (Arc::downgrade(self), self.clock.to_tokio(deadline));
                let task = runtime.spawn(async move {
                    tokio::time::sleep_until(due).await;
                    if let Some(hub) = hub.upgrade() {
                        hub.handle(HubEvent::tick());
                    }
                });
                Timer { deadline, task: task.abort_handle() }
            });
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A connection's tie to the hub. Dropping it frees all that the connection held there.
#[derive(Debug)]
pub(super) struct Link {
    hub: Arc<SharedHub>,
    id: ConnectionId,
}

impl Link {
    pub(super) fn send(&self, message: ToHub) {
        self.hub.handle(HubEvent::message(self.id, message));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut state = self.hub.lock();
        state.inboxes.remove(&self.id);
        self.hub.drive(&mut state, HubEvent::gone(self.id));
        if state.stopping {
            self.hub.winding_down.notify_waiters();
        }
    }
}
