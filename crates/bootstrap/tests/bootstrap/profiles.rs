//! Loading profiles, and what they render.

use berth_bootstrap::{Profile, Step, steps, summary};
use berth_kube::objects::text;
use serde_json::json;

use crate::fixtures::{load, of_kind, profile, rendered, shipped, with_addon};

const EVERYTHING: &str = "
extends: full
obsolete: [{apiVersion: v1, kind: Service, namespace: default, name: old}]
";

#[test]
fn steps_have_stable_names_that_parse_back() {
    let steps = steps(&profile(EVERYTHING));
    let names: Vec<_> = steps.iter().map(Step::to_string).collect();
    assert_eq!(
        names.join(" "),
        "check build registry credentials node-port node-namespace mirror dns-service node-dns \
         addon:logging obsolete prune"
    );
    assert_eq!(Vec::from_iter(names.iter().map(|name| name.parse::<Step>().unwrap())), steps);
}

#[test]
fn a_stored_profile_needs_no_folder() {
    let profile = profile(EVERYTHING);
    let stored = serde_json::to_string(&profile).unwrap();
    assert_eq!(serde_json::from_str::<Profile>(&stored).unwrap(), profile);
}

#[test]
fn the_default_profile_touches_no_host_and_says_that_nodes_cannot_pull() {
    let profile = shipped("default");
    let objects: Vec<_> = steps(&profile).iter().flat_map(|s| rendered(&profile, s, "x")).collect();
    assert!(!json!(objects).to_string().contains("hostP"));
    assert_eq!(
        of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}})
    );
    let default = summary(&profile);
    assert_eq!(default.registry_address, "registry.berth-build.svc.cluster.local:5000");
    assert!(!default.nodes_can_pull && default.pull_note.contains("cannot pull"));

    let k3s = summary(&shipped("k3s"));
    assert!(k3s.nodes_can_pull);
    assert_eq!(
        Vec::from_iter(k3s.workloads.iter().map(ToString::to_string)),
        ["Deployment berth-build/registry", "DaemonSet berth-nodes/registry-mirror"]
    );
}

#[test]
fn a_profile_changes_what_it_names_and_inherits_the_rest() {
    let own = "\u{feff}extends: logging\r\nbuild:\r\nregistry:\r\n  name: images\r\n  resources:\r\n    limits: {cpu: 2}\r\n\
        addons:\r\n- name: logging\r\n  namespace: logs\r\n  values: {storageClass: fast}\r\n";
    let profiles = load(&[("own.yml", own), ("default.yaml", "registry: {image: my/registry:3}")]);
    let profiles = profiles.unwrap();
    let own = profiles.get("own").unwrap();
    let objects = rendered(own, &Step::Registry, "x");
    let container = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "my/registry:3");
    assert_eq!(container["resources"]["limits"], json!({"cpu": "2", "memory": "512Mi"}));
    assert_eq!(summary(own).registry_address, "images.berth-build.svc.cluster.local:5000");

    let objects = rendered(own, &Step::Addon("logging".into()), "x");
    let claim = of_kind(&objects, "PersistentVolumeClaim");
    assert_eq!(claim["metadata"]["namespace"], "logs");
    assert_eq!(claim["spec"]["storageClassName"], "fast");
}

#[test]
fn an_inherited_addon_can_be_turned_off() {
    let profile = profile("extends: logging\naddons: [{name: logging, enabled: false}]");
    assert_eq!(steps(&profile), steps(&shipped("default")));
}

#[test]
fn helm_output_is_given_a_namespace_and_loses_its_test_and_delete_hooks() {
    let chart = "---\n# Source: a.yaml\n---\n\
        {apiVersion: v1, kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}}\n---\n\
        {apiVersion: batch/v1, kind: Job, metadata: {name: d, annotations: {helm.sh/hook: pre-delete}}}\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: null}, data: {run: '${HOME} ${word}'}}";
    let entry = "{name: chart, namespace: tools, createNamespace: true, files: [addons/own.yaml], values: {word: 'a: b'}}";
    let profile = with_addon(&format!("addons: [{entry}]"), chart);
    let objects = rendered(&profile, &Step::Addon("chart".into()), "x");
    assert_eq!(
        Vec::from_iter(objects.iter().map(|o| text(&o["kind"]))),
        ["Namespace", "ConfigMap"]
    );
    assert_eq!(objects[1]["metadata"]["namespace"], "tools");
    assert_eq!(objects[1]["data"]["run"], "${HOME} a: b");
}

