//! What a tenant with a token and a quota of one core can do, and an admin of one cluster.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::{eventually, output_of};
use serde_json::{Value, json};

use super::rig::*;
use super::samples::*;
use crate::access::rig::{Secured, Visitor};
use crate::calls::*;
use crate::deployment::{Berth, Mode};

const CREATE: &str = "create --validate=false -f -";

/// The command line, with one token.
struct User<'a>(&'a Berth, Visitor);

impl User<'_> {
    fn command(&self) -> std::process::Command {
        let mut command = self.0.command("berth").unwrap();
        command.env("BERTH_TOKEN", self.1.token.as_ref().unwrap());
        command
    }

    #[track_caller]
    fn says(&self, line: &str, code: i32, words: &[&str]) -> String {
        says(self.command(), line, code, words)
    }

    fn credentials(&self, application: &str) -> Result<String> {
        output_of(self.command().args(["env", "credentials", application]))
    }
}

struct Scene<'a> {
    site: &'a Site,
    acme: Acme<'a>,
    admin: User<'a>,
    tenant: User<'a>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_tenant_stays_inside_its_quota_and_its_own_namespaces() -> Result<()> {
    let settings = async |berth: &mut Berth, _: &_| {
        berth.settings.insert("BERTH_TENANT_SWEEP_INTERVAL", "1s".into());
        Ok(())
    };
    let (mut rig, site) =
        tokio::try_join!(Secured::start(Mode::Embedded, settings), Site::start())?;
    site.join(&rig.berth, cluster("a")).await?;
    let tenant = rig.visitor("acme-ci", "ALLOCATOR", json!({"tenants": ["acme"]}))?;
    let (berth, of_a) = (&rig.berth, rig.visitor("team-a", "ADMIN", json!({"clusters": ["a"]}))?);
    let scene = Scene {
        site: &site,
        acme: Acme(berth),
        admin: User(berth, rig.admin.clone()),
        tenant: User(berth, tenant.clone()),
    };
    scene.admin.says(
        "tenant update acme --quota cpu=1,services.loadbalancers=1,services.nodeports=1",
        0,
        &[],
    );

    scene.neither_an_overhead_nor_a_pause_nor_a_release_passes_the_quota().await?;
    let own = scene.an_environment_keeps_its_charge_and_harms_no_neighbour().await?;
    scene.a_move_of_its_own_needs_quota_for_both_copies().await?;
    scene.the_namespaces_of_others_cannot_be_taken().await?;
    scene.an_admin_of_one_cluster_spends_no_quota(&User(berth, of_a)).await?;
    scene.a_suspension_succeeds_only_once_nothing_runs(&own).await?;

    rig.berth.settings.insert("BERTH_PRIORITY_CLASSES", "batch".into());
    rig.berth.restart().await?;
    rig.berth.client = rig.admin.client()?;
    only_the_listed_priority_classes_are_allowed(&User(&rig.berth, tenant), &site, &own).await
}

fn with_spec(mut pod: Value, field: &str, value: Value) -> [Value; 1] {
    pod["spec"][field] = value;
    [pod]
}

fn service(name: &str, kind: &str) -> Value {
    object("v1", "Service", name, json!({"spec": {"type": kind, "ports": [{"port": 80}]}}))
}

