//! Making, changing and deleting node groups.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use berth_testkit::machines::MachineApi;
use futures::future::try_join_all;
use serde_json::json;

use super::calls::{assert_refused, eu, fields, group};
use super::rig::{Rig, SSH_KEY, VERSION};
use super::{credentials, observing};
use crate::calls::{map, strings};
use crate::deployment::Mode;

with_each_api!(a_group_is_made_observed_changed_and_deleted);

async fn a_group_is_made_observed_changed_and_deleted(api: MachineApi) -> Result<()> {
    let rig = Rig::start(api, Mode::Embedded).await?;
    a_new_group_takes_the_defaults(&rig).await?;
    observing::machines_are_joined_with_their_nodes(&rig).await?;
    observing::use_is_set_against_allocatable(&rig).await?;
    observing::events_are_the_groups_own_by_time(&rig).await?;
    bad_changes_are_refused_and_change_nothing(&rig).await?;
    a_patch_keeps_what_it_does_not_name(&rig).await?;
    concurrent_patches_all_land(&rig).await?;
    defaults_are_applied_again_on_request(&rig).await?;
    if rig.is_cluster_api() {
        another_clusters_groups_are_out_of_reach(&rig).await?;
    } else {
        credentials::are_written_as_references_and_never_returned(&rig).await?;
    }

    // As the controllers hold a group back until its machines are gone.
    rig.edit("web", json!({"metadata": {"finalizers": ["example.com/machines"]}})).await?;
    rig.delete("web", "delete-1").await?;
    let going = rig.get("web").await?;
    assert!(
        going.delete_time.is_some() && going.status.unwrap().phase() == NodeGroupPhase::Deleting
    );
    assert_refused(
        rig.patch("web", json!({"replicas": 3})).await,
        "FORBIDDEN_TRANSITION",
        "being deleted",
    );
    rig.edit("web", json!({"metadata": {"finalizers": null}})).await?;
    rig.delete("web", "delete-1").await?;
    assert_refused(rig.delete("web", "").await, "NODE_GROUP_NOT_FOUND", "no node group named web");
    eventually(async || {
        let machines = rig.read(&rig.path("machines")).await?.to_string();
        ensure!(!machines.contains("\"web-"), "{machines}");
        Ok(())
    })
    .await
}

async fn a_new_group_takes_the_defaults(rig: &Rig) -> Result<()> {
    assert_eq!(rig.list().await?, []);
    let given = NodeGroup {
        min_replicas: Some(1),
        max_replicas: Some(5),
        labels: map(&[("tier", "web")]),
        taints: strings(&["web=yes:NoSchedule"]),
        ..group("web", 2)
    };
    let request = CreateNodeGroupRequest {
        cluster: eu(),
        node_group: Some(given.clone()),
        request_id: "make-1".into(),
    };
    let first = rig.groups().create_node_group(request.clone()).await?.into_inner();
    assert_eq!(rig.groups().create_node_group(request).await?.into_inner(), first);
    assert_eq!(first.warnings.len(), usize::from(rig.is_cluster_api()), "{first:?}");
    assert_refused(rig.create(group("web", 1)).await, "NAME_TAKEN", "already a node group web");
    rig.create(group("db", 0)).await?;

    let web = rig.becomes_ready("web").await?;
    let status = web.status.unwrap();
    assert_eq!([status.replicas, status.updated_replicas, status.ready_replicas], [2; 3]);
    assert_eq!((&web.labels, &web.taints), (&given.labels, &given.taints));
    assert_eq!(
        (web.min_replicas, web.max_replicas, &*web.kubelet_version),
        (Some(1), Some(5), VERSION)
    );
    assert!(web.create_time.is_some() && web.delete_time.is_none());
    assert_eq!(web.machine_api, rig.api.api_version());
    let names: Vec<_> = rig.list().await?.into_iter().map(|group| group.name).collect();
    assert_eq!(names, ["db", "web"]);

    let object = rig.object("web").await?;
    let (machine, api_group) =
        (&object["spec"]["template"]["spec"], web.machine_api.split('/').next().unwrap());
    let maximum = format!("{api_group}/cluster-api-autoscaler-node-group-max-size");
    assert_eq!(object["metadata"]["annotations"][maximum], "5");
    assert_eq!(
        object["spec"]["selector"]["matchLabels"]
            .as_object()
            .unwrap()
            .values()
            .next_back()
            .unwrap(),
        "web"
    );
    let (kind, group) = ("DockerMachineTemplate", "infrastructure.cluster.x-k8s.io");
    let (written, expected) = match rig.api {
        MachineApi::MachineController => (
            &machine["providerSpec"]["value"],
            json!({
                "cloudProvider": "aws",
                "cloudProviderSpec": {"region": "eu-1", "diskSize": 25, "instanceType": "t3.small"},
                "operatingSystem": "ubuntu", "operatingSystemSpec": {}, "sshPublicKeys": [SSH_KEY],
            }),
        ),
        MachineApi::ClusterApiV1beta1 => (
            &machine["infrastructureRef"],
            json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "name": "small"}),
        ),
        MachineApi::ClusterApiV1beta2 => (
            &machine["infrastructureRef"],
            json!({"apiGroup": group, "kind": kind, "name": "small"}),
        ),
    };
    assert_eq!(*written, expected);
    Ok(())
}