#[test]
fn a_bad_profile_is_refused_with_its_file_and_line() {
    let cases = [
        ("description: x\nregistri: {}", 2, "unknown field `registri`"),
        ("registry:\n  name: a\n  imag: b", 3, "unknown field `imag`"),
        ("registry:\n  name: a\n  storage: 10GB", 3, "10GB"),
        ("registry:\n  name: a\n  port: 70000", 3, "70000"),
        ("registry:\n  name: a\n  name: b", 3, "name"),
        ("registry:\n  name: a\n b: [", 3, ""),
        ("\nbuild:\n  namespace: $(id)", 3, "not a DNS label"),
        ("registry:\n  resources:\n    requests: {memory: 1Gi}", 2, "over the limit 512Mi"),
        ("registry:\n  authSecret: registry-credentials", 2, "twice"),
        ("nodes:\n  dns:\n    port: 53", 3, "loop"),
        ("nodes:\n  mirror:\n    configPath: /etc/../x", 3, "absolute path"),
        ("nodes:\n  mirror:\n    runtime: docker", 3, "containerd"),
        ("registry:\n  runAsUser: 0", 2, "other than root"),
        ("\nextends: nothing", 2, "no profile named nothing"),
        ("# nothing", 1, "no map of settings"),
        ("obsolete:\n- apiVersion: v1\n  kind: pod\n  name: a", 3, "not a kind"),
        ("\nextends: own", 2, "extend itself"),
        ("addons:\n- name: a\n  files:\n  - addons/gone.yaml", 4, "gone.yaml"),
        ("extends: logging\naddons:\n- name: logging\n- name: loging", 4, "needs files"),
        (
            "extends: logging\naddons:\n- name: logging\n  values:\n    disk: 1Gi",
            5,
            "no such value",
        ),
        ("obsolete:\n- {apiVersion: v1, kind: A, name: a}\n- {kind: B, name: b}", 3, "apiVersion"),
    ];
    for (text, line, words) in cases {
        let error = load(&[("own.yaml", text)]).unwrap_err().to_string();
        assert!(error.contains(&format!("own.yaml:{line}: ")) && error.contains(words), "{error}");
    }
}

#[test]
fn a_manifest_may_lie_beside_the_profile_that_names_it() {
    let own = ("own.yaml", "addons: [{name: a, files: [./tools.yaml]}]");
    let tools = ("tools.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n---\n");
    let profiles = load(&[own, tools]).unwrap();
    assert_eq!(rendered(profiles.get("own").unwrap(), &Step::Addon("a".into()), "x").len(), 1);
    assert!(profiles.get("tools").is_none() && load(&[tools]).is_err());
}

#[test]
fn only_the_default_profile_needs_no_pod_security_label() {
    let names = ["default", "k3s", "logging", "full"];
    assert_eq!(names.map(|name| shipped(name).sets_pod_security()), [false, true, true, true]);
}

#[test]
fn a_bad_manifest_is_refused_with_its_own_file_and_line() {
    let own = ("own.yaml", "addons: [{name: a, files: [addons/a.yaml]}]");
    let error = load(&[own, ("addons/a.yaml", "\n\napiVersion: v1\nkind: Pod")]).unwrap_err();
    assert!(error.to_string().ends_with("addons/a.yaml:3: the Pod needs a name"), "{error}");
}

#[test]
fn the_password_is_only_in_secrets_and_no_setting_is_in_a_script() {
    let (one, other) = (profile(EVERYTHING), profile(&format!("{EVERYTHING}clusterDomain: a.b")));
    for step in steps(&one) {
        let pairs = rendered(&one, &step, "hunter2").into_iter().zip(rendered(&other, &step, "x"));
        for (one, other) in pairs.filter(|(object, _)| object["kind"] != "Secret") {
            assert!(!one.to_string().contains("hunter2"));
            assert_eq!(one["data"], other["data"]);
            let first = "/spec/template/spec/initContainers";
            assert_eq!(one.pointer(first), other.pointer(first));
        }
    }
}
