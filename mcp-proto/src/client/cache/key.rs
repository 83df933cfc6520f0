use alloc::sync::Arc;

use crate::wire::method;

/// What a cached result answers. A list is cached whole, never by page.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Discover,
    Tools,
    Prompts,
    Resources,
    Templates,
    /// The contents of the resource with this URI.
    Read(Arc<str>),
}

impl Key {
    pub(super) fn method(&self) -> &'static str {
        match self {
            Self::Discover => method::DISCOVER,
            Self::Tools => method::TOOLS_LIST,
            Self::Prompts => method::PROMPTS_LIST,
            Self::Resources => method::RESOURCES_LIST,
            Self::Templates => method::RESOURCES_TEMPLATES_LIST,
            Self::Read(_) => method::RESOURCES_READ,
        }
    }

    pub(super) fn uri(&self) -> Option<&str> {
        match self {
            Self::Read(uri) => Some(uri),
            _ => None,
        }
    }
}

/// The URIs that `uri` lies under, in linear time: a server chooses its length.
pub(super) fn parents(uri: &str) -> impl Iterator<Item = &str> {
    let splits = uri.char_indices().map(|(at, _)| uri.split_at(at));
    splits.filter(|(parent, rest)| is_boundary(parent, rest)).map(|(parent, _)| parent)
}

/// Whether `uri` extends `parent` by path segments, a query or a fragment.
pub(super) fn lies_under(uri: &str, parent: &str) -> bool {
    uri.strip_prefix(parent).is_some_and(|rest| is_boundary(parent, rest))
}

fn is_boundary(parent: &str, rest: &str) -> bool {
    parent.ends_with('/') || rest.starts_with(['/', '?', '#'])
}
