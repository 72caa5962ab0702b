//! Registering, changing, listing and deleting clusters.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use berth_proto::v1::*;
use berth_testkit::{ControlPlane, NodeSpec, PodSpec, Port, User};
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use crate::calls::*;
use crate::deployment::{Berth, Mode};

in_both_modes! {
    a_cluster_is_registered_once_with_what_its_nodes_say
    a_failed_connection_says_which_step_failed_and_stores_nothing
    one_active_cluster_is_the_default_and_pickers_see_it_first
    an_update_follows_its_mask_and_tests_new_credentials_first
    deleting_a_cluster_is_refused_or_reassigns_its_allocations
}

async fn a_cluster_is_registered_once_with_what_its_nodes_say(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let worker = NodeSpec::new("worker", "8", "32Gi")
        .in_cloud("aws", "eu-west-1")
        .resource("nvidia.com/gpu", "1");
    let master = NodeSpec::new("master", "2", "4Gi")
        .label("node-role.kubernetes.io/control-plane", "")
        .tainted("keep-off")
        .cordoned();
    let plane = ControlPlane::borrow([worker, master]).await?;
    plane.add_pod(PodSpec::new("running", "1", "1Gi").on("worker")).await?;
    let (mut clusters, kubeconfig) =
        (berth.client.clusters(), plane.kubeconfig(User::Certificate)?.to_string());
    let tested = clusters
        .test_connection(TestConnectionRequest {
            kubeconfig: kubeconfig.clone(),
            context: String::new(),
        })
        .await?
        .into_inner();
    assert!(tested.connected && tested.version.starts_with("v1.34."), "{tested:?}");

    let given = Cluster { provider: "on-prem".into(), ..cluster("east") };
    let registration = RegisterClusterRequest {
        cluster: Some(given),
        kubeconfig: kubeconfig.clone(),
        skip_bootstrap: true,
        request_id: "r".into(),
        ..Default::default()
    };
    let east = clusters.register_cluster(registration.clone()).await?.into_inner().cluster.unwrap();
    assert_eq!(
        (east.provider.as_str(), east.region.as_str(), tested.provider.as_str()),
        ("on-prem", "eu-west-1", "aws")
    );
    assert_eq!(
        (east.state(), east.weight, east.is_default, east.bootstrap()),
        (ClusterState::Active, Some(1), true, BootstrapState::Skipped)
    );
    assert_eq!(
        clusters.register_cluster(registration).await?.into_inner().cluster.unwrap().etag,
        east.etag
    );
    assert_eq!(
        refusal(berth.register_with(cluster("east"), kubeconfig).await),
        (Code::AlreadyExists, "NAME_TAKEN".into())
    );
    let mut by_another_address = plane.kubeconfig(User::Berth)?;
    by_another_address["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes".into();
    let by_another_address = by_another_address.to_string().replace("127.0.0.1", "localhost");
    let twin = berth.register_with(cluster("twin"), by_another_address).await.unwrap_err();
    assert_eq!(
        (twin.code(), twin.message()),
        (Code::AlreadyExists, "this cluster is already registered as east")
    );

    berth.millicores_become("east", [1000, 0, 7000]).await?;
    berth.allocate(request(2, "2")).await?;
    let resources = berth.resources("east").await?;
    let [master, worker] = &resources.nodes[..] else { panic!("{resources:?}") };
    assert_eq!(
        (&master.roles, &master.taints, master.ready, master.cordoned),
        (&strings(&["control-plane"]), &strings(&["keep-off:NoSchedule"]), true, true)
    );
    let amount = |cores: i64, gibibytes: i64, pods, gpus: Option<i64>| {
        let extended = gpus.map(|gpus| ("nvidia.com/gpu".to_owned(), gpus)).into_iter().collect();
        Some(Resources {
            cpu_millicores: cores * 1000,
            memory_bytes: gibibytes << 30,
            pods,
            extended,
        })
    };
    let (size, requested, held, free) = (
        amount(8, 32, 110, Some(1)),
        amount(1, 1, 1, None),
        amount(4, 2, 2, None),
        amount(3, 29, 107, Some(1)),
    );
    let usage = Some(Usage {
        capacity: size.clone(),
        allocatable: size,
        requested,
        held,
        free,
        applications: 1,
    });
    assert_eq!(
        (&worker.usage, &resources.total, resources.claimed_storage_bytes),
        (&usage, &usage, 2 << 30)
    );
    Ok(())
}

async fn a_failed_connection_says_which_step_failed_and_stores_nothing(mode: Mode) -> Result<()> {
    let (berth, plane, unused) =
        (Berth::start(mode).await?, ControlPlane::borrow([]).await?, Port::free()?);
    let changed = |pointer: &str, value: Value| -> Result<Value> {
        let mut kubeconfig = plane.kubeconfig(User::Berth)?;
        *kubeconfig.pointer_mut(pointer).unwrap() = value;
        Ok(kubeconfig)
    };
    let other_authority =
        plane.kubeconfig(User::Certificate)?["users"][0]["user"]["client-certificate-data"].clone();
    let cases = [
        (changed("/clusters/0/cluster/server", format!("https://{unused}").into())?, "route: "),
        (changed("/clusters/0/cluster/certificate-authority-data", other_authority)?, "TLS: "),
        (changed("/clusters/0/cluster/certificate-authority-data", "".into())?, "TLS: "),
        (changed("/users/0/user/token", "wrong".into())?, "credentials: the server refused them"),
        (changed("/users/0/user", json!({}))?, "permission: the user may not list nodes"),
        (plane.kubeconfig(User::Guest)?, "permission: the user may not list nodes"),
    ];
    for (kubeconfig, cause) in cases {
        let request =
            TestConnectionRequest { kubeconfig: kubeconfig.to_string(), context: String::new() };
        let tested = berth.client.clusters().test_connection(request).await?.into_inner();
        assert!(!tested.connected && tested.error.starts_with(cause), "{tested:?}");
        let status = berth.register_with(cluster("a"), kubeconfig.to_string()).await.unwrap_err();
        assert!(
            status.code() == Code::FailedPrecondition && status.message().contains(cause),
            "{status}"
        );
    }
    assert_eq!(refusal(berth.cluster("a").await), (Code::NotFound, "CLUSTER_NOT_FOUND".into()));
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_that_names_no_authority_trusts_the_systems() -> Result<()> {
    let plane = ControlPlane::borrow(NodeSpec::several(1, "4", "16Gi")).await?;
    let mut kubeconfig = plane.kubeconfig(User::Berth)?;
    let entry = kubeconfig["clusters"][0]["cluster"].as_object_mut().unwrap();
    let authority = entry.remove("certificate-authority-data").unwrap();
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, BASE64_STANDARD.decode(authority.as_str().unwrap())?)?;
    let settings = [("SSL_CERT_FILE", file.path().to_str().unwrap())];
    let berth = Berth::start_with(Mode::Embedded, &settings).await?;
    berth.register_with(cluster("a"), kubeconfig.to_string()).await?;
    berth.millicores_become("a", [0, 0, 4000]).await
}

#[tokio::test]
async fn the_documented_role_is_enough_and_each_of_its_rules_is_needed() -> Result<()> {
    let (berth, plane) = (
        Berth::start(Mode::Embedded).await?,
        ControlPlane::start(NodeSpec::several(1, "4", "16Gi")).await?,
    );
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    plane
        .request(
            Method::POST,
            &format!("{rbac}/clusterroles"),
            json!({"metadata": {"name": "berth"}}),
        )
        .await?;
    let binding = json!({"metadata": {"name": "berth"}, "roleRef": {"kind": "ClusterRole", "name": "berth"}, "subjects": [{"kind": "User", "name": "guest"}]});
    plane.request(Method::POST, &format!("{rbac}/clusterrolebindings"), binding).await?;

    let reader =
        |verbs: &[&str]| json!({"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": verbs});
    let identity = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["kube-system"], "verbs": ["get"]});
    let request = TestConnectionRequest {
        kubeconfig: plane.kubeconfig(User::Guest)?.to_string(),
        context: String::new(),
    };
    for (rules, error) in [
        (json!([reader(&["list"]), identity]), "permission: the user may not watch nodes"),
        (
            json!([reader(&["list", "watch"])]),
            "permission: the user may not get the namespace kube-system",
        ),
        (json!([reader(&["list", "watch"]), identity]), ""),
    ] {
        plane.patch(&format!("{rbac}/clusterroles/berth"), json!({"rules": rules})).await?;
        berth_testkit::eventually(async || {
            let tested =
                berth.client.clusters().test_connection(request.clone()).await?.into_inner();
            anyhow::ensure!(tested.error == error, "{tested:?}");
            Ok(())
        })
        .await?;
    }
    berth.register_with(cluster("a"), request.kubeconfig).await?;
    berth.millicores_become("a", [0, 0, 4000]).await
}

