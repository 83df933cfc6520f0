//! The allow-lists for `Host` and `Origin`, which keep a web page from reaching a local server.

use alloc::string::String;

/// `[scheme://]host[:port]`, as a header or an allow-list has it.
struct Place<'a> {
    scheme: Option<&'a str>,
    host: &'a str,
    port: Option<u16>,
}

impl<'a> Place<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, authority) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme), rest.strip_suffix('/').unwrap_or(rest)),
            None => (None, text),
        };
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (authority, None),
        };
        Some(Self { scheme, host: host.strip_suffix('.').unwrap_or(host), port })
    }

    fn has_port(&self, port: u16) -> bool {
        match self.scheme {
            _ if self.port.is_some() => self.port == Some(port),
            Some(_) => self.default_port() == Some(port),
            // `Host` does not tell whether TLS was used.
            None => matches!(port, 80 | 443),
        }
    }

    fn default_port(&self) -> Option<u16> {
        let known = [("http", 80), ("https", 443)];
        known.into_iter().find(|(name, _)| same(self.scheme, name)).map(|(_, port)| port)
    }

    fn allows(&self, other: &Self) -> bool {
        self.host.eq_ignore_ascii_case(other.host)
            && self.scheme.is_none_or(|scheme| other.scheme.is_none() || same(other.scheme, scheme))
            && self.port.or(self.default_port()).is_none_or(|port| other.has_port(port))
    }
}

fn same(scheme: Option<&str>, name: &str) -> bool {
    scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(name))
}

/// Whether `list` allows the value of a `Host` or `Origin` header.
pub(super) fn allows(list: &[String], value: &str) -> bool {
    let place = Place::parse(value);
    list.iter().any(|entry| {
        entry == "*"
            || Place::parse(entry)
                .zip(place.as_ref())
                .is_some_and(|(entry, place)| entry.allows(place))
    })
}
