//! A profile's values, each checked as it is read.

use std::ops::Deref;

use berth_model::{Namespace, Quantity, quote};
use serde::{Deserialize, Serialize};
use serde_json::Value;

macro_rules! texts {
    ($($(#[$doc:meta])* $name:ident: $rule:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(derive_more::Display)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $rule(&text).map(|()| Self(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    )*};
}

texts! {
    /// A DNS label.
    Name: label;
    /// DNS labels, joined by dots.
    Domain: domain;
    Image: image;
    /// An absolute path on a node.
    HostPath: host_path;
}

fn require(holds: bool, text: &str, what: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{} is not {what}", quote(text))) }
}

fn label(text: &str) -> Result<(), String> {
    text.parse::<Namespace>().map(drop).map_err(|invalid| invalid.0)
}

fn domain(text: &str) -> Result<(), String> {
    require(
        text.len() <= 253 && text.split('.').all(|part| label(part).is_ok()),
        text,
        "a DNS name",
    )
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn image(text: &str) -> Result<(), String> {
    require(is_made_of(text, "-_./:@[]") && !text.contains("://"), text, "an image's name")
}

fn host_path(text: &str) -> Result<(), String> {
    let is_plain = is_made_of(text, "-_./") && text.split('/').all(|part| part != "..");
    require(is_plain && text.starts_with('/'), text, "a plain absolute path")
}

/// A quantity above zero, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "String")]
pub(crate) struct Size {
    text: String,
    amount: Quantity,
}

impl TryFrom<Value> for Size {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let amount = text.parse::<Quantity>().map_err(|error| error.to_string())?;
        require(amount > Quantity::default(), &text, "above zero").map(|()| Self { text, amount })
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "cpu and memory")]
struct Compute {
    cpu: Size,
    memory: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "requests and limits")]
struct Bounds {
    requests: Compute,
    limits: Compute,
}

/// A container's requests, and limits that are not below them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bounds")]
pub(crate) struct Resources(Bounds);

impl TryFrom<Bounds> for Resources {
    type Error = String;

    fn try_from(bounds: Bounds) -> Result<Self, String> {
        let Bounds { requests, limits } = &bounds;
        for (name, request, limit) in
            [("cpu", &requests.cpu, &limits.cpu), ("memory", &requests.memory, &limits.memory)]
        {
            if request.amount > limit.amount {
                let (request, limit) = (&request.text, &limit.text);
                return Err(format!("the {name} request {request} is over the limit {limit}"));
            }
        }
        Ok(Self(bounds))
    }
}

/// The port on which nodes reach the cluster's DNS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct DnsPort(u16);

impl DnsPort {
    pub(crate) fn get(self) -> u16 {
        self.0
    }
}

impl TryFrom<u16> for DnsPort {
    type Error = &'static str;

    fn try_from(port: u16) -> Result<Self, Self::Error> {
        match port {
            0 => Err("0 is not a port"),
            53 => Err("on port 53 CoreDNS would become its own upstream, and loop"),
            _ => Ok(Self(port)),
        }
    }
}

/// The id of a pod's user, of its group and of its volumes' group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(crate) enum UserId {
    /// Left to the cluster if that assigns ids, and else fixed.
    #[default]
    Auto,
    Unset,
    Fixed(i32),
}

impl UserId {
    pub(crate) fn is_auto(&self) -> bool {
        *self == Self::Auto
    }
}

impl TryFrom<Value> for UserId {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_i64().map(i32::try_from) {
            Some(Ok(id @ 1..)) => Ok(Self::Fixed(id)),
            _ if value == "auto" => Ok(Self::Auto),
            _ if value.is_null() || value == "none" => Ok(Self::Unset),
            _ => Err(format!("{value} is not auto, none or the id of a user other than root")),
        }
    }
}

impl From<UserId> for Value {
    fn from(id: UserId) -> Self {
        match id {
            UserId::Auto => "auto".into(),
            UserId::Unset => "none".into(),
            UserId::Fixed(id) => id.into(),
        }
    }
}
