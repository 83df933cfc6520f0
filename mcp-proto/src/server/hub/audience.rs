//! Who hears a change. Finding them costs in proportion to their number.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::model::uri::parents;
use crate::model::{Change, Filter};
use crate::wire::{Json, method, write};

/// Listeners, by their place in the hub's table, for each thing that they follow.
#[derive(Clone, Debug, Default)]
pub(super) struct Audience {
    lists: BTreeMap<Change, BTreeSet<usize>>,
    uris: BTreeMap<Arc<str>, BTreeSet<usize>>,
    /// Each listener keeps its own copy of a URI, so each copy counts.
    uri_bytes: usize,
}

impl Audience {
    pub(super) fn add(&mut self, topic: &Change, listener: usize) {
        let new = match topic {
            Change::Updated(uri) => self.uris.entry(uri.clone()).or_default().insert(listener),
            list => self.lists.entry(list.clone()).or_default().insert(listener),
        };
        if new {
            self.uri_bytes += uri_bytes(topic);
        }
    }

    pub(super) fn remove(&mut self, topic: &Change, listener: usize) {
        fn remove<K: Ord>(
            map: &mut BTreeMap<K, BTreeSet<usize>>,
            key: &K,
            listener: usize,
        ) -> bool {
            let Some(set) = map.get_mut(key) else { return false };
            let followed = set.remove(&listener);
            if set.is_empty() {
                map.remove(key);
            }
            followed
        }
        let followed = match topic {
            Change::Updated(uri) => remove(&mut self.uris, uri, listener),
            list => remove(&mut self.lists, list, listener),
        };
        if followed {
            self.uri_bytes -= uri_bytes(topic);
        }
    }

    pub(super) fn uri_bytes(&self) -> usize {
        self.uri_bytes
    }

    /// Each listener that follows the changed thing, or a resource that it lies under, once.
    pub(super) fn of(&self, change: &Change) -> Vec<usize> {
        let Change::Updated(uri) = change else {
            return self.lists.get(change).into_iter().flatten().copied().collect();
        };
        let sets = parents(uri).chain([&**uri]).filter_map(|followed| self.uris.get(followed));
        let mut listeners: Vec<_> = sets.flatten().copied().collect();
        listeners.sort_unstable();
        listeners.dedup();
        listeners
    }

    pub(super) fn topics(&self) -> usize {
        self.lists.len() + self.uris.len()
    }
}

pub(super) fn uri_bytes(topic: &Change) -> usize {
    if let Change::Updated(uri) = topic { uri.len() } else { 0 }
}

/// The things that a filter follows, each named by the change that it would hear of.
pub(super) fn topics(filter: &Filter) -> impl Iterator<Item = Change> {
    let lists = [
        (filter.tools, Change::Tools),
        (filter.prompts, Change::Prompts),
        (filter.resources, Change::Resources),
    ];
    let lists = lists.into_iter().filter_map(|(wanted, list)| wanted.then_some(list));
    lists.chain(filter.uris.iter().cloned().map(Change::Updated))
}

/// The notification for a change. All its listeners share these bytes.
pub(super) fn announce(change: &Change) -> Json {
    let (method, uri) = match change {
        Change::Tools => (method::TOOLS_CHANGED, None),
        Change::Prompts => (method::PROMPTS_CHANGED, None),
        Change::Resources => (method::RESOURCES_CHANGED, None),
        Change::Updated(uri) => (method::RESOURCE_UPDATED, Some(uri)),
    };
    let mut out = Vec::new();
    write::notification(&mut out, method, |params| {
        if let Some(uri) = uri {
            params.string("uri", uri);
        }
    });
    Json::trusted(out.into())
}