async fn bad_changes_are_refused_and_change_nothing(rig: &Rig) -> Result<()> {
    let before = rig.object("web").await?["spec"].take();
    let mut cases = vec![
        (json!({"kubeletVersion": "1.34.0"}), "newer than the control plane, which runs 1.33.5"),
        (json!({"kubelet_version": "1.29.9"}), "out of skew"),
        (json!({"kubeletVersion": "latest"}), "kubeletVersion: \"latest\" is not a version"),
        (json!({"kubeletVersion": null}), "is not a version"),
        (json!({"taints": ["a=b:Sometimes"]}), "taints[0]"),
        (json!({"taints": ["a=1:NoExecute", "a=2:NoExecute"]}), "taints[1]"),
        (json!({"replicas": -1}), "replicas: -1 is negative"),
        (json!({"replicas": 1.5}), "replicas: invalid type"),
        (json!({"replicas": 5001}), "over the limit"),
        (json!({"replicas": null}), "set it to 0"),
        (json!({"minReplicas": 6}), "6 is over the maximum, 5"),
        (json!({"labels": {"berth.dev/node-group": "db"}}), "is a system label"),
        (json!({"labels": {"a b": "c"}}), "is not a label key"),
        (json!({"replica": 3}), "unknown field `replica`"),
        (json!({"cloud": null}), "cloud."),
        (json!({"labels": {"big": "x".repeat(300_000)}}), "the limit is 262144"),
    ];
    let bare = (json!({"cloud": {"instanceType": null}}), "cloud.instanceType: is required");
    cases.extend((!rig.is_cluster_api()).then_some(bare));
    cases.extend(match rig.is_cluster_api() {
        true => [
            (json!({"operatingSystem": "flatcar"}), "only for machine-controller"),
            (json!({"labels": {"cluster.x-k8s.io/cluster-name": "us"}}), "is a system label"),
        ],
        false => [
            (json!({"cloud": {"failureDomain": "a"}}), "only for Cluster API"),
            (json!({"sshPublicKeys": ["hunter2"]}), "is not one SSH public key"),
        ],
    });
    for (patch, cause) in cases {
        assert_refused(rig.patch("web", patch).await, "INVALID_FIELD", cause);
    }
    assert_eq!(rig.object("web").await?["spec"], before);

    let newer = NodeGroup { kubelet_version: "1.33.6".into(), ..group("new", 1) };
    for (group, cause) in
        [(newer, "newer"), (group("new", -2), "negative"), (group("../db", 1), "not a name")]
    {
        assert_refused(rig.create(group).await, "INVALID_FIELD", cause);
    }
    assert_refused(rig.patch("new", json!({"replicas": 1})).await, "NODE_GROUP_NOT_FOUND", "new");
    Ok(())
}

