use std::{any::Any, fmt};

use mcp_proto::model::InputRequiredResult;
use mcp_proto::wire::RpcError;

/// Why a handler stopped without a result: an error, or a need for input.
///
/// `?` makes one from anything that has `Display`, and **the client sees that text**: as a tool
/// error from a tool, and as an internal error otherwise. An [`RpcError`] is sent as it is.
///
/// It is no `std::error::Error` itself, since boxing it would turn a need for input into an error.
#[derive(Debug)]
pub struct Failure(pub(super) Box<Cause>);

#[derive(Debug)]
pub(super) enum Cause {
    Message(String),
    Arguments(String),
    Rpc(RpcError),
    Input(InputRequiredResult),
    Task,
}

impl Failure {
    /// Asks the client for input. [`Context::ask`](crate::server::Context::ask) and its kin do this
    /// for one request at a time.
    pub fn input_required(need: InputRequiredResult) -> Self {
        Self(Box::new(Cause::Input(need)))
    }

    /// Gives a need for input some state, which later rounds get from
    /// [`Context::request_state`](crate::server::Context::request_state). The client can read the
    /// state but not change it. Any other failure stays as it is.
    #[must_use]
    pub fn with_state(mut self, state: impl Into<String>) -> Self {
        if let Cause::Input(need) = &mut *self.0 {
            need.request_state = Some(state.into());
        }
        self
    }

    pub(in crate::server) fn task() -> Self {
        Self(Box::new(Cause::Task))
    }

    pub(super) fn arguments(problem: impl fmt::Display) -> Self {
        Self(Box::new(Cause::Arguments(format!("Invalid arguments: {problem}"))))
    }
}

impl<E: fmt::Display + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(Box::new(match (&error as &dyn Any).downcast_ref::<RpcError>() {
            Some(error) => Cause::Rpc(error.clone()),
            None => Cause::Message(format!("{error:#}")),
        }))
    }
}

/// Both answers, or one round that asks for whichever are missing.
///
/// ```
/// # use mcp_tokio::server::{Context, Failure, both};
/// # use mcp_tokio::model::CreateMessageRequestParams;
/// # fn handler(cx: Context, prompt: CreateMessageRequestParams) -> Result<(), Failure> {
/// let (roots, summary) = both(cx.roots("roots"), cx.ask("summary", prompt))?;
/// # Ok(()) }
/// ```
pub fn both<A, B>(
    first: Result<A, Failure>,
    second: Result<B, Failure>,
) -> Result<(A, B), Failure> {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (Err(only), Ok(_)) | (Ok(_), Err(only)) => Err(only),
        (Err(mut first), Err(second)) => {
            if let Cause::Input(need) = &mut *first.0 {
                let Cause::Input(more) = *second.0 else { return Err(second) };
                need.input_requests
                    .get_or_insert_default()
                    .extend(more.input_requests.into_iter().flatten());
                need.request_state = need.request_state.take().or(more.request_state);
            }
            Err(first)
        }
    }
}
