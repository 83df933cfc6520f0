//! When an update of one resource concerns a subscription to another.

/// The URIs that `uri` lies under, in linear time: a server chooses its length.
pub(crate) fn parents(uri: &str) -> impl Iterator<Item = &str> {
    let splits = uri.char_indices().map(|(at, _)| uri.split_at(at));
    splits.filter(|(parent, rest)| is_boundary(parent, rest)).map(|(parent, _)| parent)
}

/// Whether `uri` extends `parent` by path segments, a query or a fragment.
pub(crate) fn lies_under(uri: &str, parent: &str) -> bool {
    uri.strip_prefix(parent).is_some_and(|rest| is_boundary(parent, rest))
}

fn is_boundary(parent: &str, rest: &str) -> bool {
    parent.ends_with('/') || rest.starts_with(['/', '?', '#'])
}
