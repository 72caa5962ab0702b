//! What a change to a node group must keep to, whichever machine API it is for.
//!
//! Only what changes is judged, so that a group which others made can always be scaled.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_model::demand::Taint;
use berth_model::{AtField, Error, Invalid, Labels, Namespace, check_count, quote};

use crate::Release;
use crate::spec::{Size, Spec};

/// As many nodes as Kubernetes supports in a cluster.
const MAX_REPLICAS: i32 = 5000;
const MAX_TAINTS: usize = 64;
const MAX_SSH_KEYS: usize = 64;
const MAX_DISK_GB: i32 = 1 << 20;
/// All that any release of machine-controller can install.
const OPERATING_SYSTEMS: [&str; 7] =
    ["amzn2", "centos", "flatcar", "rhel", "rockylinux", "sles", "ubuntu"];

/// A MachineDeployment's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub struct GroupName(String);

impl GroupName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GroupName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.is_empty() {
            return Err(Invalid("is required".into()));
        }
        if text.len() > 253 || text.split('.').any(|label| label.parse::<Namespace>().is_err()) {
            let rule = "is not a name: use lower-case letters, digits and inner '-' or '.'";
            return Err(Invalid(format!("{} {rule}", quote(text))));
        }
        Ok(Self(text.into()))
    }
}

/// Whether a label's key has `domain`, or a subdomain of it, as its prefix.
pub(crate) fn is_in_domain(key: &str, domain: &str) -> bool {
    let head = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    head.is_some_and(|head| head.is_empty() || head.ends_with('.'))
}

/// Checks `new` where it differs from `old`, and gives its version and taints their one spelling.
pub(crate) fn settle(
    old: &Spec,
    new: &mut Spec,
    control_plane: &Release,
    is_system_label: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    if new.replicas.is_none() && old.replicas.is_some() {
        return Err(Error::invalid("replicas", "cannot be removed; for no machines, set it to 0"));
    }
    if new.size() != old.size() {
        check_size(new.size())?;
    }
    if new.kubelet_version != old.kubelet_version {
        let release = Release::for_kubelet(&new.kubelet_version, control_plane);
        new.kubelet_version = release.at("kubeletVersion")?.to_string();
    }
    let mut labels: BTreeMap<_, _> = new.labels.clone();
    labels.retain(|key, value| old.labels.get(key) != Some(value));
    if let Some(key) = labels.keys().find(|key| is_system_label(key)) {
        let problem = format!("{} is a system label, which cannot be set", quote(key));
        return Err(Error::invalid("labels", problem));
    }
    Labels::parse(labels).at("labels")?;
    if new.taints != old.taints {
        new.taints = taints(&new.taints)?;
    }
    settle_machine(old, new)
}

/// The part of [`settle`] that holds for a cluster's defaults too.
pub(crate) fn settle_machine(old: &Spec, new: &mut Spec) -> Result<(), Error> {
    let system = &*new.operating_system;
    if !["", &old.operating_system].contains(&system) && !OPERATING_SYSTEMS.contains(&system) {
        let problem = format!("{} is not one of {}", quote(system), OPERATING_SYSTEMS.join(", "));
        return Err(Error::invalid("operatingSystem", problem));
    }
    if new.ssh_public_keys != old.ssh_public_keys {
        check_count(new.ssh_public_keys.len(), MAX_SSH_KEYS).at("sshPublicKeys")?;
        for (index, key) in new.ssh_public_keys.iter_mut().enumerate() {
            *key = ssh_key(key).at(format_args!("sshPublicKeys[{index}]"))?;
        }
    }
    match new.cloud.disk_size_gb.filter(|_| new.cloud.disk_size_gb != old.cloud.disk_size_gb) {
        None | Some(1..=MAX_DISK_GB) => Ok(()),
        Some(size) => Err(Error::invalid(
            "cloud.diskSizeGb",
            format!("{size} is not from 1 to {MAX_DISK_GB}"),
        )),
    }
}