async fn a_patch_keeps_what_it_does_not_name(rig: &Rig) -> Result<()> {
    // A double would round the number.
    let unknown = json!({"spot": {"maxPrice": "0.5", "owner": 9_007_199_254_740_993_u64}});
    let machine = match rig.is_cluster_api() {
        true => json!({"readinessGates": [{"conditionType": "Warm"}]}),
        false => {
            json!({"providerSpec": {"value": {"network": {"cidr": "x"}, "cloudProviderSpec": unknown}}})
        }
    };
    let theirs = json!({"metadata": {"annotations": {"note": "theirs"}}, "spec": {"template": {"spec": machine}}});
    rig.edit("web", theirs).await?;
    let before = rig.object("web").await?;

    let mut expected = before["spec"].clone();
    let machine = &mut expected["template"]["spec"];
    machine.as_object_mut().unwrap().remove("taints");
    let cloud = if rig.is_cluster_api() {
        (machine["version"], machine["infrastructureRef"]["name"]) =
            ("v1.32.9".into(), "large".into());
        expected["template"]["metadata"]["labels"].as_object_mut().unwrap().remove("tier");
        json!({"infrastructureTemplate": {"name": "large"}})
    } else {
        machine["versions"]["kubelet"] = "1.32.9".into();
        machine["providerSpec"]["value"]["cloudProviderSpec"]["instanceType"] = "m7i.large".into();
        machine["metadata"]["labels"] = json!({"berth.dev/node-group": "web"});
        json!({"instance_type": "m7i.large"})
    };
    expected["replicas"] = 1.into();
    let patch = json!({
        "name": "other", "replicas": 1, "kubeletVersion": "v1.32.9", "labels": null, "taints": null,
        "cloud": cloud, "status": {"replicas": 9},
    });
    let reply = rig.patch("web", patch).await?;
    assert_eq!(reply.warnings, ["a group cannot be renamed, so it is still web"]);
    let after = rig.object("web").await?;
    assert_eq!(after["spec"], expected);
    assert_eq!(after["metadata"]["annotations"], before["metadata"]["annotations"]);
    rig.becomes_ready("web").await?;
    assert_eq!(rig.kubelets().await?, ["v1.32.9"]);

    let paused = rig.patch("web", json!({"paused": true})).await?.node_group.unwrap();
    assert_eq!(paused.status.unwrap().phase(), NodeGroupPhase::Paused);
    Ok(())
}

/// The group is paused, so that no machine is replaced meanwhile.
async fn concurrent_patches_all_land(rig: &Rig) -> Result<()> {
    let label = async |number| {
        // In such a burst on a loaded machine, the front itself can fail to pass a request on.
        let patched = eventually(async || {
            match rig.patch("web", json!({"labels": {format!("l{number}"): "x"}})).await {
                Err(status) if status.message().contains("status 502") => Err(status.into()),
                answer => Ok(answer),
            }
        });
        anyhow::Ok(patched.await??)
    };
    try_join_all((0..6).map(label)).await?;
    assert_eq!(rig.get("web").await?.labels.len(), 6);
    Ok(())
}

async fn defaults_are_applied_again_on_request(rig: &Rig) -> Result<()> {
    let defaults = match rig.is_cluster_api() {
        true => json!({"cloud": {"failureDomain": "eu-2"}}),
        false => {
            json!({"cloud": {"settings": {"region": "eu-2"}}, "sshPublicKeys": [SSH_KEY.replace("ops", "new")]})
        }
    };
    let saved = rig.patch_settings(json!({"defaults": defaults})).await?;
    assert_eq!(rig.settings().await?, saved);
    let untouched = rig.patch("db", json!({"maxReplicas": 3})).await?;
    assert!(untouched.warnings[0].contains("lacks a minimum"), "{untouched:?}");
    assert!(!format!("{untouched:?}").contains("eu-2"));

    let (name, patch) = ("db".into(), fields(json!({"maxReplicas": null})));
    let request = PatchNodeGroupRequest {
        cluster: eu(),
        name,
        patch,
        apply_defaults: true,
        ..Default::default()
    };
    let db = rig.groups().patch_node_group(request).await?.into_inner().node_group.unwrap();
    assert!(format!("{:?}", db.cloud).contains("eu-2"), "{db:?}");
    assert_eq!(
        (db.max_replicas, db.ssh_public_keys),
        (None, saved.defaults.unwrap().ssh_public_keys)
    );
    let sized = rig.patch_settings(json!({"defaults": {"replicas": 3}})).await;
    assert_refused(sized, "INVALID_FIELD", "defaults.replicas: is not one of");
    Ok(())
}

async fn another_clusters_groups_are_out_of_reach(rig: &Rig) -> Result<()> {
    let mut spec = rig.object("db").await?["spec"].take();
    spec["clusterName"] = "us".into();
    rig.post("MachineDeployment", json!({"metadata": {"name": "theirs"}, "spec": spec})).await?;
    assert_eq!(rig.list().await?.len(), 2);
    assert_refused(rig.delete("theirs", "").await, "NODE_GROUP_NOT_FOUND", "theirs");
    assert_refused(rig.create(group("theirs", 1)).await, "NAME_TAKEN", "in default on hub");
    for (source, cause) in [
        (json!({"clusterName": "typo"}), "has no Cluster default/typo"),
        (json!({"managementCluster": "gone"}), "gone is not registered"),
        (json!({"managementCluster": "eu"}), "does not serve Cluster API"),
    ] {
        assert_refused(
            rig.patch_settings(json!({"clusterApi": source})).await,
            "NO_MACHINE_API",
            cause,
        );
    }
    Ok(())
}
