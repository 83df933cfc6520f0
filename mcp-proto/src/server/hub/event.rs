#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

use super::{FromHub, ToHub};
use crate::model::Change;
use crate::server::ConnectionId;

/// Something that happened to the [`Hub`](super::Hub). Any event is legal at any time.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize))]
pub struct HubEvent(pub(crate) HubEventKind);

#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(rename_all = "snake_case"))]
pub(crate) enum HubEventKind {
    Tick,
    Message { connection: ConnectionId, message: ToHub },
    Gone { connection: ConnectionId },
    Publish(Change),
    Shutdown,
}

impl HubEvent {
    /// Time has passed.
    pub fn tick() -> Self {
        Self(HubEventKind::Tick)
    }

    /// A connection has said something to the hub.
    pub fn message(connection: ConnectionId, message: ToHub) -> Self {
        Self(HubEventKind::Message { connection, message })
    }

    /// A connection has closed or was dropped. All that it held is freed.
    pub fn gone(connection: ConnectionId) -> Self {
        Self(HubEventKind::Gone { connection })
    }

    /// Something has changed. Every listener that follows it is told, in either era.
    pub fn publish(change: Change) -> Self {
        Self(HubEventKind::Publish(change))
    }

    /// The server is stopping. Listeners get their last changes; new ones are refused.
    pub fn shutdown() -> Self {
        Self(HubEventKind::Shutdown)
    }
}

/// What the [`Hub`](super::Hub) wants its driver to do.
///
/// A kind of obligation that is added later appears only when the config asks for it.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum HubAction {
    /// Carry a message to a connection: late if need be, but in order.
    Deliver {
        /// Which one. If it no longer exists, drop the message.
        connection: ConnectionId,
        /// What to give it.
        message: FromHub,
    },
}