fn check_size(Size { replicas, min, max }: Size) -> Result<(), Error> {
    for (field, count) in [("minReplicas", min), ("maxReplicas", max), ("replicas", Some(replicas))]
    {
        let problem = match count {
            Some(count @ ..0) => format!("{count} is negative"),
            Some(count) if count > MAX_REPLICAS => {
                format!("{count} is over the limit of {MAX_REPLICAS}")
            }
            _ => continue,
        };
        return Err(Error::invalid(field, problem));
    }
    match min.zip(max) {
        Some((min, max)) if min > max => {
            Err(Error::invalid("minReplicas", format!("{min} is over the maximum, {max}")))
        }
        _ => Ok(()),
    }
}

fn taints(given: &[String]) -> Result<Vec<String>, Error> {
    check_count(given.len(), MAX_TAINTS).at("taints")?;
    let mut seen = BTreeSet::new();
    let read = |(index, text): (usize, &String)| {
        let taint: Taint = text.parse().at(format_args!("taints[{index}]"))?;
        if !seen.insert((taint.key.clone(), <&str>::from(taint.effect))) {
            let problem = "has the key and the effect of an earlier one";
            return Err(Error::invalid(format_args!("taints[{index}]"), problem));
        }
        Ok(taint.to_string())
    };
    given.iter().enumerate().map(read).collect()
}

/// The error never quotes the text, which may be a private key given by mistake.
fn ssh_key(text: &str) -> Result<String, &'static str> {
    let line = text.trim_start_matches('\u{feff}').trim();
    let mut words = line.split_whitespace();
    let (kind, blob) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    // The encoded part starts with the type again, after its length.
    let repeats_kind =
        |blob: Vec<u8>| blob.get(4..).is_some_and(|rest| rest.starts_with(kind.as_bytes()));
    if line.contains("PRIVATE KEY") {
        Err("is a private key: give the public one, from the file that ends in .pub")
    } else if line.contains(['\n', '\r']) || !STANDARD.decode(blob).is_ok_and(repeats_kind) {
        Err("is not one SSH public key, such as \"ssh-ed25519 AAAAC3Nz... me@home\"")
    } else {
        Ok(line.into())
    }
}

/// What is allowed, but may not do what the caller expects.
pub(crate) fn warnings(old: &Spec, new: &Spec) -> Vec<String> {
    let mut warnings = Vec::new();
    let Size { replicas, min, max } = new.size();
    if new.size() != old.size() {
        match (min, max) {
            (Some(min), Some(max)) if !(min..=max).contains(&replicas) => warnings.push(format!(
                "the autoscaler keeps the group from {min} to {max}, so it may not stay at {replicas}"
            )),
            (Some(_), None) | (None, Some(_)) => warnings
                .push("the autoscaler ignores a group that lacks a minimum or a maximum".into()),
            _ => {}
        }
    }
    if new.paused && old.paused && new.resized(old.size()) != old.resized(old.size()) {
        warnings.push("the group is paused, so its machines stay as they are for now".into());
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA me";

    #[test]
    fn an_ssh_key_is_read_as_people_save_it_and_a_private_one_is_named() {
        assert_eq!(ssh_key(&format!("\u{feff}{KEY}\r\n")).as_deref(), Ok(KEY));
        assert!(ssh_key("-----BEGIN OPENSSH PRIVATE KEY-----").unwrap_err().contains("private"));
        for bad in ["", "ssh-rsa", &KEY.replace("ed25519", "rsa"), &format!("{KEY}\n{KEY}")] {
            assert!(ssh_key(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_domain_covers_its_subdomains_and_no_lookalike() {
        let keys = ["berth.dev/a", "x.berth.dev/a", "myberth.dev/a", "berth.dev", "a/berth.dev"];
        assert_eq!(
            keys.map(|key| is_in_domain(key, "berth.dev")),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn a_group_that_is_out_of_skew_can_still_be_scaled() {
        let old = Spec { replicas: Some(1), kubelet_version: "1.20.0".into(), ..Spec::default() };
        let mut new = Spec { replicas: Some(2), ..old.clone() };
        assert_eq!(
            settle(&old, &mut new, &Release::of_server("v1.34.0").unwrap(), |_| false),
            Ok(())
        );
    }
}
