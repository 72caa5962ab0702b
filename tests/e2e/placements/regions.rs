//! Real control planes in regions, and a stand-in for the tool that deploys to them.

use berth_testkit::kubelet::Kubelet;
use berth_testkit::relay::Relay;
use berth_testkit::{ControlPlane, NodeSpec, Server, User};
use http::Method;
use serde_json::{Value, json};

use super::*;
use crate::calls::cluster;
use crate::environments::samples::pod;

const PODS: &str = "/api/v1/namespaces/default/pods";

/// With a scheduler, and reached through a relay.
pub struct Site {
    pub name: &'static str,
    pub relay: Relay,
    pub kubelet: Kubelet,
    pub scheduler: Server,
    pub plane: ControlPlane,
    kubeconfig: Value,
}

/// Its pods are known by its name.
pub fn app(name: &str, replicas: i32, cpu: &str) -> PlacementSpec {
    PlacementSpec {
        components: vec![component(replicas, cpu, "64Mi")],
        namespace: "default".into(),
        pod_selector: format!("app={name}"),
        ..Default::default()
    }
}

pub fn sorted(placement: &Placement) -> String {
    let mut clusters = placement.clusters.clone();
    clusters.sort();
    clusters.concat()
}

impl Site {
    pub async fn start(name: &'static str, nodes: Vec<NodeSpec>) -> Result<Self> {
        let plane = ControlPlane::start(nodes).await?;
        let (relay, kubeconfig) = plane.behind_relay(User::Berth).await?;
        let (kubelet, scheduler) = (plane.start_kubelet()?, plane.start_scheduler()?);
        Ok(Self { name, relay, kubelet, scheduler, plane, kubeconfig })
    }

    pub async fn join(&self, berth: &Berth, region: &str) -> Result<()> {
        let cluster = Cluster { region: region.into(), ..cluster(self.name) };
        berth.register_with(cluster, self.kubeconfig.to_string()).await?;
        eventually(async || berth.resources(self.name).await).await.map(drop)
    }

    /// Creates the pods of the placements that list this cluster, and deletes all others.
    pub async fn sync(&self, placements: &[Placement]) -> Result<()> {
        let mut wanted = Vec::new();
        for own in
            placements.iter().flat_map(|it| &it.allocations).filter(|it| it.cluster == self.name)
        {
            for index in 0..own.components[0].replicas() {
                let mut pod = pod(
                    &format!("{}-{index}", own.application),
                    &own.components[0].requests["cpu"],
                );
                pod["metadata"]["labels"] = json!({"app": own.application});
                wanted.push(pod);
            }
        }
        let present = self.plane.request(Method::GET, PODS, Value::Null).await?;
        for name in present["items"].as_array().unwrap().iter().map(|it| &it["metadata"]["name"]) {
            if wanted.extract_if(.., |it| it["metadata"]["name"] == *name).count() == 0 {
                let path = format!("{PODS}/{}?gracePeriodSeconds=0", name.as_str().unwrap());
                self.plane.request(Method::DELETE, &path, Value::Null).await?;
            }
        }
        for pod in wanted {
            self.plane.request(Method::POST, PODS, pod).await?;
        }
        Ok(())
    }
}

impl Berth {
    pub async fn all_placements(&self) -> Result<Vec<Placement>, Status> {
        self.placements(ListPlacementsRequest::default()).await
    }

    pub async fn deploy_to(&self, sites: &[&Site]) -> Result<()> {
        let all = eventually(async || Ok(self.all_placements().await?)).await?;
        for site in sites {
            site.sync(&all).await?;
        }
        Ok(())
    }

    pub async fn comes_to_list(&self, name: &str, clusters: &str) -> Result<Placement> {
        self.placement_comes_to(name, |it| sorted(it) == clusters).await
    }
}
