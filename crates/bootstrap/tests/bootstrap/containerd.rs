//! Whether a node's runtime would read the mirror's file.

use berth_bootstrap::Step;

use crate::fixtures::{profile, rendered, shipped};
use crate::node::{Node, put};

const ONE: &str = "/etc/containerd/certs.d";
const TWO: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";

/// It has no defaults and reads no imports: its account of its settings is the file that it is given.
const CONTAINERD: &str = r#"
case $1 in
--version) echo "containerd github.com/containerd/containerd/v2 v$(cat version) abc" ;;
--config) [ "$2" = /dev/null ] || cat "host$2" ;;
esac
"#;

/// As `containerd config default` lays it out, from 2.0.
fn new_format(config_path: &str, setting: &str) -> String {
    format!(
        "version = 3\nimports = []\n\n[plugins]\n  [plugins.'io.containerd.cri.v1.images']\n    \
         disable_snapshot_annotations = true\n    max_concurrent_downloads = 3\n    {setting}\n\n    \
         [plugins.'io.containerd.cri.v1.images'.registry]\n      config_path = '{config_path}'\n\n  \
         [plugins.'io.containerd.transfer.v1.local']\n    config_path = '{ONE}'\n"
    )
}

fn old_format(config_path: &str) -> String {
    format!(
        "version = 2\r\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\r\n\
         # config_path = \"{ONE}\"\r\nconfig_path = \"{config_path}\" # ours\r\n"
    )
}

fn install(node: &Node) -> Result<(), String> {
    node.run(&rendered(&profile("nodes: {mirror: {enabled: true}}"), &Step::Mirror, "x"), "install")
}

fn running(version: &str, config: &str) -> Node {
    let node = Node::running("containerd");
    put(&node.beside("version"), version);
    put(&node.beside("pid"), "42");
    node.write("proc/42/exe", CONTAINERD);
    node.write("proc/42/cmdline", "containerd\0--config=/opt/own.toml\0--log-level\0info\0");
    node.write("opt/own.toml", config);
    node
}

#[test]
fn a_containerd_that_would_ignore_the_mirror_is_told_what_to_set() {
    let (new, old) = ("io.containerd.cri.v1.images", "io.containerd.grpc.v1.cri");
    for (version, config, refusal) in [
        ("2.2.1", new_format(TWO, ""), Some(("cannot use two folders", new))),
        ("2.3.0", new_format(TWO, "use_local_image_pull = false"), Some(("two folders", new))),
        ("2.1.4", old_format(TWO), Some(("cannot use two folders", old))),
        ("2.1.4", new_format("", ""), Some(("has no config_path", new))),
        ("1.7.27", old_format(""), Some(("has no config_path", old))),
        ("1.7.27", old_format("/opt/certs"), Some(("has the config_path /opt/certs", old))),
        ("2.2.1", new_format(ONE, ""), None),
        ("2.2.1", new_format(TWO, "discard_unpacked_layers = true"), None),
        ("2.0.5", new_format(TWO, ""), None),
        ("1.7.27", old_format(TWO), None),
        ("1.7.27", old_format("/etc/containerd/certs.d/"), None),
    ] {
        let node = running(version, &config);
        let outcome = install(&node);
        assert_eq!(node.files().contains("hosts.toml"), refusal.is_none(), "{config} {outcome:?}");
        if let Some((why, plugin)) = refusal {
            let remedy = format!(
                "In /opt/own.toml, set config_path = \"{ONE}\" under [plugins.\"{plugin}\".registry]"
            );
            let said = outcome.unwrap_err();
            assert!(said.contains(why) && said.contains(&remedy), "{version}: {said}");
        }
    }
}

#[test]
fn the_advice_leaves_a_file_that_containerd_still_loads() {
    let inline =
        old_format("") + "[plugins.\"io.containerd.grpc.v1.cri\".registry.mirrors.\"a.io\"]";
    for (config, words) in [
        (&*inline, "FIRST move its registry.mirrors"),
        ("[plugins.cri.containerd]", "under [plugins.cri.registry]"),
        ("", "set version = 2 and config_path"),
        ("disabled_plugins = [\"cri\"]", "CRI plugin disabled"),
    ] {
        let said = install(&running("1.7.27", config)).unwrap_err();
        assert!(said.contains(words), "{said}");
    }
    let said = install(&running("2.1.9", "[plugins.cri.containerd]")).unwrap_err();
    assert!(said.contains("Convert /opt/own.toml to version 3"), "{said}");
}

#[test]
fn where_systemd_does_not_run_containerd_its_usual_file_is_read() {
    let importing = new_format("", "").replace("[]", "['conf.d/*.toml']");
    for (config, is_refused) in
        [(new_format(TWO, ""), true), (old_format(TWO), false), (importing, false)]
    {
        let node = Node::running("kubelet");
        node.write("etc/containerd/config.toml", &config);
        assert_eq!(install(&node).is_err(), is_refused, "{config}");
    }
    assert!(install(&Node::running("crio")).unwrap_err().contains("CRI-O"));
}

#[test]
fn the_full_profile_suits_whichever_runtime_a_node_has() {
    let objects = rendered(&shipped("full"), &Step::Mirror, "x");
    for (unit, file) in [("rke2-agent", "registries.yaml"), ("containerd", "hosts.toml")] {
        let node = Node::running(unit);
        node.run(&objects, "install").unwrap();
        assert!(node.files().contains(file), "{}", node.files());
    }
    let starting = Node::running("none");
    starting.write("var/lib/rancher/k3s/agent/any", "");
    assert!(starting.run(&objects, "install").unwrap_err().contains("none of k3s"));
}
