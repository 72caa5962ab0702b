//! What only one pod can have is promised to only one of many concurrent requests.

use anyhow::{Result, anyhow};
use berth_proto::v1::*;
use berth_testkit::eventually;
use futures::future::join_all;
use serde_json::{Value, json};
use tonic::Code;

use super::generator::{device_class, device_template, devices, node, object, pod_spec, workload};
use super::{Case, Court, request_of};

/// Of 12 applications whose pods have `more`, two fit at a time: while they are held, after a
/// restart, and once their pods run, wherever the scheduler puts those.
async fn only_two_get_it(
    court: &mut Court,
    cluster: Vec<Value>,
    more: Value,
    cause: &str,
) -> Result<()> {
    let nodes = [node("n1", 8, json!({})), node("n2", 8, json!({}))];
    let case = Case { cluster: [&nodes[..], &cluster].concat(), ..Case::default() };
    let (_, shop) = court.set_up(&case).await?;
    let application = |number: usize| {
        let mut pod = pod_spec("1");
        pod.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut workload = workload("Deployment", &format!("app{number}"), 1, pod);
        workload["spec"]["template"]["metadata"]["labels"]["tier"] = "edge".into();
        workload
    };
    let request = |number| request_of(&[application(number)], &shop);
    let is_refused = async |berth: &crate::deployment::Berth| {
        let status = berth.try_allocate(request(99)).await.unwrap_err();
        anyhow::ensure!(status.code() == Code::ResourceExhausted, "{status}");
        assert!(status.message().contains(cause), "{status}");
        Ok(())
    };

    let replies = join_all((0..12).map(|number| court.berth.allocate(request(number)))).await;
    let granted: Vec<_> =
        replies.into_iter().enumerate().filter_map(|(at, it)| Some((at, it.ok()?))).collect();
    assert_eq!(granted.len(), 2, "{cause}");
    court.berth.restart().await?;
    eventually(async || is_refused(&court.berth).await).await?;

    let mark = court.judge.mark();
    for (number, allocation) in granted.iter().rev() {
        court.judge.apply(&application(*number), &shop).await?.map_err(|it| anyhow!(it))?;
        assert_eq!(court.judge.stranded(mark).await?, [""; 0]);
        is_refused(&court.berth).await?;
        court.berth.allocation_becomes(&allocation.id, AllocationState::Active, 1).await?;
        is_refused(&court.berth).await?;
    }
    court.tear_down().await
}

#[tokio::test]
async fn a_host_port_an_anti_affine_node_a_device_and_a_quota_are_each_promised_once() -> Result<()>
{
    let court = &mut Court::start().await?;
    let mut listening = pod_spec("1");
    listening["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    only_two_get_it(court, Vec::new(), listening, "2 with host port 80 taken").await?;

    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"tier": "edge"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    only_two_get_it(court, Vec::new(), apart, "2 ruled out by its anti-affinity").await?;

    let [one, other] = ["n1", "n2"].map(|node| devices(node, "gpu.example.com", &["large"]));
    let claiming = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    let cluster = vec![device_class(), device_template(1, Value::Null), one, other];
    only_two_get_it(court, cluster, claiming, "2 without the free devices").await?;

    let quota = object("v1", "ResourceQuota", "team", json!({"spec": {"hard": {"cpu": "2500m"}}}));
    only_two_get_it(court, vec![quota], json!({}), "team is short of cpu (1 needed").await
}
