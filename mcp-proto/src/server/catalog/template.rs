//! Matching URIs against the templates of RFC 6570.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::{format, vec, vec::Vec};

use percent_encoding::percent_decode_str;

/// A parsed URI template.
#[derive(Clone, Debug, Default)]
pub(super) struct Template {
    /// The text before the first variable.
    pub(super) prefix: String,
    variables: Vec<Variable>,
    /// The names in a final `{?a,b}`. Each is optional, and they may come in any order.
    query: Vec<String>,
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    /// Whether its value may hold `/`, `?` and `#`.
    reserved: bool,
    /// The text up to the next variable.
    then: String,
}

impl Template {
    pub(super) fn parse(pattern: &str) -> Result<Self, &'static str> {
        let mut template = Self::default();
        let mut pieces = pattern.split('{');
        template.literal(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            let (expression, literal) = piece.split_once('}').ok_or("a `{` is never closed")?;
            template.expression(expression)?;
            template.literal(literal)?;
        }
        Ok(template)
    }

    /// How much of a matching URI is fixed. Of two templates that match, the more specific wins.
    pub(super) fn specificity(&self) -> usize {
        self.variables.iter().map(|variable| variable.then.len()).sum()
    }

    /// The variables' decoded values, if `uri` matches. An earlier variable takes all it can.
    pub(super) fn matches(&self, uri: &str) -> Option<BTreeMap<String, String>> {
        let (path, query) = match uri.split_once('?') {
            Some(parts) if !self.query.is_empty() => parts,
            _ => (uri, ""),
        };
        let mut rest = path.strip_prefix(&*self.prefix)?;
        let mut values = BTreeMap::new();
        for (variable, ends) in self.variables.iter().zip(self.ends(rest.as_bytes())) {
            let (value, tail) = rest.split_at_checked(rest.len() - ends[rest.len()]?)?;
            values.insert(variable.name.clone(), decode(value)?);
            rest = tail.strip_prefix(&*variable.then)?;
        }
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            if let Some(name) = self.query.iter().find(|known| *known == name) {
                values.insert(name.clone(), decode(value)?);
            }
        }
        rest.is_empty().then_some(values)
    }

    /// For each variable and each count of bytes left where it starts: the count left where it
    /// ends, if all the rest can match. Backtracking instead would let a URI cost polynomial time.
    fn ends(&self, text: &[u8]) -> Vec<Vec<Option<usize>>> {
        let mut table: Vec<Vec<Option<usize>>> = Vec::new();
        for variable in self.variables.iter().rev() {
            let can_end = |left: usize| {
                let after = text[text.len() - left..].strip_prefix(variable.then.as_bytes());
                after.is_some_and(|after| {
                    table.last().map_or(after.is_empty(), |next| next[after.len()].is_some())
                })
            };
            let mut ends = vec![None; text.len() + 1];
            for (left, byte) in text.iter().rev().enumerate() {
                if variable.reserved || !b"/?#".contains(byte) {
                    let whole = text.get(text.len() - left).is_none_or(|next| next & 0xc0 != 0x80);
                    ends[left + 1] =
                        ends[left].or_else(|| (whole && can_end(left)).then_some(left));
                }
            }
            table.push(ends);
        }
        table.reverse();
        table
    }

    fn literal(&mut self, text: &str) -> Result<(), &'static str> {
        if text.contains('}') {
            return Err("a `}` is never opened");
        }
        if !text.is_empty() && !self.query.is_empty() {
            return Err("`{?...}` must come last");
        }
        self.variables.last_mut().map_or(&mut self.prefix, |last| &mut last.then).push_str(text);
        Ok(())
    }

    fn expression(&mut self, expression: &str) -> Result<(), &'static str> {
        let names =
            expression.strip_prefix(['+', '#', '.', '/', ';', '?', '&']).unwrap_or(expression);
        let operator = &expression[..expression.len() - names.len()];
        for (index, spec) in names.split(',').enumerate() {
            let name = spec.strip_suffix('*').filter(|_| operator == "/").unwrap_or(spec);
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
            if name.is_empty() || !name.bytes().all(allowed) {
                return Err("a variable needs a plain name, and only `{/name*}` takes a modifier");
            }
            match (operator, self.query.is_empty()) {
                ("?", _) | ("&", false) => {
                    self.query.push(name.into());
                    continue;
                }
                (_, false) => return Err("`{?...}` must come last"),
                (";" | "&", _) => self.literal(&format!("{operator}{name}="))?,
                ("" | "+" | "#", _) if index > 0 => self.literal(",")?,
                ("" | "+", _) => {}
                _ => self.literal(operator)?,
            }
            let reserved = matches!(operator, "+" | "#") || name != spec;
            self.variables.push(Variable { name: name.into(), reserved, then: String::new() });
        }
        Ok(())
    }
}

fn decode(value: &str) -> Option<String> {
    percent_decode_str(value).decode_utf8().ok().map(String::from)
}
