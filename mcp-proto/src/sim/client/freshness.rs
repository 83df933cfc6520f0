//! Follows each cacheable value from its fetch to every time that it is served.

use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use alloc::vec::Vec;

use crate::model::Change;
use crate::sim::violation::{Verdict, ensure};
use crate::wire::{Json, Object, method};

const FRESH: &str = "no value is served that was invalidated or reset since its fetch began";

/// A place in the sequence of one client's events and actions.
pub(super) type Stamp = u64;

/// What is cached: a list, by the member of the result that holds it, or a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    member: &'static str,
    uri: Option<Rc<str>>,
}

impl Key {
    pub(super) fn of(method: &str, params: &Object) -> Option<Self> {
        let (member, uri) = match method {
            method::TOOLS_LIST => ("tools", None),
            method::PROMPTS_LIST => ("prompts", None),
            method::RESOURCES_LIST => ("resources", None),
            method::RESOURCES_TEMPLATES_LIST => ("resourceTemplates", None),
            method::RESOURCES_READ => ("contents", Some(params.text("uri")?.into())),
            _ => return None,
        };
        Some(Self { member, uri })
    }

    fn is_spoiled_by(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.member == "tools",
            Change::Prompts => self.member == "prompts",
            Change::Resources => matches!(self.member, "resources" | "resourceTemplates"),
            Change::Updated(uri) => self.uri.as_deref() == Some(uri),
        }
    }
}

#[derive(Clone, Debug)]
struct Fetched {
    key: Key,
    value: Option<Json>,
    private: bool,
    /// `None` if it must never be served, as after a round of input.
    began: Option<Stamp>,
}

#[derive(Clone, Debug)]
pub(super) enum Spoiler {
    Change(Change),
    Reset,
    OtherUser,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Freshness {
    /// An external store outlives resets, and holds what other clients fetched.
    has_store: bool,
    fetched: Vec<Fetched>,
    spoilers: Vec<(Stamp, Spoiler)>,
    /// The latest fetches that the client made for itself, whose values no action shows.
    unseen: BTreeMap<Key, Stamp>,
}

impl Freshness {
    pub(super) fn new(has_store: bool) -> Self {
        Self { has_store, ..Self::default() }
    }

    pub(super) fn spoil(&mut self, at: Stamp, spoiler: Spoiler) {
        if !self.has_store || matches!(spoiler, Spoiler::Change(_)) {
            self.spoilers.push((at, spoiler));
        }
    }

    pub(super) fn fetching_unseen(&mut self, at: Stamp, key: Key) {
        self.unseen.insert(key, at);
    }

    pub(super) fn fetched(&mut self, began: Option<Stamp>, key: Key, result: &Object) {
        let private = result.text("cacheScope").is_some_and(|scope| scope == "private");
        self.fetched.push(Fetched { value: result.get(key.member), key, private, began });
    }

    /// Checks a result that the cache gave to a call that started at `asked`.
    pub(super) fn served(&self, asked: Stamp, key: &Key, result: &Object) -> Verdict {
        let is_fresh = |began: Stamp, private: bool| {
            let mut since = self.spoilers.iter().filter(|(at, _)| (began..asked).contains(at));
            !since.any(|(_, spoiler)| match spoiler {
                Spoiler::Change(change) => key.is_spoiled_by(change),
                Spoiler::Reset => true,
                Spoiler::OtherUser => private,
            })
        };
        let value = result.get(key.member);
        let sources = || self.fetched.iter().filter(|it| it.key == *key && it.value == value);
        let fresh = sources().any(|it| it.began.is_some_and(|began| is_fresh(began, it.private)))
            || self.unseen.get(key).is_some_and(|began| is_fresh(*began, false))
            || (self.has_store && sources().next().is_none());
        ensure!(fresh, FRESH, "the cache gave {result}");
        Ok(())
    }
}
