//! The nodes, the metrics and the events of the ready group `web`, which has two machines.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use berth_testkit::machines::Fate;
use http::Method;
use serde_json::json;

use super::calls::{assert_refused, eu};
use super::rig::{Rig, VERSION};

pub async fn machines_are_joined_with_their_nodes(rig: &Rig) -> Result<()> {
    let machines = rig.machines("web").await?;
    assert_eq!(machines.len(), 2);
    for machine in &machines {
        let node = machine.node.clone().unwrap();
        assert_eq!(node.name, format!("node-{}", machine.machine));
        assert_eq!(node.system.unwrap().kubelet_version, format!("v{VERSION}"));
        assert_eq!(
            [node.capacity, node.allocatable].map(|it| it.unwrap().cpu_millicores),
            [4000; 2]
        );
        assert_eq!(machine.addresses[0].address, format!("{}.invalid", node.name));
        assert_eq!(machine.ssh_user, if rig.is_cluster_api() { "" } else { "ubuntu" });
        assert_eq!(machine.errors, []);
    }

    let path = format!("/api/v1/nodes/node-{}/status", machines[0].machine);
    let pressure = json!({"type": "DiskPressure", "status": "True", "message": "the disk is full"});
    let conditions = json!([{"type": "Ready", "status": "True"}, pressure]);
    rig.nodes().patch(&path, json!({"status": {"conditions": conditions}})).await?;
    let error = rig.machines("web").await?.remove(0).errors.remove(0);
    assert_eq!(
        (&*error.source, &*error.message),
        ("node", "DiskPressure is True: the disk is full")
    );
    let request = ListNodeGroupNodesRequest {
        cluster: eu(),
        name: "web".into(),
        hide_new_problems: true,
        ..Default::default()
    };
    assert_eq!(rig.groups().list_node_group_nodes(request).await?.into_inner().nodes[0].errors, []);

    rig.controller().set_fate("db", Fate::Fail("no quota".into()));
    rig.patch("db", json!({"replicas": 1})).await?;
    let failed = eventually(async || {
        let machines = rig.machines("db").await?;
        ensure!(
            machines.iter().any(|it| !it.errors.is_empty()),
            "{}",
            rig.controller().last_error()
        );
        Ok(machines[0].clone())
    })
    .await?;
    let (source, reason, message) = ("machine".into(), "CreateError".into(), "no quota".into());
    assert_eq!(failed.errors, [MachineError { source, reason, message, terminal: true }]);
    assert_eq!((failed.node, &*failed.kubelet_version), (None, VERSION));
    assert_eq!(rig.get("db").await?.status.unwrap().phase(), NodeGroupPhase::Progressing);
    Ok(())
}

pub async fn use_is_set_against_allocatable(rig: &Rig) -> Result<()> {
    let request =
        ListNodeGroupMetricsRequest { cluster: eu(), name: "web".into(), ..Default::default() };
    let without = rig.groups().list_node_group_metrics(request.clone()).await;
    assert_refused(without, "CLUSTER_REFUSED", "install metrics-server");

    let name = format!("node-{}", rig.machines("web").await?[0].machine);
    let measured =
        |name: &str| json!({"metadata": {"name": name}, "usage": {"cpu": "1", "memory": "8Gi"}});
    let items = json!({"items": [measured(&name), measured("not-of-the-group")]});
    rig.front.answer("/apis/metrics.k8s.io/v1beta1/nodes", 200, items);
    let metrics = rig.groups().list_node_group_metrics(request).await?.into_inner().metrics;
    let shares: Vec<_> =
        metrics.iter().map(|it| it.r#use.map(|it| (it.cpu_share(), it.memory_share()))).collect();
    assert_eq!((&metrics[0].node, shares), (&name, vec![Some((0.25, 0.5)), None]));
    Ok(())
}

pub async fn events_are_the_groups_own_by_time(rig: &Rig) -> Result<()> {
    let machine =
        rig.read(&rig.path(&format!("machines/{}", rig.machines("web").await?[0].machine))).await?;
    let set = machine["metadata"]["ownerReferences"][0]["name"].as_str().unwrap();
    let set = rig.read(&rig.path(&format!("machinesets/{set}"))).await?;
    let (web, db) = (rig.object("web").await?, rig.object("db").await?);
    let mut earlier_web = web.clone();
    earlier_web["metadata"]["uid"] = "of-an-earlier-one".into();
    for (name, about, kind, minute) in [
        ("a", &web, "Normal", 3),
        ("b", &set, "Warning", 2),
        ("c", &machine, "Warning", 1),
        ("d", &db, "Warning", 4),
        ("e", &earlier_web, "Normal", 5),
    ] {
        let (namespace, metadata) = (rig.namespace(), &about["metadata"]);
        let event = json!({
            "metadata": {"name": name}, "type": kind, "reason": "Tested", "message": name,
            "lastTimestamp": format!("2026-01-01T00:0{minute}:00Z"),
            "involvedObject": {
                "kind": about["kind"], "namespace": namespace, "name": metadata["name"], "uid": metadata["uid"],
            },
        });
        rig.host
            .request(Method::POST, &format!("/api/v1/namespaces/{namespace}/events"), event)
            .await?;
    }

    let list = async |only: &str, page_size, page_token| {
        let (name, r#type) = ("web".into(), only.into());
        let request =
            ListNodeGroupEventsRequest { cluster: eu(), name, r#type, page_size, page_token };
        let page = rig.groups().list_node_group_events(request).await?.into_inner();
        Ok((
            page.events.into_iter().map(|event| event.message).collect::<String>(),
            page.next_page_token,
        ))
    };
    for (only, expected) in [("", "cba"), ("warning", "cb"), ("Normal", "a")] {
        assert_eq!(list(only, 0, String::new()).await?.0, expected);
    }
    let (first, token) = list("", 2, String::new()).await?;
    assert_eq!([first, list("", 2, token).await?.0], ["cb", "a"]);
    assert_refused(
        list("error", 0, String::new()).await,
        "INVALID_FIELD",
        "neither warning nor normal",
    );
    Ok(())
}
