use core::fmt;

use crate::client::StoreId;
use crate::server::{ConnectionId, DispatchId};
use crate::sim::Mail;

/// One of a [`Sim`](super::Sim)'s clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub(super) usize);

/// A byte stream or an HTTP exchange, by its client and by the number that the client gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(pub(super) ClientId, pub(super) u64);

/// One thing that can happen next. What is never chosen is what stalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The server gets the next thing that a client sent: a request, a write, or word that it left.
    Up(Link),
    /// A client gets the next thing that the server sent.
    Down(Link),
    /// Something arrives within the server.
    Mail(Mail),
    /// A handler, or the resolver of principals, does the next thing in its script.
    Handler(ConnectionId, DispatchId),
    /// The external cache store runs a client's request and answers it.
    Store(ClientId, StoreId),
    /// The clock jumps to the next deadline of any machine.
    Timer,

    /// A fault: the next bytes in each direction will arrive in two halves.
    Split(Link),
    /// A fault: the link breaks, and what is on its way is lost. Each end learns of it later.
    Cut(Link),
    /// A fault: the store fails a request.
    StoreFails(ClientId, StoreId),
    /// A fault: the server loses one connection, such as a session.
    Evict(ConnectionId),
    /// A fault: the server is replaced by one that remembers nothing.
    Restart,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "client {}'s link {}", self.0.0, self.1)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Up(link) => write!(f, "{link} delivers to the server"),
            Self::Down(link) => write!(f, "{link} delivers to the client"),
            Self::Mail(mail) => mail.fmt(f),
            Self::Handler(ConnectionId(id), dispatch) => {
                write!(f, "connection {id}'s handler {} goes on", dispatch.call.0)
            }
            Self::Store(ClientId(client), id) => write!(f, "the store answers {client}'s {id:?}"),
            Self::Timer => f.write_str("the next timer fires"),
            Self::Split(link) => write!(f, "{link} splits its next bytes"),
            Self::Cut(link) => write!(f, "{link} is cut"),
            Self::StoreFails(ClientId(client), id) => {
                write!(f, "the store fails {client}'s {id:?}")
            }
            Self::Evict(ConnectionId(id)) => write!(f, "the server loses connection {id}"),
            Self::Restart => f.write_str("the server restarts"),
        }
    }
}
