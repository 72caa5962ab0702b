//! What is refused, corrected and counted in an environment's manifests.

use super::*;

const POD: &str = "{containers: [{name: main, image: web}]}";

fn read(text: &str) -> Result<(Manifests, Vec<String>), String> {
    let (name, namespace, mut warnings) =
        ("shop".parse().unwrap(), "home".parse().unwrap(), Vec::new());
    let manifests = Manifests::read(text, &name, &namespace, &mut warnings);
    Ok((manifests.map_err(|error| error.to_string())?, warnings))
}

fn claim(name: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "home"},
        "spec": {"resources": {"requests": {"storage": size}}},
    })
}

#[test]
fn what_reaches_beyond_the_namespace_or_is_malformed_is_refused_by_its_line() {
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1";
    for (object, problem) in [
        ("apiVersion: v1, kind: Namespace, metadata: {name: home}".into(), "is cluster-scoped"),
        (format!("{rbac}, kind: ClusterRoleBinding, metadata: {{name: a}}"), "is cluster-scoped"),
        (format!("{rbac}, kind: RoleBinding, metadata: {{name: a}}"), "cannot make or bind roles"),
        ("apiVersion: v1, kind: ResourceQuota, metadata: {name: berth-suspended}".into(), "Berth sets"),
        ("apiVersion: v1, kind: Secret, metadata: {name: a, namespace: b}".into(), "the namespace \"b\""),
        ("apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {serviceAccount: berth-deployer}".into(), "is Berth's"),
        ("apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {kubernetes.io/service-account.name: berth-deployer}}".into(), "is Berth's"),
        ("apiVersion: v1, kind: Pod, metadata: {generateName: a-}".into(), "needs a metadata.name"),
        ("apiVersion: v1, kind: Pod, metadata: {name: a, labels: [a]}".into(), "a map as its labels"),
        ("apiVersion: v1, kind: Pod, metadata: {name: a, annotations: a}".into(), "a map as its annotations"),
        ("apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {berth.dev/stage: routes}}".into(), "stateful or stateless"),
        ("apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: 80443}".into(), "quote numbers"),
    ] {
        let text = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}}}\n---\n{{{object}}}");
        let error = read(&text).err().unwrap();
        assert!(error.starts_with("document 2, line 3: ") && error.contains(problem), "{error}");
        assert!(!error.contains("80443"));
    }
    let map = |n| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{n}}}}}\n---\n");
    assert!(read(&(0..1000).map(map).collect::<String>()).is_ok());
    assert!(read(&(0..1001).map(map).collect::<String>()).err().unwrap().contains("limit of 1000"));
}

#[test]
fn what_would_be_refused_or_lose_data_is_corrected_with_a_warning() {
    let (manifests, warnings) = read(&format!(
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db, uid: x}}\nstatus: {{}}\nspec:
  persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}
  template: {{spec: {{containers: [{{name: main, resources: {{requests: {{cpu: 1}}, limits: {{cpu: 200m}}}}}}]}}}}
---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{a: old}}}}
---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s, namespace: home}}, stringData: {{a: hunter2}}}}
---\n{{apiVersion: v1, kind: Pod, metadata: {{name: t, annotations: {{helm.sh/hook: test}}}}, spec: {POD}}}"
    ))
    .unwrap();
    let [set, secret] = manifests.objects() else { panic!("{}", manifests.objects().len()) };
    assert_eq!(set["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"], 1);
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
    assert_eq!(
        set["metadata"],
        json!({"name": "db", "namespace": "home", "labels": {ENVIRONMENT_LABEL: "shop"}})
    );
    assert_eq!(secret["data"], json!({"a": "aHVudGVyMg=="}));
    assert!(!manifests.demand().contains("aHVudGVyMg"));
    assert_eq!(
        warnings,
        [
            "StatefulSet \"db\": its claims are retained, since a pause or a prune would delete them",
            "StatefulSet \"db\": container \"main\": the cpu limit of 200m is below the request, and was raised to 1",
            "Pod \"t\": not applied, since no install runs this hook",
        ]
    );
}

#[test]
fn claims_that_stay_are_counted_once_and_never_shrink() {
    let (mut manifests, _) = read(&format!(
        "{}\n---\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db}}\nspec:
  template: {{spec: {POD}}}
  volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{resources: {{requests: {{storage: 1Gi}}}}}}}}]",
        claim("files", "2Gi")
    ))
    .unwrap();
    let live = [("data-db-0", "1Gi"), ("data-db-1", "1Gi"), ("files", "4Gi"), ("old", "8Gi")];
    let live = live.map(|(name, size)| serde_json::from_value(claim(name, size)).unwrap());
    let warnings = manifests.keep_claims(live.into());
    assert_eq!(warnings, ["the claim files stays at 4Gi: a volume cannot shrink"]);
    let demand = berth_manifest::Reader::default().read(&manifests.demand()).unwrap().demand;
    assert_eq!(demand.storage(), Bytes(14 << 30));
}
