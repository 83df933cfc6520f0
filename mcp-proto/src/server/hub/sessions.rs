use alloc::collections::BTreeMap;

use crate::server::{ConnectionId, Principal};
use crate::wire::SessionId;

/// The legacy HTTP sessions, each with its connection and its owner.
#[derive(Clone, Debug, Default)]
pub(super) struct Sessions {
    by_id: BTreeMap<SessionId, (ConnectionId, Option<Principal>)>,
    by_connection: BTreeMap<ConnectionId, SessionId>,
}

impl Sessions {
    /// Adds a session, unless its id or its connection has one already.
    pub(super) fn add(
        &mut self,
        id: SessionId,
        connection: ConnectionId,
        owner: Option<Principal>,
    ) -> bool {
        let new = !self.by_id.contains_key(&id) && !self.by_connection.contains_key(&connection);
        if new {
            self.by_connection.insert(connection, id.clone());
            self.by_id.insert(id, (connection, owner));
        }
        new
    }

    pub(super) fn remove(&mut self, connection: ConnectionId) {
        if let Some(id) = self.by_connection.remove(&connection) {
            self.by_id.remove(&id);
        }
    }

    /// To anyone but its owner a session does not exist.
    pub(super) fn find(
        &self,
        id: &SessionId,
        principal: Option<&Principal>,
    ) -> Option<ConnectionId> {
        let (connection, owner) = self.by_id.get(id)?;
        (owner.as_ref() == principal).then_some(*connection)
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }
}
