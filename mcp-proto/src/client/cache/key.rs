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
