//! Kubernetes label selectors: their syntax and their meaning.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::name::{label_key, label_value};
use crate::{Invalid, quote};

const MAX_LENGTH: usize = 4096;

/// How a [`Requirement`] compares, spelled as in a pod spec.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr,
)]
pub enum Operator {
    In,
    /// The label is missing, or has none of the values.
    NotIn,
    Exists,
    DoesNotExist,
    /// The label is an integer above the value.
    Gt,
    /// The label is an integer below the value.
    Lt,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

impl Requirement {
    /// With one value.
    pub fn of_one(key: &str, operator: Operator, value: &str) -> Self {
        Self { key: key.into(), operator, values: vec![value.into()] }
    }

    /// Whether the label's value, or its absence, meets the condition.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|v| v == value));
        let ordering = || {
            let bound = self.values.first()?.parse::<i64>().ok()?;
            Some(value?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => ordering().is_some_and(|ordering| ordering.is_gt()),
            Operator::Lt => ordering().is_some_and(|ordering| ordering.is_lt()),
        }
    }

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (key, operator, values) = split_requirement(text).ok_or_else(|| {
            Invalid(format!(
                "{} is not a requirement: write key=value, key!=value, key in (a,b), \
                 key notin (a,b), key or !key",
                quote(text)
            ))
        })?;
        label_key(key)?;
        for value in &values {
            label_value(value)?;
            if matches!(operator, Operator::Gt | Operator::Lt) && value.parse::<i64>().is_err() {
                return Err(Invalid(format!("{} is not an integer", quote(value))));
            }
        }
        Ok(Self { key: key.into(), operator, values: values.into_iter().map(Into::into).collect() })
    }
}

fn split_requirement(text: &str) -> Option<(&str, Operator, Vec<&str>)> {
    const COMPARISONS: [(&str, Operator); 5] = [
        ("==", Operator::In),
        ("=", Operator::In),
        ("!=", Operator::NotIn),
        (">", Operator::Gt),
        ("<", Operator::Lt),
    ];
    if let Some(key) = text.strip_prefix('!') {
        return Some((key.trim(), Operator::DoesNotExist, Vec::new()));
    }
    let Some(end) = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)) else {
        return (!text.is_empty()).then(|| (text, Operator::Exists, Vec::new()));
    };
    let (key, rest) = (&text[..end], text[end..].trim());
    for (symbol, operator) in COMPARISONS {
        if let Some(value) = rest.strip_prefix(symbol) {
            return Some((key, operator, vec![value.trim()]));
        }
    }
    let (word, list) = rest.strip_suffix(')')?.split_once('(')?;
    let operator = match word.trim() {
        "in" => Operator::In,
        "notin" => Operator::NotIn,
        _ => return None,
    };
    Some((key, operator, list.split(',').map(str::trim).collect()))
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first requirement that the labels, as `label` looks them up, do not meet.
    pub fn unmet<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<&Requirement> {
        self.0.iter().find(|requirement| !requirement.admits(label(&requirement.key)))
    }

    /// Every key and value that the selector insists on.
    pub fn equalities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|requirement| match (requirement.operator, &*requirement.values) {
            (Operator::In, [value]) => Some((requirement.key.as_str(), value.as_str())),
            _ => None,
        })
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > MAX_LENGTH {
            return Err(Invalid(format!("is longer than {MAX_LENGTH} bytes")));
        }
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        parts.map(|part| Requirement::parse(part.trim())).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str) -> bool {
        let parsed: Selector = selector.parse().unwrap();
        assert_eq!(parsed.to_string().parse(), Ok(parsed.clone()), "{selector} round-trips");
        let labels = [("env", "prod"), ("example.com/tier", "3"), ("blank", "")];
        parsed.unmet(|key| labels.iter().find(|(k, _)| *k == key).map(|(_, v)| *v)).is_none()
    }

    #[test]
    fn every_operator_means_what_it_does_in_kubernetes() {
        let yes = [
            "",
            "env=prod",
            "env == prod",
            "env!=dev",
            "zone!=a",
            "env in (dev, prod)",
            "env in(prod),!zone",
            "zone notin (a)",
            "env",
            "! zone",
            "example.com/tier>2",
            "blank=",
        ];
        for selector in yes {
            assert!(matches(selector), "{selector}");
        }
        let no = [
            "env=dev",
            "env notin (prod)",
            "zone",
            "!env",
            "example.com/tier<3",
            "env>1",
            "env,zone=",
        ];
        for selector in no {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for bad in ["=a", "a=b=c", "a,,b", "a,", "a in b", "a in (b", "a b", "a>x", "!a=b", "a=b c"]
        {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }
}
