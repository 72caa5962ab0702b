//! Volumes and devices.

use berth_model::decision::Outcome;
use berth_model::objects::*;
use berth_model::observation::DeviceClaim;

use super::*;

fn claim(class: &str, mode: &str) -> Value {
    json!({"spec": {"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}})
}

fn brought(name: &str, class: &str) -> Value {
    let mut claim = claim(class, "ReadWriteOnce");
    (claim["apiVersion"], claim["kind"]) = ("v1".into(), "PersistentVolumeClaim".into());
    claim["metadata"] = json!({"name": name});
    claim
}

fn stateful(name: &str, replicas: u32, class: &str) -> Value {
    let (mut set, mut template) = (plain(name, replicas, 1), claim(class, "ReadWriteOnce"));
    template["metadata"] = json!({"name": "data"});
    (set["kind"], set["spec"]["volumeClaimTemplates"]) = ("StatefulSet".into(), json!([template]));
    set
}

pub fn claiming(name: &str, replicas: u32) -> Value {
    having(
        name,
        replicas,
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
    )
}

impl Fleet {
    fn add_class(&mut self, name: &str, provisioner: &str) {
        self.put::<StorageClass>(
            name,
            json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}),
        );
    }

    fn add_volume(&mut self, name: &str, class: &str, zone: &str) {
        let term =
            json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
        let spec = json!({
            "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        self.put::<Volume>(name, json!({"spec": spec}));
    }

    fn add_bound_claim(&mut self, name: &str, mode: &str, zone: &str) {
        let mut claim = claim("", mode);
        claim["spec"]["volumeName"] = name.into();
        self.add_volume(name, "bound", zone);
        self.put::<Claim>(name, claim);
    }

    /// One on each node.
    pub fn add_gpus(&mut self, selector: &str) {
        self.put::<DeviceClass>(
            "gpu",
            json!({"spec": {"selectors": [{"cel": {"expression": selector}}]}}),
        );
        let request = json!({"exactly": {"deviceClassName": "gpu"}});
        self.put::<ResourceClaimTemplate>(
            "gpu",
            json!({"spec": {"spec": {"devices": {"requests": [request]}}}}),
        );
        for node in self.clusters["a"].nodes.clone() {
            let spec = json!({"driver": "gpu.io", "nodeName": node.name, "pool": {"name": node.name}, "devices": [{"name": "d"}]});
            self.put::<ResourceSlice>(node.name.as_str(), json!({"spec": spec}));
        }
    }
}

#[test]
fn holds_use_up_attach_limits_and_free_volumes() {
    let mut fleet = cluster(&[8]);
    fleet.add_class("disk", "disk.io");
    fleet.add_class("local", "kubernetes.io/no-provisioner");
    fleet.add_volume("only", "local", "z0");
    fleet.put::<CsiNode>(
        "n0",
        json!({"spec": {"drivers": [{"name": "disk.io", "allocatable": {"count": 2}}]}}),
    );
    for (class, replicas, cause) in [
        ("disk", 2, "at the limit of attached volumes"),
        ("local", 1, "with no free PersistentVolume for it"),
    ] {
        let id = fleet.allocate(app(&[stateful("one", replicas, class)]));
        assert_eq!(
            fleet.refuses(&[stateful("other", 1, class)]),
            format!("no node fits other: 1 {cause}")
        );
        fleet.ledger.pause(id, fleet.now).unwrap();
        assert!(fleet.fits(app(&[stateful("other", 1, class)])));
    }
}

#[test]
fn a_stateful_sets_replica_goes_to_the_volume_that_it_had() {
    let mut fleet = cluster(&[8, 1]);
    fleet.add_class("disk", "disk.io");
    fleet.add_bound_claim("data-db-1", "ReadWriteOnce", "z1");
    let id = fleet.allocate(app(&[stateful("db", 1, "disk")]));
    let traits = PodTraits { claims: vec!["data-db-0".into()], ..Default::default() };
    fleet.add_bound_claim("data-db-0", "ReadWriteOnce", "z0");
    fleet.arrive(PodGroup { traits: Some(Arc::new(traits)), ..pod_of("db", 1, 0) });
    fleet.roll(id, &[stateful("db", 3, "disk")]);
    assert_eq!(fleet.assignments(id, 0), "n0:2 n1:1");
}

#[test]
fn a_single_pod_claim_is_held_once_and_passes_to_its_pods_successor() {
    let mut fleet = cluster(&[8]);
    fleet.add_bound_claim("data", "ReadWriteOncePod", "z0");
    let mounting = |name, cores| {
        let volumes = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
        deployment(name, 1, cores, json!({"volumes": volumes}))
    };
    let id = fleet.allocate(app(&[mounting("one", 1)]));
    assert!(fleet.refuses(&[mounting("other", 1)]).contains("ReadWriteOncePod"));
    fleet.arrive(replica(&mounting("one", 1), 0));
    assert_eq!(fleet.roll(id, &[mounting("one", 2)]).outcome, Outcome::Placed);
    assert!(fleet.refuses(&[mounting("other", 1)]).contains("ReadWriteOncePod"));
}

#[test]
fn a_claim_that_no_pod_mounts_and_no_class_serves_is_only_warned_of() {
    let unused = brought("backups", "gp3");
    assert_eq!(
        texts(&cluster(&[4]).dry_run(app(&[unused, plain("web", 1, 1)])).warnings),
        [
            "a claim will stay Pending: the claim backups names the StorageClass \"gp3\", which the cluster lacks"
        ]
    );
}

#[test]
fn a_claim_that_no_pod_mounts_takes_a_free_volume_unless_its_class_waits_for_a_pod() {
    let mut fleet = cluster(&[8]);
    fleet.add_volume("only", "local", "z0");
    let (archive, db) = (brought("archive", "local"), stateful("db", 1, "local"));
    let lack = "no node fits db: 1 with no free PersistentVolume for it";
    assert_eq!(fleet.refuses(&[archive.clone(), db.clone()]), lack);
    assert!(fleet.fits(app(&[brought("data-db-0", "local"), db.clone()])));
    let two = app(&[archive.clone(), brought("backups", "local"), plain("web", 1, 1)]);
    assert_eq!(
        texts(&fleet.dry_run(two).warnings),
        ["a claim will stay Pending: other claims take each PersistentVolume that suits backups"]
    );

    fleet.allocate(app(&[archive, plain("web", 1, 1)]));
    assert_eq!(fleet.refuses(std::slice::from_ref(&db)), lack);
    fleet.add_class("local", "kubernetes.io/no-provisioner");
    assert!(fleet.fits(app(&[db])));
}

#[test]
fn a_claim_grows_only_once_it_is_bound_and_in_a_class_that_allows_it() {
    let mut fleet = cluster(&[8]);
    let (small, mut large) = (brought("data", "disk"), brought("data", "disk"));
    large["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    let (id, large) =
        (fleet.allocate(app(&[small, plain("web", 1, 1)])), [large, plain("web", 1, 1)]);
    fleet.add_class("fixed", "disk.io");
    for (class, volume, obstacle) in [
        ("fixed", "", "it has no volume yet"),
        ("", "data", "it has no StorageClass"),
        ("fixed", "data", "the StorageClass fixed lacks allowVolumeExpansion"),
        ("disk", "data", "the cluster lacks its StorageClass \"disk\""),
    ] {
        let mut old = claim(class, "ReadWriteOnce");
        old["spec"]["volumeName"] = volume.into();
        fleet.put::<Claim>("data", old);
        let refusal = format!("the claim data cannot grow: {obstacle}");
        assert_eq!(objection(&fleet.roll(id, &large)), refusal);
    }
    fleet.put::<StorageClass>("disk", json!({"allowVolumeExpansion": true}));
    assert_eq!(fleet.roll(id, &large).outcome, Outcome::Placed);
}

#[test]
fn a_device_stays_taken_from_its_hold_to_its_pod_to_its_claim() {
    let mut fleet = cluster(&[4, 4]);
    fleet.add_gpus("device.driver == 'gpu.io'");
    let [_, other] = ["one", "other"].map(|name| fleet.allocate(app(&[claiming(name, 1)])));
    let full = "no node fits third: 2 without the free devices that it claims";
    assert_eq!(fleet.refuses(&[claiming("third", 1)]), full);

    fleet.arrive(replica(&claiming("one", 1), 1));
    assert_eq!(fleet.assignments(other, 0), "n0:1");
    assert_eq!(fleet.refuses(&[claiming("third", 1)]), full);

    let results = json!([{"driver": "gpu.io", "pool": "n1", "device": "d"}]);
    fleet.put::<ResourceClaim>(
        "made",
        json!({"status": {"allocation": {"devices": {"results": results}}}}),
    );
    let made = DeviceClaim::FromTemplate { template: "gpu".into(), made: Some("made".into()) };
    let traits = PodTraits { device_claims: vec![made], ..Default::default() };
    fleet.change("a", |a| a.pod_groups[0].traits = Some(Arc::new(traits)));
    assert_eq!(fleet.refuses(&[claiming("third", 1)]), full);
    fleet.ledger.pause(other, fleet.now).unwrap();
    assert_eq!([1, 2].map(|it| fleet.fits(app(&[claiming("third", it)]))), [true, false]);
}

#[test]
fn a_selector_that_is_not_evaluated_is_named_and_a_strict_request_is_refused() {
    let mut fleet = cluster(&[4]);
    fleet.add_gpus("size(device.driver) > 3");
    let workload = app(&[claiming("web", 1)]);
    let warning =
        "not checked: a device selector: Berth does not evaluate \"size(device.driver) > 3\"";
    let decision = fleet.dry_run(workload.clone());
    assert_eq!(
        (reasons(&decision), texts(&decision.warnings)),
        (vec!["DEVICE_SELECTOR_NOT_CHECKED"], vec![warning.into()])
    );
    let decision = fleet.dry_run(Workload { is_strict: true, ..workload });
    assert_eq!(
        objection(&decision),
        format!("the request is strict: {warning} (DEVICE_SELECTOR_NOT_CHECKED)")
    );
}

#[test]
fn a_volume_that_is_reserved_for_a_replicas_claim_serves_that_replica() {
    let mut fleet = cluster(&[4]);
    fleet.add_class("local", "kubernetes.io/no-provisioner");
    let spec = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": "default", "name": "data-db-0"},
    });
    fleet.put::<Volume>("kept", json!({"spec": spec}));
    let fits = |(name, replicas)| fleet.fits(app(&[stateful(name, replicas, "local")]));
    assert_eq!([("db", 1), ("db", 2), ("queue", 1)].map(fits), [true, false, false]);
}

#[test]
fn a_pod_may_mount_the_claim_that_a_stateful_set_of_its_request_makes() {
    let with = |cores: &[i64], claim: &str| {
        let mut fleet = cluster(cores);
        fleet.add_class("ssd", "csi.example.com");
        let volumes = json!([{"persistentVolumeClaim": {"claimName": claim}}]);
        fleet.fits(app(&[
            stateful("db", 1, "ssd"),
            having("backup", 1, json!({"volumes": volumes})),
        ]))
    };
    assert_eq!(["data-db-0", "data-db-1"].map(|claim| with(&[2], claim)), [true, false]);
    assert!(!with(&[1, 1], "data-db-0"));
}

#[test]
fn a_lack_of_devices_comes_before_a_lack_of_room() {
    let mut fleet = cluster(&[1, 1]);
    let request = json!({"exactly": {"deviceClassName": "gpu"}});
    fleet.put::<DeviceClass>("gpu", json!({}));
    let template = json!({"spec": {"spec": {"devices": {"requests": [request]}}}});
    fleet.put::<ResourceClaimTemplate>("gpu", template);
    fleet.arrive(pod_of("api", 1, 0));
    let mut train = claiming("train", 1);
    train["spec"]["template"]["spec"]["nodeSelector"] = json!({"zone": "z0"});
    let cause = fleet.refuses(&[train]);
    assert!(cause.contains("even an empty one: 1 without the free devices"), "{cause}");
}
