//! When an update of one resource concerns a subscription to another.

/// The URIs that `uri` lies under, in linear time: a server chooses its length.
pub(crate) fn parents(uri: &str) -> impl Iterator<Item = &str> {
    let delimiters = memchr::memchr3_iter(b'/', b'?', b'#', uri.as_bytes());
    let cuts = delimiters.flat_map(|at| {
        // A cut behind a slash is made once, by that slash.
        let before = (!uri[..at].ends_with('/')).then_some(at);
        let after = Some(at + 1).filter(|after| uri[..*after].ends_with('/') && *after < uri.len());
        before.into_iter().chain(after)
    });
    cuts.map(|at| &uri[..at])
}

/// Whether `uri` extends `parent` by path segments, a query or a fragment.
pub(crate) fn lies_under(uri: &str, parent: &str) -> bool {
    uri.strip_prefix(parent)
        .is_some_and(|rest| parent.ends_with('/') || rest.starts_with(['/', '?', '#']))
}
