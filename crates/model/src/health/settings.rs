//! What an operator sets about one cluster's checks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::addon::Addon;
use crate::{AtField, ClusterName, Error, Invalid, NodeName, check_count, quote};

/// Where a member of a control plane listens. It is written `HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberAddress {
    host: String,
    port: u16,
}

impl MemberAddress {
    /// The port of an address that names none.
    pub const DEFAULT_PORT: u16 = 6443;

    /// Checks that `host` is an IP address or a host's name.
    pub fn new(host: &str, port: u16) -> Result<Self, Invalid> {
        let host = match host.parse::<IpAddr>() {
            Ok(ip) => ip.to_string(),
            Err(_) => {
                let name = host.to_ascii_lowercase();
                let is_label = |label: &str| label.parse::<ClusterName>().is_ok();
                if name.len() > 253 || !name.split('.').all(is_label) {
                    return Err(Invalid(format!("{} is not a host", quote(host))));
                }
                name
            }
        };
        Ok(Self { host, port })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl FromStr for MemberAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bare = text.trim().trim_start_matches("https://").trim_end_matches('/');
        let (host, port) = match bare.rsplit_once(':') {
            Some((host, port)) if !bare.ends_with(']') && bare.parse::<Ipv6Addr>().is_err() => {
                (host, port.parse().ok().map(NonZeroU16::get))
            }
            _ => (bare, Some(Self::DEFAULT_PORT)),
        };
        let host = host.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')).unwrap_or(host);
        port.and_then(|port| Self::new(host, port).ok())
            .ok_or_else(|| Invalid(format!("{} is not HOST or HOST:PORT", quote(text))))
    }
}

impl fmt::Display for MemberAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

pub type MemberAddresses = BTreeMap<NodeName, MemberAddress>;

/// What an operator sets about one cluster's checks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckSettings {
    pub addons: Vec<Addon>,
    /// The control plane's members. If there are none, they are discovered.
    pub members: MemberAddresses,
    /// Where to dial discovered members instead, by node name or by discovered IP address.
    pub member_overrides: MemberAddresses,
}

impl CheckSettings {
    pub const MAX_ADDONS: usize = 32;
    pub const MAX_MEMBERS: usize = 16;

    /// Refuses settings that are over a limit or contradict themselves, given the add-ons that
    /// bootstrap `installed`.
    pub fn validate(&self, installed: &[Addon]) -> Result<(), Error> {
        check_count(self.addons.len(), Self::MAX_ADDONS).at("cluster.addons")?;
        check_count(self.members.len(), Self::MAX_MEMBERS).at("cluster.members")?;
        check_count(self.member_overrides.len(), Self::MAX_MEMBERS)
            .at("cluster.member_overrides")?;
        if !self.members.is_empty() && !self.member_overrides.is_empty() {
            let problem =
                "apply to discovered members, and none is discovered where they are listed";
            return Err(Error::invalid("cluster.member_overrides", problem));
        }
        let mut names = BTreeSet::new();
        for (index, Addon { name, required, target, .. }) in self.addons.iter().enumerate() {
            if !names.insert(name) {
                let problem = format!("{name} is listed twice");
                return Err(Error::invalid(format!("cluster.addons[{index}].name"), problem));
            }
            if *required && target.is_none() && installed.iter().all(|ours| ours.name != *name) {
                let problem = format!("{name} has no check, so it could never stop a placement");
                return Err(Error::invalid(format!("cluster.addons[{index}].required"), problem));
            }
        }
        Ok(())
    }

    /// With the add-ons that bootstrap installed. One that is listed too, by its name or by its
    /// check, stays as it is listed, but takes the installed one's check if it has none.
    #[must_use]
    pub(crate) fn with_installed(mut self, installed: impl IntoIterator<Item = Addon>) -> Self {
        for addon in installed {
            let is_same =
                |listed: &&mut Addon| listed.name == addon.name || listed.target == addon.target;
            match self.addons.iter_mut().find(is_same) {
                Some(listed) => listed.target = listed.target.take().or(addon.target),
                None => self.addons.push(addon),
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addon(name: &str, required: bool, target: &str) -> Addon {
        Addon { name: name.parse().unwrap(), category: None, required, target: target.parse().ok() }
    }

    fn listing(addons: Vec<Addon>) -> CheckSettings {
        CheckSettings { addons, ..CheckSettings::default() }
    }

    #[test]
    fn an_address_is_a_host_with_an_optional_port() {
        for (text, shown) in [
            ("192.0.2.1", "192.0.2.1:6443"),
            ("https://CP-1.example.com:443/", "cp-1.example.com:443"),
            ("2001:db8:0::1", "[2001:db8::1]:6443"),
            ("[2001:db8::1]", "[2001:db8::1]:6443"),
            ("[2001:db8::1]:8443", "[2001:db8::1]:8443"),
        ] {
            assert_eq!(text.parse::<MemberAddress>().unwrap().to_string(), shown);
        }
        for bad in ["", ":1", "a:0", "a:65536", "a:", "http://a", "a/b", "me@a:1", "a b"] {
            assert!(bad.parse::<MemberAddress>().is_err(), "{bad}");
        }
    }

    #[test]
    fn settings_that_are_too_long_or_contradictory_are_refused_by_field() {
        let field = |settings: CheckSettings| settings.validate(&[]).unwrap_err().field.unwrap();
        let many = |count| (0..count).map(|n| addon(&format!("a{n}"), false, "")).collect();
        assert_eq!(listing(many(32)).validate(&[]), Ok(()));
        assert_eq!(field(listing(many(33))), "cluster.addons");
        assert_eq!(field(listing(vec![addon("a", false, ""); 2])), "cluster.addons[1].name");
        assert_eq!(field(listing(vec![addon("a", true, "")])), "cluster.addons[0].required");
        let installed = [addon("a", false, "deployment/a/a")];
        assert_eq!(listing(vec![addon("a", true, "")]).validate(&installed), Ok(()));
        let one = MemberAddresses::from([("cp".parse().unwrap(), "cp".parse().unwrap())]);
        let both = CheckSettings { addons: vec![], members: one.clone(), member_overrides: one };
        assert_eq!(field(both), "cluster.member_overrides");
    }

    #[test]
    fn installed_addons_are_checked_unlisted_and_a_listing_of_one_wins() {
        let ours = |name| addon(name, false, &format!("deployment/a/{name}"));
        let dns = addon("dns", true, "deployment/b/theirs");
        let renamed = addon("logs", true, "deployment/a/loki");
        let listed = listing(vec![dns.clone(), addon("ingress", false, ""), renamed.clone()]);
        assert_eq!(
            listed.with_installed(["dns", "ingress", "loki", "registry"].map(ours)).addons,
            [dns, ours("ingress"), renamed, ours("registry")]
        );
    }
}
