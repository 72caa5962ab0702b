//! The pods that come and go in a stub cluster, beside those that it always has.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

use futures::Stream;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::objects::{CREATED, FIRST_VERSION, node_name};

/// A watch sends up to so many events in one piece.
const EVENTS_AT_ONCE: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct StubPod {
    pub name: String,
    pub namespace: String,
    pub labels: Vec<(String, String)>,
    /// As a quantity. It also requests 128Mi.
    pub cpu: String,
    /// Its node's number. With none, it is Pending.
    pub node: Option<usize>,
    /// The kind and the name of its controller.
    pub owner: Option<(&'static str, String)>,
}

impl StubPod {
    fn object(&self, cluster: usize, version: usize) -> Value {
        let Self { name, namespace, cpu, .. } = self;
        let labels: HashMap<_, _> = self.labels.iter().cloned().collect();
        let owner =
            |(kind, name): &(_, String)| json!({"kind": kind, "name": name, "controller": true});
        let container = json!({"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": cpu, "memory": "128Mi"}}});
        json!({
            "kind": "Pod",
            "apiVersion": "v1",
            "metadata": {
                "name": name, "namespace": namespace, "labels": labels, "resourceVersion": version.to_string(),
                "creationTimestamp": CREATED, "ownerReferences": Vec::from_iter(self.owner.iter().map(owner)),
            },
            "spec": {"containers": [container], "nodeName": self.node.map(|it| node_name(cluster, it)).unwrap_or_default()},
            "status": {"phase": if self.node.is_some() { "Running" } else { "Pending" }},
        })
    }
}

/// Each cluster's events. Lists leave them out, and a watch replays those that it has not had.
#[derive(Default)]
pub(super) struct Changes(Mutex<HashMap<usize, watch::Sender<Vec<String>>>>);

impl Changes {
    fn of(&self, cluster: usize) -> watch::Sender<Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster).or_default().clone()
    }

    pub(super) fn record(&self, cluster: usize, change: &str, pods: &[StubPod]) {
        self.of(cluster).send_modify(|events| {
            for pod in pods {
                let object = pod.object(cluster, FIRST_VERSION + events.len() + 1);
                events.push(format!("{}\n", json!({"type": change, "object": object})));
            }
        });
    }

    /// The events after `version`, and then each new one.
    pub(super) fn since(
        &self,
        cluster: usize,
        version: usize,
    ) -> impl Stream<Item = Result<String, Infallible>> + use<> {
        let start = (self.of(cluster).subscribe(), version.saturating_sub(FIRST_VERSION));
        futures::stream::unfold(start, async |(mut events, sent)| {
            let (text, end) = {
                let all = events.wait_for(|all| all.len() > sent).await.ok()?;
                let end = all.len().min(sent + EVENTS_AT_ONCE);
                (all[sent..end].concat(), end)
            };
            Some((Ok(text), (events, end)))
        })
    }
}