impl Scene<'_> {
    async fn neither_an_overhead_nor_a_pause_nor_a_release_passes_the_quota(&self) -> Result<()> {
        let Self { site, acme, admin, tenant } = self;
        let big = "allocate big --tenant acme -n big --cpu 500m --replicas 2 --pod-overhead cpu=1 --max-surge 2";
        tenant.says(big, 3, &["quota"]);
        admin.says(big, 0, &[]);
        let own = tenant.credentials("big")?;
        assert_eq!(site.hard("big").await?["requests.cpu"], "1500m");
        kubectl(&own, CREATE, &text(&[pod("one", "1")]))?;
        site.comes_to_run("big", &["one"]).await?;

        tenant.says("allocation pause big", 0, &[]);
        eventually(async || {
            let refusal = kubectl(
                &own,
                "create --dry-run=server --validate=false -f -",
                &text(&[pod("two", "1m")]),
            );
            ensure!(format!("{refusal:?}").contains("exceeded quota"), "{refusal:?}");
            Ok(())
        })
        .await?;
        tenant.says("allocate more -n more --cpu 500m", 3, &["quota"]);
        tenant.says("release big", 0, &[]);
        tenant.says("allocate more -n more --cpu 500m", 3, &["quota"]);
        site.kubectl("-n big delete pod one", "")?;
        acme.comes_to_use("cpu", "0").await
    }

    /// Returns credentials for it.
    async fn an_environment_keeps_its_charge_and_harms_no_neighbour(&self) -> Result<String> {
        let Self { site, acme, tenant, .. } = self;
        let deploy = |objects: &[Value], code, words: &str| {
            acme.save(&text(objects))
                .map(|()| tenant.says("env deploy acme/shop -f app.yaml -n shop", code, &[words]))
        };
        let critical =
            with_spec(pod("critical", "1m"), "priorityClassName", "system-node-critical".into());
        deploy(&critical, 1, "is for the cluster's own pods")?;
        deploy(
            &[service("a", "LoadBalancer"), service("b", "LoadBalancer")],
            3,
            "services.loadbalancers",
        )?;
        deploy(
            &[
                &[web(2, "web:1", "400m"), service("a", "LoadBalancer")][..],
                &role_for_app("create", "configmaps", "shop"),
            ]
            .concat(),
            0,
            "runs on a",
        )?;

        tenant.says("allocation pause shop", 1, &["use `berth env pause acme/shop`"]);
        tenant.says("allocation resize shop --cpu 1m --pod-overhead cpu=2", 3, &["quota"]);
        tenant.says(
            "allocation resize shop --cpu 1m --pod-overhead cpu=450m --max-surge 1",
            0,
            &[],
        );
        let own = tenant.credentials("shop")?;
        assert_eq!(site.hard("shop").await?["requests.cpu"], "1200m");
        tenant.says(
            "allocate more -n more --cpu 500m",
            3,
            &["quota", "until their pods have gone"],
        );
        tenant.says("allocation resize shop --cpu 400m --replicas 2 --pod-overhead cpu=0", 0, &[]);

        let term = json!({"topologyKey": "kubernetes.io/hostname", "namespaceSelector": {}, "labelSelector": {}});
        let shunning =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        assert_denied(&own, CREATE, &critical, "exceeded quota: berth-priority");
        assert_denied(
            &own,
            CREATE,
            &with_spec(pod("loner", "1m"), "affinity", shunning),
            "exceeded quota: berth-affinity",
        );
        assert_denied(&own, CREATE, &[service("b", "NodePort")], "services.nodeports");

        acme.save(&text(&[database("db:1")]).replace("fast", "fsat").replace("500m", "1m"))?;
        site.kubelet.ignore_storage_class("fsat");
        tenant.says("env deploy acme/typo -f app.yaml --timeout 2s", 1, &["has no volume"]);
        tenant.says("allocate failing --cpu 1m", 0, &[]);
        tenant.says("allocation fail failing", 0, &[]);
        assert_eq!(acme.0.cluster("a").await?.health.unwrap().status(), HealthStatus::Healthy);
        Ok(own)
    }

    async fn a_move_of_its_own_needs_quota_for_both_copies(&self) -> Result<()> {
        let other = Site::start().await?;
        other.join(self.acme.0, cluster("b")).await?;
        self.tenant.says("env move acme/shop", 3, &["failed at place", "Both copies count"]);
        // It holds nothing there, or this would be refused.
        self.admin.says("cluster delete b", 0, &[]);
        Ok(())
    }

    async fn the_namespaces_of_others_cannot_be_taken(&self) -> Result<()> {
        let Self { site, acme, admin, tenant } = self;
        let future = admin.says("env namespace rival/blog", 0, &[]);
        acme.save(&text(&[config_map("c")]))?;
        tenant.says(&format!("env deploy acme/blog -f app.yaml -n {future}"), 1, &["is taken"]);
        tenant.says(&format!("allocate blog -n {future} --cpu 1m"), 1, &["is someone else's"]);

        // This one is labelled only after the tenant has allocated into it.
        site.kubectl("create namespace theirs", "")?;
        let spy = tenant.says("allocate spy -n theirs --cpu 1m -o name", 0, &[]);
        site.kubectl("-n theirs run tool --image=tool", "")?;
        acme.0.allocation_becomes(&spy, AllocationState::Active, 1).await?;
        site.kubectl("label namespace theirs berth.dev/tenant=rival", "")?;
        acme.0.allocation_becomes(&spy, AllocationState::Active, 0).await?;
        tenant.says("release spy", 0, &[]);
        tenant.says("allocate spy -n theirs --cpu 1m", 1, &["is someone else's"]);
        tenant.says("env deploy acme/blog -f app.yaml -n theirs", 1, &["is taken"]);
        Ok(())
    }

    async fn an_admin_of_one_cluster_spends_no_quota(&self, of_a: &User<'_>) -> Result<()> {
        let Self { site, acme, admin, .. } = self;
        site.kubectl("create namespace legacy", "")?;
        site.kubectl(&format!("-n legacy {CREATE}"), &text(&[web(1, "legacy", "10m")]))?;
        site.comes_to_run("legacy", &["legacy"]).await?;
        for whose in [json!({"tenant": "acme"}), json!({"tenant_from_namespace": true})] {
            let mut request = json!({"cluster": "a", "namespace": "legacy"});
            request.as_object_mut().unwrap().extend(whose.as_object().unwrap().clone());
            of_a.1.is_refused("Allocator/AdoptAllocation", request, "quota is for the whole fleet");
        }
        let id = acme.get("shop").await?.allocation_id;
        of_a.says(
            &format!("allocation resize {id} --cpu 900m"),
            1,
            &["quota is for the whole fleet"],
        );

        let paused = admin.says("allocate paused --tenant acme --cpu 200m -o name", 0, &[]);
        admin.says(&format!("allocation pause {paused}"), 0, &[]);
        admin.says("adopt a -n legacy --tenant acme", 0, &[]);
        let refusal =
            format!("{:?}", of_a.1.call("Allocator/ResumeAllocation", json!({"id": paused})));
        assert!(
            refusal.contains("would be over its quota") && !refusal.contains("810m"),
            "{refusal}"
        );
        Ok(())
    }

    async fn a_suspension_succeeds_only_once_nothing_runs(&self, own: &str) -> Result<()> {
        let Self { site, admin, tenant, .. } = self;
        site.kubectl("create namespace loose", "")?;
        tenant.says("allocate loose -n loose --cpu 10m", 0, &[]);
        site.kubectl(&format!("-n loose {CREATE}"), &text(&[web(1, "loose", "10m")]))?;
        site.comes_to_run("loose", &["loose"]).await?;
        let as_app = |name: &str| {
            site.kubectl(
                &format!("-n shop --as system:serviceaccount:shop:app create configmap {name}"),
                "",
            )
        };
        as_app("before")?;

        admin.says(
            "tenant suspend acme",
            1,
            &["1 pod in the namespace loose", "label it berth.dev/tenant=acme"],
        );
        assert!(site.images("legacy").await?.is_empty() && site.images("shop").await?.is_empty());
        assert_eq!(site.images("loose").await?, ["loose"]);
        assert_denied(own, "create configmap c", &[], "forbidden");
        assert!(as_app("during").is_err());
        tenant.says("env get acme/shop", 0, &["State suspended"]);
        site.kubectl("label namespace loose berth.dev/tenant=acme", "")?;
        admin.says("tenant suspend acme", 0, &[]);
        assert!(site.images("loose").await?.is_empty());
        site.kubectl("-n legacy delete quota berth-suspended", "")?;
        eventually(async || site.kubectl("-n legacy get quota berth-suspended", "")).await?;

        admin.says("tenant resume acme", 0, &[]);
        site.comes_to_run("legacy", &["legacy"]).await?;
        kubectl(own, "create configmap c", "")?;
        as_app("after")?;
        tenant.says("env get acme/shop", 0, &["State running"]);
        Ok(())
    }
}

async fn only_the_listed_priority_classes_are_allowed(
    tenant: &User<'_>,
    site: &Site,
    own: &str,
) -> Result<()> {
    let of_class = |class: &str| with_spec(pod("p", "1m"), "priorityClassName", class.into());
    let try_out =
        |pod: &[Value]| kubectl(own, "create --dry-run=server --validate=false -f -", &text(pod));
    for class in ["batch", "urgent"] {
        site.kubectl(&format!("create priorityclass {class} --value=5"), "")?;
    }
    Acme(tenant.0).save(&text(&of_class("urgent")))?;
    tenant.says("env deploy acme/shop -f app.yaml", 1, &["which is not among batch"]);
    eventually(async || {
        let refusal = try_out(&of_class("urgent"));
        ensure!(format!("{refusal:?}").contains("exceeded quota: berth-priority"), "{refusal:?}");
        Ok(())
    })
    .await?;
    try_out(&of_class("batch"))?;
    try_out(&[pod("p", "1m")]).map(drop)
}
