use alloc::string::String;
use alloc::vec::Vec;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Object, RequestId, RpcError, write};

/// One JSON-RPC message. JSON-RPC 2.0 is closed, so these types will not grow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Asks for a response.
    Request(Request),
    /// Asks for none.
    Notification(Notification),
    /// Answers a request.
    Response(Response),
}

/// A message that asks for a response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// What the response will carry.
    pub id: RequestId,
    /// The method's name; see [`method`](super::method).
    pub method: String,
    /// Empty if the message has none.
    pub params: Object,
}

/// A message that gets no response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    /// The method's name; see [`method`](super::method).
    pub method: String,
    /// Empty if the message has none.
    pub params: Object,
}

/// The answer to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// The request succeeded.
    Result {
        /// The request's id.
        id: RequestId,
        /// The result.
        result: Object,
    },
    /// The request failed.
    Error {
        /// The request's id, unless the peer could not read it.
        id: Option<RequestId>,
        /// What went wrong.
        error: RpcError,
    },
}

impl Response {
    /// The id of the request that this answers.
    pub fn id(&self) -> Option<&RequestId> {
        match self {
            Self::Result { id, .. } => Some(id),
            Self::Error { id, .. } => id.as_ref(),
        }
    }

    /// The result or the error.
    pub fn into_result(self) -> Result<Object, RpcError> {
        match self {
            Self::Result { result, .. } => Ok(result),
            Self::Error { error, .. } => Err(error),
        }
    }
}

impl Message {
    /// The message as one line of JSON, without a line end.
    pub fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        self.write(&mut out);
        out.into()
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        fn all(object: &Object) -> impl FnOnce(&mut write::Fields<'_>) {
            |fields| {
                fields.members(object, &[]);
            }
        }
        match self {
            Self::Request(Request { id, method, params }) => {
                write::request(out, id, method, all(params));
            }
            Self::Notification(Notification { method, params }) => {
                write::notification(out, method, all(params));
            }
            Self::Response(Response::Result { id, result }) => write::result(out, id, all(result)),
            Self::Response(Response::Error { id, error }) => write::error(out, id.as_ref(), error),
        }
    }
}
