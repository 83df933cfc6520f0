//! Async functions as handlers, with their types erased.

use std::sync::Arc;

use http::Extensions;
use mcp_proto::wire::Json;
use serde_json::Value;

use super::output::sealed::Outcome;
use super::{Extract, Failure, Output};
use crate::server::{BoxFuture, Context};

pub(super) type Run = Arc<dyn Fn(&Context, &Json) -> Result<Running, Failure> + Send + Sync>;
type Running = BoxFuture<Result<Outcome, Failure>>;

/// An async function or closure that can serve a `K`: a tool, prompt, resource or completion.
///
/// It takes up to four of what [`Extract`] allows, in any order, and returns an [`Output`]. `M`
/// only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "this function cannot serve a `{K}`",
    note = "its parameters can be a type with `Deserialize` and `JsonSchema`, a `Context` and `State<_>`s",
    note = "its future must be `Send + 'static`, and give a type in the table on `mcp_tokio::server::Output`"
)]
pub trait HandlerFn<K, M>: sealed::HandlerFn<K, M> {}

impl<K, M, F: sealed::HandlerFn<K, M>> HandlerFn<K, M> for F {}

pub(super) mod sealed {
    #![allow(unnameable_types, reason = "that is what seals it")]

    use super::{Extensions, Run, Value};

    pub trait HandlerFn<K, M>: Send + Sync + 'static {
        fn input_schema() -> Option<Value>;
        fn output_schema() -> Option<Value>;
        fn bind(self, states: &Extensions) -> Result<Run, String>;
    }
}

macro_rules! handler_fn {
    ($($bound:ident: $ty:ident $marker:ident),*) => {
        impl<K, F, Fut, $($ty, $marker),*> sealed::HandlerFn<K, ($(($ty, $marker),)*)> for F
        where
            F: Fn($($ty),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: Output<K>> + Send + 'static,
            $($ty: Extract<$marker>,)*
        {
            fn input_schema() -> Option<Value> {
                None$(.or_else($ty::schema))*
            }

            fn output_schema() -> Option<Value> {
                <Fut::Output as super::output::sealed::Output<K>>::schema()
            }

            fn bind(self, _states: &Extensions) -> Result<Run, String> {
                let schemas: &[Option<Value>] = &[$($ty::schema()),*];
                if schemas.iter().flatten().count() > 1 {
                    return Err("it takes two types of arguments; put them in one struct".into());
                }
                $(let $bound = $ty::bind(_states)?;)*
                Ok(Arc::new(move |_cx, _arguments| {
                    let running = self($($ty::extract(&$bound, _cx, _arguments)?),*);
                    Ok(Box::pin(async { super::output::sealed::Output::<K>::outcome(running.await) }))
                }))
            }
        }
    };
}

handler_fn!();
handler_fn!(a: A Ma);
handler_fn!(a: A Ma, b: B Mb);
handler_fn!(a: A Ma, b: B Mb, c: C Mc);
handler_fn!(a: A Ma, b: B Mb, c: C Mc, d: D Md);
