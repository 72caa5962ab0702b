//! Profiles from text, and their objects without a cluster.

use std::collections::BTreeMap;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_bootstrap::{Facts, Profile, ProfileError, Profiles, Step, render};
use berth_kube::objects::text;
use serde_json::Value;
use tempfile::TempDir;

pub const AWKWARD_PASSWORD: &str = "a'b\"c $(touch ran) `touch ran` \\n #:\n- x: é\u{85}\u{7f}%s\n";

pub fn load(files: &[(&str, &str)]) -> Result<Profiles, ProfileError> {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("addons")).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    Profiles::load(Some(folder.path()))
}

pub fn profile(text: &str) -> Profile {
    with_addon(text, "")
}

/// `manifests` is at `addons/own.yaml`.
pub fn with_addon(text: &str, manifests: &str) -> Profile {
    let profiles = load(&[("own.yaml", text), ("addons/own.yaml", manifests)]).unwrap();
    profiles.get("own").unwrap().clone()
}

pub fn shipped(name: &str) -> Profile {
    Profiles::load(None).unwrap().get(name).unwrap().clone()
}

pub fn rendered(profile: &Profile, step: &Step, password: &str) -> Vec<Value> {
    let facts = Facts {
        cluster_uid: "cluster".into(),
        is_openshift: false,
        registry_ip: "10.43.0.7".parse().ok(),
        cluster_dns: None,
        node_dns_ip: "10.43.0.8".parse().ok(),
    };
    render(profile, step, &password.into(), &facts).unwrap()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

/// What a pod sees where it mounts a Secret or a ConfigMap.
pub fn files_of(object: &Value) -> BTreeMap<String, String> {
    let content = |value| match text(&object["kind"]) {
        "Secret" => String::from_utf8(STANDARD.decode(text(value)).unwrap()).unwrap(),
        _ => text(value).into(),
    };
    let files = object["data"].as_object().unwrap();
    files.iter().map(|(name, value)| (name.clone(), content(value))).collect()
}
