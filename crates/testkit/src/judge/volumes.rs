//! A stand-in for CSI provisioners, which makes a volume where a real one would.

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use super::Judge;
use crate::kubelet::{items, send, text, volume_for};

const ZONE: &str = "topology.kubernetes.io/zone";

impl Judge {
    /// Serves the claims that the controller manager has handed to a provisioner, and returns the
    /// names of all that are about to be bound.
    pub(super) async fn provision(&self, claims: &[Value]) -> Result<Vec<String>> {
        let mut waiting = Vec::new();
        for claim in claims.iter().filter(|claim| claim["status"]["phase"] != "Bound") {
            if claim["spec"]["volumeName"].is_string() {
                waiting.push(text(&claim["metadata"]["name"]).into());
                continue;
            }
            let annotations = &claim["metadata"]["annotations"];
            let Some(driver) = annotations["volume.kubernetes.io/storage-provisioner"].as_str()
            else {
                continue;
            };
            let get = async |path: String| send(&self.client, Method::GET, &path, None).await;
            let class = text(&claim["spec"]["storageClassName"]);
            let class = get(format!("/apis/storage.k8s.io/v1/storageclasses/{class}")).await?;
            let mut place = class["allowedTopologies"][0]["matchLabelExpressions"][0].clone();
            // A shared volume is in no one zone, but still within what its class allows.
            let is_zonal =
                !items(&claim["spec"]["accessModes"]).any(|mode| mode == "ReadWriteMany");
            let selected = annotations["volume.kubernetes.io/selected-node"].as_str();
            if let Some(node) = selected.filter(|_| is_zonal) {
                let zone = &get(format!("/api/v1/nodes/{node}")).await?["metadata"]["labels"][ZONE];
                place = if zone.is_string() {
                    json!({"key": ZONE, "values": [zone]})
                } else {
                    Value::Null
                };
            }
            let mut volume = volume_for(claim, driver);
            if place.is_object() {
                place["operator"] = "In".into();
                volume["spec"]["nodeAffinity"] =
                    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [place]}]}});
            }
            // It is there already if the claim is only slow to be bound.
            send(&self.client, Method::POST, "/api/v1/persistentvolumes", Some(volume)).await.ok();
            waiting.push(text(&claim["metadata"]["name"]).into());
        }
        Ok(waiting)
    }
}
