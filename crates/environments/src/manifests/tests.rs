//! What is refused, corrected and counted in an environment's manifests.

use super::*;

const POD: &str = "{containers: [{name: main, image: web}]}";

fn read(text: &str) -> Result<(Manifests, Vec<String>), String> {
    let (name, namespace, mut warnings) =
        ("shop".parse().unwrap(), "home".parse().unwrap(), Vec::new());
    let manifests =
        Manifests::read(text, (&name, &namespace), Some(&Policy::default()), &mut warnings);
    Ok((manifests.map_err(|error| error.to_string())?, warnings))
}

fn shunning(scope: &str) -> String {
    format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: zone, {scope}}}]}}}}"
    )
}

fn names<'a>(objects: impl Iterator<Item = &'a Value>) -> String {
    objects.map(|object| identity(object).2).collect::<Vec<_>>().join(" ")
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
    let binding = |role, subject| {
        format!(
            "{rbac}, kind: RoleBinding, metadata: {{name: a}}, roleRef: {{kind: {role}}}, subjects: [{{kind: {subject}}}]"
        )
    };
    let pod =
        |spec: &str| format!("apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{{spec}}}");
    for (object, problem) in [
        ("apiVersion: v1, kind: Namespace, metadata: {name: other}".into(), "is cluster-scoped"),
        (format!("{rbac}, kind: ClusterRoleBinding, metadata: {{name: a}}"), "is cluster-scoped"),
        (binding("ClusterRole, name: r", "ServiceAccount, name: a"), "binds the ClusterRole \"r\""),
        (binding("Role, name: berth-deployer", "ServiceAccount, name: a"), "only a Role of these manifests"),
        (binding("Role, name: r", "Group, name: 'system:authenticated'"), "own ServiceAccounts"),
        (binding("Role, name: r", "ServiceAccount, name: a, namespace: b"), "own ServiceAccounts"),
        (binding("Role, name: r", "ServiceAccount, name: berth-deployer"), "own ServiceAccounts"),
        (format!("{rbac}, kind: Role, metadata: {{name: berth-deployer}}"), "is Berth's"),
        (format!("{rbac}, kind: Role, metadata: {{name: a}}, rules: all"), "malformed rules"),
        (format!("{rbac}, kind: Role, metadata: {{name: a}}, rules: [{{verbs: {0:?}, resources: {0:?}}}]", ["x"; 101]), "10000 rights"),
        (pod("priorityClassName: system-node-critical"), "is for the cluster's own pods"),
        (pod(&shunning("namespaceSelector: {}")), "anti-affinity to other namespaces"),
        (pod(&shunning("namespaces: [home, b]")), "anti-affinity to other namespaces"),
        ("apiVersion: v1, kind: Service, metadata: {name: a}, spec: {externalIPs: [192.0.2.1]}".into(), "has externalIPs"),
        ("apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: '***'}".into(), "has a masked value"),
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
        let text = format!("{{{rbac}, kind: Role, metadata: {{name: r, namespace: home}}}}\n---\n{{{object}}}");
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

#[test]
fn objects_that_were_written_for_one_other_namespace_are_moved_whole() {
    let written_for = |namespace: &str| {
        let affinity = shunning(&format!("namespaces: [{namespace}]"));
        format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}
---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p, namespace: {namespace}}}, spec: {{{affinity}}}}}
---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: b}},
  roleRef: {{kind: Role, name: r}}, subjects: [{{kind: ServiceAccount, name: a, namespace: {namespace}}}]}}
---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: r}}}}"
        )
    };
    let ((moved, warnings), (at_home, fewer)) =
        (read(&written_for("default")).unwrap(), read(&written_for("home")).unwrap());
    assert_eq!(
        (names(moved.objects().iter()), moved.objects()),
        ("r p b".into(), at_home.objects())
    );
    assert!(
        warnings[0]
            .starts_with("the objects name the namespace \"default\", and are moved to home")
    );
    assert_eq!(fewer, ["Namespace \"home\": not applied, since Berth makes the namespace"]);
    assert!(read(&written_for("kube-system")).is_err());
}

#[test]
fn hooks_run_by_their_occasion_and_weight_and_count_only_then() {
    let hook = |kind: &str, name, events, more| {
        format!(
            "{{apiVersion: v1, kind: {kind}, spec: {POD}, metadata: {{name: {name}, annotations: {{helm.sh/hook: '{events}', {more}}}}}}}\n---\n"
        )
    };
    let text = [
        hook("Pod", "a-migration", "pre-install, pre-upgrade", ""),
        hook("Pod", "backup", "pre-upgrade", "helm.sh/hook-weight: '-10'"),
        hook("Secret", "key", "pre-install", ""),
        hook(
            "ServiceAccount",
            "app",
            "pre-install,pre-upgrade",
            "helm.sh/hook-delete-policy: hook-succeeded",
        ),
        hook(
            "Pod",
            "notify",
            "post-install,post-delete",
            "helm.sh/hook-delete-policy: hook-succeeded",
        ),
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}".into(),
    ];
    let (manifests, _) = read(&text.concat()).unwrap();
    assert_eq!(names(manifests.kept()), "app backup key a-migration");
    for (occasion, expected, pods) in [
        (Some(Occasion::Install), ["app key a-migration", "notify", ""], 2),
        (Some(Occasion::Upgrade), ["backup app a-migration", "", "key"], 2),
        (None, ["", "", "key"], 0),
    ] {
        let manifests = manifests.clone().on(occasion);
        let [pre, post] =
            [Phase::Pre, Phase::Post].map(|it| names(manifests.hooks(it).map(|hook| &hook.0)));
        assert_eq!([pre, post, names(manifests.lasting_hooks())], expected);
        assert_eq!(manifests.demand().matches("containers").count(), pods);
    }
}

#[test]
fn an_autoscaled_workload_keeps_its_count_within_what_the_quota_allows() {
    let (manifests, _) = read(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: {POD}}}}}}}
---\n{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: h}},
  spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: 3, maxReplicas: 10}}}}"
    ))
    .unwrap();
    for (live, ceiling, expected) in [
        (None, None, [3, 10]),
        (Some(0), None, [3, 10]),
        (Some(7), None, [7, 10]),
        (Some(12), None, [10, 10]),
        (Some(7), Some(5), [5, 5]),
    ] {
        let ceilings = Ceilings::from_iter(ceiling.map(|count| ("Deployment/web".into(), count)));
        let live = live.map(|count| {
            serde_json::from_value(json!({"metadata": {}, "spec": {"replicas": count}})).unwrap()
        });
        let mut objects = manifests.objects().to_vec();
        objects
            .iter_mut()
            .for_each(|object| manifests.scaling(&ceilings).adjust(object, live.as_ref()));
        assert_eq!([&objects[0]["spec"]["replicas"], &objects[1]["spec"]["maxReplicas"]], expected);
    }
}