async fn one_active_cluster_is_the_default_and_pickers_see_it_first(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let default = async || {
        berth
            .client
            .clusters()
            .get_default_cluster(GetDefaultClusterRequest {})
            .await
            .map(|r| r.into_inner().cluster.unwrap().name)
    };
    let list = async |view: ClusterView, selector: &str| -> Result<Vec<Cluster>> {
        let (mut all, mut request) = (
            Vec::new(),
            ListClustersRequest {
                view: view.into(),
                page_size: 1,
                cluster_selector: selector.into(),
                ..Default::default()
            },
        );
        loop {
            let page = berth.client.clusters().list_clusters(request.clone()).await?.into_inner();
            all.extend(page.clusters);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    };
    let names = |clusters: &[Cluster]| {
        clusters.iter().map(|cluster| cluster.name.clone()).collect::<String>()
    };
    assert_eq!(refusal(default().await).0, Code::NotFound);
    let _planes = berth.add_three().await?;
    berth.update(Cluster { is_default: true, ..cluster("c") }, &["is_default"]).await?;
    berth
        .update(Cluster { state: ClusterState::Maintenance.into(), ..cluster("b") }, &["state"])
        .await?;

    let (full, picker) =
        (list(ClusterView::Unspecified, "").await?, list(ClusterView::Picker, "").await?);
    assert_eq!(
        (names(&full), names(&picker), names(&list(ClusterView::Full, "name!=a").await?)),
        ("abc".into(), "ca".into(), "bc".into())
    );
    assert_eq!(
        full.iter().map(|cluster| cluster.is_default).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert!(
        picker[0].server.is_empty()
            && picker[0].health.as_ref().unwrap().status() == HealthStatus::Healthy
    );

    berth
        .update(Cluster { state: ClusterState::Inactive.into(), ..cluster("c") }, &["state"])
        .await?;
    assert_eq!(default().await?, "a");
    berth.update(cluster("b"), &["state"]).await?;
    berth
        .client
        .clusters()
        .delete_cluster(DeleteClusterRequest { name: "a".into(), ..Default::default() })
        .await?;
    assert_eq!(default().await?, "b");
    Ok(())
}

async fn an_update_follows_its_mask_and_tests_new_credentials_first(mode: Mode) -> Result<()> {
    let berth = Berth::start(mode).await?;
    let start =
        Cluster { description: "old".into(), region: "eu".into(), weight: Some(5), ..cluster("a") };
    let (plane, other) = tokio::try_join!(
        berth.add(start, NodeSpec::several(1, "4", "16Gi")),
        ControlPlane::borrow([])
    )?;
    let shown = |c: &Cluster| (c.description.clone(), c.region.clone(), c.weight.unwrap());
    let first = berth.update(Cluster { description: "new".into(), ..cluster("a") }, &[]).await?;
    assert_eq!(shown(&first), ("new".into(), "eu".into(), 5));
    let second = berth
        .update(Cluster { weight: Some(9), etag: first.etag.clone(), ..cluster("a") }, &["region"])
        .await?;
    assert_eq!(shown(&second), ("new".into(), String::new(), 5));
    assert_eq!(refusal(berth.update(first, &["*"]).await), (Code::Aborted, "ETAG_MISMATCH".into()));

    let change = async |kubeconfig: Value| {
        let request = UpdateClusterRequest {
            cluster: Some(Cluster { weight: Some(7), ..cluster("a") }),
            kubeconfig: kubeconfig.to_string(),
            ..Default::default()
        };
        berth.client.clusters().update_cluster(request).await
    };
    assert_eq!(
        refusal(change(plane.kubeconfig(User::Guest)?).await),
        (Code::FailedPrecondition, "CONNECTION_FAILED".into())
    );
    assert_eq!(
        refusal(change(other.kubeconfig(User::Berth)?).await),
        (Code::FailedPrecondition, "DIFFERENT_CLUSTER".into())
    );
    assert_eq!(berth.cluster("a").await?.etag, second.etag);

    assert_eq!(
        change(plane.kubeconfig(User::Certificate)?).await?.into_inner().cluster.unwrap().weight,
        Some(7)
    );
    let stored = berth
        .client
        .clusters()
        .export_kubeconfig(ExportKubeconfigRequest { name: "a".into() })
        .await?
        .into_inner();
    assert_eq!(
        serde_json::from_str::<Value>(&stored.kubeconfig)?,
        plane.kubeconfig(User::Certificate)?
    );
    plane.add_pod(PodSpec::new("new", "1", "1Gi").on("node-1")).await?;
    berth.millicores_become("a", [1000, 0, 3000]).await
}

async fn deleting_a_cluster_is_refused_or_reassigns_its_allocations(mode: Mode) -> Result<()> {
    let mut berth = Berth::start(mode).await?;
    let (old, _new) = tokio::try_join!(
        berth.add(cluster("old"), NodeSpec::several(1, "16", "64Gi")),
        berth.add(cluster("new"), NodeSpec::several(1, "4", "16Gi"))
    )?;
    berth.update(Cluster { weight: Some(9), ..cluster("old") }, &[]).await?;
    berth.create_pool(pool("both", &["old", "new"])).await?;
    let small = berth
        .allocate(AllocateRequest {
            application: "small".into(),
            pool: "both".into(),
            ..request(1, "3")
        })
        .await?;
    let large = berth.allocate(request(1, "8")).await?;

    let mut deletion =
        DeleteClusterRequest { name: "old".into(), request_id: "d".into(), ..Default::default() };
    assert_eq!(
        refusal(berth.client.clusters().delete_cluster(deletion.clone()).await),
        (Code::FailedPrecondition, "CLUSTER_IN_USE".into())
    );
    deletion.reassign = true;
    let reply = berth.client.clusters().delete_cluster(deletion.clone()).await?.into_inner();
    let [moved, stranded] = &reply.reassignments[..] else { panic!("{reply:?}") };
    let replacement = moved.replacement.as_ref().unwrap();
    assert_eq!(
        (replacement.cluster.as_str(), replacement.application.as_str(), &replacement.replaces),
        ("new", "small", &small.id)
    );
    assert_eq!(
        (&stranded.allocation.as_ref().unwrap().id, &stranded.replacement, stranded.outcome()),
        (&large.id, &None, Outcome::Refused)
    );

    berth.restart().await?;
    assert_eq!(berth.client.clusters().delete_cluster(deletion).await?.into_inner(), reply);
    assert_eq!(
        [berth.allocation(&small.id).await?.state(), berth.allocation(&large.id).await?.state()],
        [AllocationState::Released, AllocationState::Failed]
    );
    assert_eq!(
        berth
            .client
            .pools()
            .get_pool(GetPoolRequest { name: "both".into() })
            .await?
            .into_inner()
            .pool
            .unwrap()
            .clusters,
        ["new"]
    );
    berth.millicores_become("new", [0, 3000, 1000]).await?;
    assert_eq!(berth.register(cluster("old"), &old).await?.applications, 0);
    Ok(())
}
