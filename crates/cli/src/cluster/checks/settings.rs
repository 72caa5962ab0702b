//! The flags of `berth cluster add` and `update` that say what is checked.

use std::collections::BTreeMap;

use berth_proto::v1;

use crate::flags::{Pair, UpdateMask, merge_by_name, pair};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Checks")]
pub(in crate::cluster) struct CheckFlags {
    /// An add-on: name=, and any of check=, category= and required, joined by commas. A check is
    /// service/NAMESPACE/NAME:PORT/PATH, or deployment, statefulset or daemonset, then
    /// /NAMESPACE/NAME; may be repeated
    #[arg(long = "addon", value_parser = addon, value_name = "FIELDS")]
    addons: Vec<v1::Addon>,
    /// A control plane member, in place of discovering them; may be repeated
    #[arg(long = "member", value_parser = pair, value_name = "NAME=HOST:PORT")]
    members: Vec<Pair>,
    /// Where to dial a discovered member, by its node or IP address; may be repeated
    #[arg(long = "member-override", value_parser = pair, value_name = "NAME=HOST:PORT")]
    member_overrides: Vec<Pair>,
}

#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Checks")]
pub(in crate::cluster) struct CheckRemovals {
    /// An add-on to forget; may be repeated
    #[arg(long, value_name = "NAME")]
    remove_addon: Vec<String>,
    /// A listed member, or an override, to forget; may be repeated
    #[arg(long, value_name = "NAME")]
    remove_member: Vec<String>,
}

fn addon(text: &str) -> Result<v1::Addon, String> {
    let mut addon = v1::Addon::default();
    for field in text.split(',').map(str::trim) {
        match field.split_once('=').map_or((field, None), |(key, value)| (key, Some(value))) {
            ("name", Some(name)) => addon.name = name.into(),
            ("check", Some(check)) => addon.check = check.into(),
            ("category", Some(category)) => addon.category = category.into(),
            ("required", None | Some("true" | "yes")) => addon.required = true,
            ("required", Some("false" | "no")) => addon.required = false,
            _ => return Err(format!("{field:?} is not name=, check=, category= or required")),
        }
    }
    if addon.name.is_empty() { Err("it needs name=".into()) } else { Ok(addon) }
}

/// `None` if that changes nothing.
fn merged(
    old: &BTreeMap<String, String>,
    added: Vec<Pair>,
    gone: &[String],
) -> Option<BTreeMap<String, String>> {
    let kept = old.clone().into_iter().filter(|(name, _)| !gone.contains(name));
    let is_asked = !added.is_empty() || gone.iter().any(|name| old.contains_key(name));
    is_asked.then(|| kept.chain(added).collect())
}

impl CheckFlags {
    /// Merges the flags with what `cluster` has, by name. Returns whether that set any field.
    pub(in crate::cluster) fn apply(
        self,
        removals: &CheckRemovals,
        cluster: &mut v1::Cluster,
        changed: &mut UpdateMask,
    ) -> bool {
        let addons =
            merge_by_name(&cluster.addons, self.addons, &removals.remove_addon, |it| &it.name);
        let members = merged(&cluster.members, self.members, &removals.remove_member);
        let overrides =
            merged(&cluster.member_overrides, self.member_overrides, &removals.remove_member);
        let is_set = addons.is_some() || members.is_some() || overrides.is_some();
        changed.set("addons", &mut cluster.addons, addons);
        changed.set("members", &mut cluster.members, members);
        changed.set("member_overrides", &mut cluster.member_overrides, overrides);
        is_set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_addons_fields_come_in_any_order_and_an_unknown_one_is_refused() {
        let read = addon("required, check=service/a/b/ready?x=1,name=web").unwrap();
        assert_eq!(
            (&*read.name, &*read.check, read.required),
            ("web", "service/a/b/ready?x=1", true)
        );
        for text in ["", "web", "check=deployment/a/b", "name=a,required=maybe", "name=a,path=/"] {
            assert!(addon(text).is_err(), "{text}");
        }
    }
}
