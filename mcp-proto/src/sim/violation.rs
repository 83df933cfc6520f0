use alloc::string::String;

/// An invariant that a machine broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{invariant}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// What should always hold.
    pub invariant: &'static str,
    /// How it did not.
    pub detail: String,
}

pub(super) type Verdict<T = ()> = Result<T, Violation>;

/// Returns a [`Violation`] of the invariant, with a formatted detail.
macro_rules! violated {
    ($invariant:expr, $($detail:tt)+) => {
        return Err($crate::sim::Violation {
            invariant: $invariant,
            detail: alloc::format!($($detail)+),
        })
    };
}

/// Returns a [`Violation`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        if !$holds {
            $crate::sim::violation::violated!($($violation)+);
        }
    };
}

pub(super) use {ensure, violated};
