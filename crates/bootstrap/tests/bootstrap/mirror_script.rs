//! The script that sets up the registry mirror.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_bootstrap::Step;
use serde_json::{Value, json};

use crate::fixtures::{AWKWARD_PASSWORD, profile, rendered, shipped};
use crate::node::{Node, put};

const ADDRESS: &str = "registry.berth-build.svc.cluster.local:5000";
const REGISTRIES: &str = "etc/rancher/k3s/registries.yaml";
const HOSTS: &str = "etc/containerd/certs.d/registry.berth-build.svc.cluster.local:5000/hosts.toml";
const EXISTING: &str = "---
# Ours.
mirrors: # by hand
    hub.example:
        endpoint:
        - https://cache.example

'configs':
  cache.example: {tls: {insecure_skip_verify: true}}
";

fn k3s(password: &str) -> Vec<Value> {
    rendered(&shipped("k3s"), &Step::Mirror, password)
}

fn containerd(password: &str) -> Vec<Value> {
    rendered(&profile("nodes: {mirror: {enabled: true}}"), &Step::Mirror, password)
}

fn parsed(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

fn with_berth(mut registries: Value, password: &str) -> Value {
    registries["mirrors"][ADDRESS] = json!({"endpoint": ["http://10.43.0.7:5000"]});
    registries["configs"]["10.43.0.7:5000"] =
        json!({"auth": {"username": "berth", "password": password}});
    registries
}

#[test]
fn existing_mirrors_survive_and_a_second_run_restarts_nothing() {
    let (unended, windows) = (EXISTING.trim_end(), EXISTING.replace('\n', "\r\n"));
    let marked = format!("\u{feff}{EXISTING}");
    for existing in [EXISTING, unended, &windows, &marked, "", "mirrors: {}\nconfigs:\n", "# none"]
    {
        let node = Node::running("k3s");
        node.write(REGISTRIES, existing);
        node.run(&k3s("one"), "install").unwrap();
        let merged = node.read(REGISTRIES);
        assert_eq!(parsed(&merged), with_berth(parsed(existing), "one"), "{merged}");
        assert_eq!(node.restarts(), ["k3s"]);

        node.run(&k3s("one"), "install").unwrap();
        assert_eq!((node.read(REGISTRIES), node.restarts()), (merged, vec![]));
    }
}

#[test]
fn each_kind_of_node_has_its_own_unit_restarted_and_is_left_as_it_was_found() {
    for (unit, folder) in
        [("k3s", "k3s"), ("k3s-agent", "k3s"), ("rke2-server", "rke2"), ("rke2-agent", "rke2")]
    {
        let (node, file) = (Node::running(unit), format!("etc/rancher/{folder}/registries.yaml"));
        node.run(&k3s("one"), "idle").unwrap();
        assert_eq!(node.files(), "");
        node.run(&k3s("one"), "install").unwrap();
        assert_eq!(node.files(), format!("./{file}\n"));
        assert_eq!(fs::metadata(node.path(&file)).unwrap().permissions().mode() & 0o777, 0o600);
        node.run(&k3s("one"), "remove").unwrap();
        node.run(&k3s("one"), "remove").unwrap();
        assert_eq!(node.files(), "");
        assert_eq!(node.restarts(), [unit, unit]);
    }
}

#[test]
fn a_new_password_of_quotes_commands_and_newlines_replaces_the_old_and_stays_text() {
    let node = Node::running("k3s");
    node.write(REGISTRIES, EXISTING);
    node.run(&k3s("one"), "install").unwrap();
    node.run(&k3s(AWKWARD_PASSWORD), "install").unwrap();
    assert_eq!(parsed(&node.read(REGISTRIES)), with_berth(parsed(EXISTING), AWKWARD_PASSWORD));
    node.run(&k3s(AWKWARD_PASSWORD), "install").unwrap();
    assert_eq!(node.restarts(), ["k3s", "k3s"]);

    node.run(&containerd(AWKWARD_PASSWORD), "install").unwrap();
    let basic = STANDARD.encode(format!("berth:{AWKWARD_PASSWORD}"));
    assert!(node.read(HOSTS).contains(&format!("Authorization = \"Basic {basic}\"")));
    assert_eq!(node.read(REGISTRIES), EXISTING);
    assert!(!node.beside("ran").exists());
}

#[test]
fn a_file_that_cannot_be_merged_safely_is_reported_and_left_alone() {
    let theirs = format!("mirrors:\n  \"{ADDRESS}\":\n    endpoint: [http://other]\n");
    for (existing, words) in [
        (&*theirs, "not Berth's"),
        ("mirrors: {a: {endpoint: [b]}}\n", "block-style"),
        ("mirrors:\n  {a: {endpoint: [b]}}\n", "block-style"),
        ("{\"mirrors\": {}}\n", "block-style"),
        ("mirrors:\n---\nconfigs:\n", "one document"),
    ] {
        let node = Node::running("k3s");
        node.write(REGISTRIES, existing);
        let error = node.run(&k3s("one"), "install").unwrap_err();
        assert!(
            error.contains("/etc/rancher/k3s/registries.yaml") && error.contains(words),
            "{error}"
        );
        assert_eq!((&*node.read(REGISTRIES), node.restarts()), (existing, vec![]));
    }
}

#[test]
fn a_node_without_k3s_is_reported() {
    let node = Node::running("kubelet");
    assert!(node.run(&k3s("one"), "install").unwrap_err().contains("none of k3s"));
    assert_eq!(node.files(), "");
}

#[test]
fn a_failed_restart_is_made_up_for_and_one_that_ends_the_script_is_not_repeated() {
    for trouble in ["fail", "kill"] {
        let node = Node::running("k3s-agent");
        put(&node.beside(trouble), "");
        node.run(&k3s("one"), "install").unwrap_err();
        fs::remove_file(node.beside(trouble)).unwrap();
        node.run(&k3s("one"), "install").unwrap();
        assert_eq!(node.restarts(), ["k3s-agent"], "{trouble}");
    }
}

#[test]
fn containerd_keeps_its_other_hosts_and_is_never_restarted() {
    let node = Node::running("containerd");
    let existing = "[host.\"https://cache.example\"]\n  capabilities = [\"pull\"]\n";
    node.write(HOSTS, existing);
    for password in ["one", "two", "two"] {
        node.run(&containerd(password), "install").unwrap();
    }
    let berth = "[host.\"http://10.43.0.7:5000\"]\ncapabilities = [\"pull\", \"resolve\"]\n\
        [host.\"http://10.43.0.7:5000\".header]\nAuthorization = \"Basic YmVydGg6dHdv\"\n";
    let berth = berth.replace('\n', " # managed by Berth\n");
    assert_eq!(node.read(HOSTS), format!("{existing}{berth}"));

    let renamed = profile("registry: {name: images}\nnodes: {mirror: {enabled: true}}");
    let renamed = rendered(&renamed, &Step::Mirror, "two");
    node.run(&renamed, "install").unwrap();
    assert_eq!(node.read(HOSTS), existing);
    assert_eq!(node.read(&HOSTS.replace("registry", "images")), berth);
    node.run(&renamed, "remove").unwrap();
    assert_eq!((node.files(), node.restarts()), (format!("./{HOSTS}\n"), vec![]));
}
