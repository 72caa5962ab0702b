//! A real control plane with all that it takes for workloads to become ready.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_bootstrap::{
    Bootstrap, Data, OWNER_LABEL, Profile, StepError, Unbootstrap, steps, unbootstrap_steps,
};
use berth_kube::objects::{ApiKind, ObjectRef, Objects, ResourceExt, Write};
use berth_kube::{ClusterClient, Dialer, Kubeconfig};
use berth_testkit::kubelet::Kubelet;
use berth_testkit::{ControlPlane, NodeSpec, Server, User};
use serde_json::{Value, json};

pub struct Cluster {
    pub admin: ClusterClient,
    pub objects: Objects,
    pub kubelet: Kubelet,
    _components: [Server; 2],
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start(nodes: usize) -> Result<Self> {
        let plane = ControlPlane::start(NodeSpec::several(nodes, "4", "8Gi")).await?;
        let _components = [plane.start_scheduler()?, plane.start_controllers()?];
        let (admin, kubelet) = (connect(&plane, User::Admin).await?, plane.start_kubelet()?);
        Ok(Self { objects: admin.objects(), admin, kubelet, _components, plane })
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Value> {
        Ok(json!(self.objects.get(object).await?))
    }

    pub async fn pods(&self, namespace: Option<&str>) -> Result<Vec<Value>> {
        Ok(self
            .objects
            .list("v1", "Pod", namespace, "")
            .await?
            .iter()
            .map(|pod| json!(pod))
            .collect())
    }

    /// The resourceVersion of everything that has Berth's label.
    pub async fn versions(&self) -> Result<BTreeMap<String, String>> {
        let mut versions = BTreeMap::new();
        for ApiKind { resource: kind, verbs, .. } in self.objects.kinds().await? {
            if !verbs.contains(&"watch".into()) {
                continue;
            }
            for live in self.objects.list(&kind.api_version, &kind.kind, None, OWNER_LABEL).await? {
                let version = live.resource_version().unwrap();
                versions.insert(ObjectRef::of_live(&live).to_string(), version);
            }
        }
        Ok(versions)
    }
}

pub async fn connect(plane: &ControlPlane, user: User) -> Result<ClusterClient> {
    let kubeconfig = Kubeconfig::parse(&plane.kubeconfig(user)?.to_string().into(), "")?;
    Ok(Dialer::default().connect(&kubeconfig).await?)
}

/// Gives the guest these rules, in place of any others.
pub async fn grant(objects: &Objects, rules: &[Value]) -> Result<()> {
    let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "guest"}));
    let role = json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "guest"},
        "subjects": [{"kind": "User", "name": "guest"}],
    });
    for object in [role, binding] {
        objects.apply(&object, Write::Commit).await?;
    }
    Ok(())
}

/// Makes objects as someone other than Berth would: without its label.
pub async fn apply(objects: &Objects, yaml: &str) -> Result<()> {
    for object in berth_manifest::objects(yaml)? {
        objects.apply(&object.value, Write::Commit).await?;
    }
    Ok(())
}

pub fn core(kind: &str, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef::new("v1", kind, Some(namespace), name)
}

/// Runs each step as a worker would: in a task of its own, from the stored profile .
pub async fn bootstrap(
    client: &ClusterClient,
    profile: &Profile,
    password: &str,
) -> Result<(), StepError> {
    for step in steps(profile) {
        let (client, password) = (client.clone(), password.into());
        let profile = serde_json::from_value(json!(profile)).unwrap();

        let work = async move {
            Bootstrap { client: &client, profile: &profile, password: &password }
                .run(&step, &|_| ())
                .await
        };
        tokio::spawn(work).await.unwrap()?;
    }
    Ok(())
}

pub async fn unbootstrap(client: &ClusterClient, data: Data) -> Result<(), StepError> {
    for step in unbootstrap_steps() {
        let client = client.clone();
        let work = async move { Unbootstrap { client: &client, data }.run(step, &|_| ()).await };
        tokio::spawn(work).await.unwrap()?;
    }
    Ok(())
}
