//! The part of a device selector that Berth evaluates.
//!
//! A selector is CEL, with Kubernetes' own functions for quantities and versions, which no crate
//! has. Drivers' classes only compare the driver or an attribute with a literal and join those with
//! `&&`, so that is what is read. Any other condition is taken to hold.

use berth_model::objects::{Attribute, Device};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition<'a> {
    /// A domain and a name. `None` is the driver.
    attribute: Option<(&'a str, &'a str)>,
    value: Attribute,
    is_equal: bool,
}

impl<'a> Condition<'a> {
    /// Each condition that the expression joins with `&&`; `None` for one that is not evaluated.
    pub(super) fn all_in(expression: &'a str) -> Vec<Option<Self>> {
        let (mut depth, mut quote, mut start, mut parts) = (0_i32, None, 0, Vec::new());
        for (at, character) in expression.char_indices() {
            match (quote, character) {
                (_, '\\') => return vec![None],
                (Some(open), _) if open == character => quote = None,
                (Some(_), _) => {}
                (None, '"' | '\'') => quote = Some(character),
                (None, '(' | '[' | '{') => depth += 1,
                (None, ')' | ']' | '}') => depth -= 1,
                (None, '|' | '?' | '/') if depth == 0 => return vec![None],
                (None, '&') if depth == 0 && at >= start && expression[at..].starts_with("&&") => {
                    parts.push(&expression[start..at]);
                    start = at + 2;
                }
                (None, _) => {}
            }
        }
        parts.into_iter().chain([&expression[start..]]).map(Self::parse).collect()
    }

    fn parse(text: &'a str) -> Option<Self> {
        let equal = text.split_once("==").map(|sides| (sides, true));
        let ((left, right), is_equal) = equal.or_else(|| Some((text.split_once("!=")?, false)))?;
        let attribute = match left.trim() {
            "device.driver" => None,
            left => {
                let (domain, name) = left.strip_prefix("device.attributes[")?.split_once("].")?;
                let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                Some((quoted(domain).filter(|_| is_name)?, name))
            }
        };
        let right = right.trim();
        let value = Attribute {
            string: quoted(right).map(Into::into),
            int: right.parse().ok(),
            bool: right.parse().ok(),
        };
        (value != Attribute::default()).then_some(Self { attribute, value, is_equal })
    }

    /// A missing attribute is an error in CEL, which no device passes.
    pub(super) fn holds(&self, driver: &str, device: &Device) -> bool {
        let Some((domain, name)) = self.attribute else {
            return (self.value.string.as_deref() == Some(driver)) == self.is_equal;
        };
        let is_named = |key: &str| key.split_once('/').unwrap_or((driver, key)) == (domain, name);
        let found = device.attributes.iter().find(|(key, _)| is_named(key));
        found.is_some_and(|(_, value)| (*value == self.value) == self.is_equal)
    }
}

fn quoted(text: &str) -> Option<&str> {
    let inner = |quote| text.trim().strip_prefix(quote)?.strip_suffix(quote);
    inner('"').or_else(|| inner('\'')).filter(|inner| !inner.contains(['"', '\'']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_comparisons_that_must_all_hold_are_evaluated() {
        let attributes = json!({"type": {"string": "gpu"}, "other.io/cores": {"int": 8}});
        let device: Device = serde_json::from_value(json!({"attributes": attributes})).unwrap();
        let (yes, no) = (Some(true), Some(false));
        for (expression, expected) in [
            ("device.driver == 'a.io' && device.attributes['a.io'].type == 'gpu'", &[yes, yes][..]),
            ("device.driver==\"b.io\"\n&&device.attributes[\"other.io\"].cores != 4", &[no, yes]),
            ("device.attributes['a.io'].cores == 8", &[no]),
            ("device.attributes['a.io'].missing != true", &[no]),
            ("device.attributes['a.io'].type == 'a && b'", &[no]),
            (
                "device.capacity['a.io'].memory.isLessThan(quantity('1')) && device.driver == 'x'",
                &[None, no],
            ),
            ("device.driver == 'x' && (true && false)", &[no, None]),
            ("device.driver == 'x' && false || true", &[None]),
            ("device.driver == 'x' + 'y'", &[None]),
            ("device.attributes['a.io'].type.size() == 3", &[None]),
            ("é&&&", &[None, None]),
        ] {
            let verdicts = Condition::all_in(expression).into_iter();
            let verdicts: Vec<_> = verdicts.map(|it| Some(it?.holds("a.io", &device))).collect();
            assert_eq!(verdicts, expected, "{expression}");
        }
    }
}
