//! One environment, from its first deploy to its deletion.

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use berth_testkit::kubelet::Fault;
use serde_json::{Value, json};
use tonic::Code;

use super::rig::*;
use super::samples::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

/// The cluster has these ready pods and this quota now, and the ledger comes to count just those.
async fn assert_agreed(
    acme: &Acme<'_>,
    site: &Site,
    images: &[&str],
    cpu: i64,
    quota: &str,
) -> Result<Allocation> {
    let Environment { namespace, allocation_id, .. } = acme.get("shop").await?;
    let hard = &site.read(&namespace, "resourcequotas/berth").await?["spec"]["hard"];
    assert_eq!(hard["requests.cpu"], quota);
    let mut ready = site.images(&namespace).await?;
    ready.retain(|image| !image.ends_with('!'));
    assert_eq!(ready, images);
    let allocation = acme
        .0
        .allocation_becomes(&allocation_id, AllocationState::Active, images.len() as i32)
        .await?;
    let running = allocation.components.iter().filter(|c| c.name != "never");
    assert_eq!(running.map(|c| c.replicas()).sum::<i32>(), images.len() as i32);
    acme.0.millicores_become("a", [cpu, 0, 8000 - cpu]).await?;
    Ok(allocation)
}

fn first_revision() -> String {
    let mut web = web(2, "web:1", "1");
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
        json!({"cpu": "200m"});
    let worker = workload("Deployment", "worker", 1, "worker:1", "");
    shop([web, worker, database("db:1"), config_map("old"), claim("uploads")])
}

const FIRST: [&str; 4] = ["db:1", "web:1", "web:1", "worker:1"];
const SECOND: [&str; 7] = ["agent", "bare", "db:1", "import", "web:2", "web:2", "web:2"];

fn later_revision(web: Value, database: Value) -> String {
    let bare = object("v1", "Pod", "bare", json!({"spec": pod_spec("bare", "")}));
    let mut run = json!({"spec": {"template": {"spec": pod_spec("import", "")}}});
    run["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    let schedule = json!({"spec": {"schedule": "0 0 30 2 *", "jobTemplate": run}});
    let (job, never) = (
        object("batch/v1", "Job", "import", run),
        object("batch/v1", "CronJob", "never", schedule),
    );
    shop([web, database, bare, job, never, workload("DaemonSet", "agent", 0, "agent", "")])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_environment_starts_in_order_rolls_back_pauses_and_goes_with_the_ledger_in_step()
-> Result<()> {
    let (mut berth, site) = tokio::try_join!(Berth::start(Mode::Separate), Site::start())?;
    site.join(&berth, cluster("a")).await?;
    the_first_deploy_waits_for_the_database_across_a_crash(&mut berth, &site).await?;
    what_an_earlier_release_deployed_is_given_a_budget(&mut berth, &site).await?;
    let acme = Acme(&berth);
    a_second_deploy_resizes_and_prunes(&acme, &site).await?;
    a_revision_that_is_never_ready_is_rolled_back(&acme, &site).await?;
    a_pause_and_a_resume_go_in_opposite_orders(&acme, &site).await?;

    acme.says("env restore acme/shop", 0, &["succeeded"]);
    assert_agreed(&acme, &site, &FIRST, 2500, "3500m").await?;
    acme.says("env revisions shop --tenant acme", 0, &["restores 1", "4 failed", "2 superseded"]);
    acme.says("env restore acme/shop --revision 9", 1, &["acme/shop has no revision 9"]);
    let Environment { namespace, allocation_id, .. } = acme.get("shop").await?;
    acme.says("env list", 0, &["acme/shop running a 6", &namespace]);
    acme.says("cluster drain a --dry-run", 3, &["Berth moves no data", "acme/shop running"]);
    let (postgres, _) = berth.backing.as_ref().unwrap();
    let stored = postgres.query("SELECT record FROM environments UNION SELECT commission || progress FROM operations UNION SELECT encode(sealed, 'escape') FROM secrets")?;
    assert!(stored.contains(&namespace) && !(stored + &berth.logs()).contains(PASSWORD));

    let mark = site.mark().await?;
    acme.says("env delete acme/shop", 0, &["succeeded"]);
    assert_order(&site.history(&mark)?, "web gone", "db stopping");
    assert!(!site.has_namespace(&namespace).await?);
    berth.allocation_becomes(&allocation_id, AllocationState::Released, 0).await?;
    berth.millicores_become("a", [0, 0, 8000]).await?;
    assert_eq!(refusal(acme.get("shop").await), (Code::NotFound, "ENVIRONMENT_NOT_FOUND".into()));
    assert_eq!(
        postgres.query("SELECT count(*) FROM secrets WHERE purpose LIKE 'manifests%'")?.trim(),
        "0"
    );
    Ok(())
}

async fn the_first_deploy_waits_for_the_database_across_a_crash(
    berth: &mut Berth,
    site: &Site,
) -> Result<()> {
    site.kubelet.hold_pods(|pod| pod["metadata"]["labels"]["app"] == "db");
    let (acme, mark) = (Acme(berth), site.mark().await?);
    let request = DeployEnvironmentRequest {
        request_id: "first".into(),
        ..deployment("shop", first_revision(), LONG)
    };
    let operation = acme.submit(request.clone()).await?;
    assert_eq!(acme.submit(request).await?.id, operation.id);
    let Environment { namespace, allocation_id, .. } = acme.get("shop").await?;
    let expiry = async || {
        anyhow::Ok(acme.0.allocation(&allocation_id).await?.hold_expire_time.unwrap().seconds)
    };
    let at_first = expiry().await?;
    acme.until_waiting(&operation, "waiting for StatefulSet").await?;
    eventually(async || {
        ensure!(expiry().await? > at_first, "the hold has not been extended");
        Ok(())
    })
    .await?;
    assert!(site.names(&namespace, "apps:deployments").await?.is_empty());
    assert!(site.names(&namespace, "networking.k8s.io:ingresses").await?.is_empty());

    berth.restart().await?;
    site.kubelet.hold_pods(|_| false);
    let acme = Acme(berth);
    let warnings = acme.success_of(&operation).await?.warnings;
    assert!(
        warnings[0].ends_with("the cpu limit of 200m is below the request, and was raised to 1"),
        "{warnings:?}"
    );
    assert_order(&site.history(&mark)?, "db ready", "web made");
    assert_agreed(&acme, site, &FIRST, 2500, "3500m").await?;
    let labels = &site.get(&format!("/api/v1/namespaces/{namespace}")).await?["metadata"]["labels"];
    assert_eq!(
        [&labels["berth.dev/tenant"], &labels["pod-security.kubernetes.io/enforce"]],
        ["acme", "baseline"]
    );
    assert_eq!(site.names(&namespace, "secrets").await?, ["db"]);
    Ok(())
}

/// 0.1.0 stores no budget, and makes only one quota.
async fn what_an_earlier_release_deployed_is_given_a_budget(
    berth: &mut Berth,
    site: &Site,
) -> Result<()> {
    let namespace = Acme(berth).get("shop").await?.namespace;
    berth.kill();
    berth.backing.as_ref().unwrap().0.query("DELETE FROM budgets")?;
    site.kubectl(&format!("-n {namespace} delete quota berth-priority"), "")?;
    berth.restart().await?;
    eventually(async || site.kubectl(&format!("-n {namespace} get quota berth-priority"), ""))
        .await?;
    assert_agreed(&Acme(berth), site, &FIRST, 2500, "3500m").await.map(drop)
}

/// The old pods alone are over the new quota.
async fn a_second_deploy_resizes_and_prunes(acme: &Acme<'_>, site: &Site) -> Result<()> {
    let before = acme.get("shop").await?;
    acme.deploy("shop", later_revision(web(3, "web:2", "100m"), database("db:1"))).await?;
    let allocation = assert_agreed(acme, site, &SECOND, 800, "900m").await?;
    assert_eq!(allocation.id, before.allocation_id);
    assert_eq!(site.names(&before.namespace, "configmaps").await?, ["kube-root-ca.crt"]);
    assert_eq!(
        site.names(&before.namespace, "persistentvolumeclaims").await?,
        ["data-db-0", "uploads"]
    );
    assert!(allocation.components.iter().any(|c| (&*c.name, &*c.storage) == ("uploads", "1Gi")));
    Ok(())
}

async fn a_revision_that_is_never_ready_is_rolled_back(acme: &Acme<'_>, site: &Site) -> Result<()> {
    site.kubelet.break_image("web:3", Fault::ImagePull);
    site.kubelet.break_image("db:2", Fault::CrashLoop);
    let namespace = acme.get("shop").await?.namespace;
    let bad_web =
        later_revision(web(4, "web:3", "1"), database("db:1")) + &text(&[config_map("new")]);
    let bad_database = later_revision(web(3, "web:2", "100m"), database("db:2"));
    for (manifests, step, reason, object) in [
        (bad_web.clone(), "stateless", "IMAGE_PULL", format!("Deployment {namespace}/web")),
        (bad_database, "stateful", "CRASH_LOOP", format!("StatefulSet {namespace}/db")),
    ] {
        let failed = acme.end_of(&acme.submit(deployment("shop", manifests, SHORT)).await?).await?;
        assert_failed(&failed, step, reason, &[&object, "went back to revision 2"]);
        assert_agreed(acme, site, &SECOND, 800, "900m").await?;
        assert_eq!(site.names(&namespace, "configmaps").await?, ["kube-root-ca.crt"]);
    }

    let operation = acme.submit(deployment("shop", bad_web, LONG)).await?;
    acme.until_waiting(&operation, "cannot pull web:3").await?;
    acme.says("tenant suspend acme", 0, &[]);
    assert_eq!(acme.end_of(&operation).await?.state(), OperationState::Cancelled);
    acme.says("env pause acme/shop", 1, &["tenant acme is suspended"]);
    acme.says("env list", 0, &["acme/shop suspended"]);
    let retried = acme.end_of(&acme.retry(&operation).await?).await?;
    assert_failed(&retried, "begin", "TENANT_SUSPENDED", &[]);
    acme.says("tenant resume acme", 0, &[]);
    site.comes_to_run(&namespace, &SECOND).await?;
    acme.0.millicores_become("a", [800, 0, 7200]).await?;
    let environment = acme.get("shop").await?;
    assert_eq!((environment.state(), environment.revision), (EnvironmentState::Running, 2));
    Ok(())
}

async fn a_pause_and_a_resume_go_in_opposite_orders(acme: &Acme<'_>, site: &Site) -> Result<()> {
    let Environment { namespace, allocation_id, .. } = acme.get("shop").await?;
    site.kubectl(&format!("-n {namespace} run visitor --image=shell"), "")?;
    acme.says("env pause acme/shop", 1, &["/visitor, which has no controller"]);
    assert_eq!(acme.0.allocation(&allocation_id).await?.state(), AllocationState::Active);
    site.kubectl(&format!("-n {namespace} delete pod visitor"), "")?;

    let mark = site.mark().await?;
    for _ in 0..2 {
        acme.says("env pause acme/shop", 0, &["succeeded"]);
        assert!(site.images(&namespace).await?.is_empty());
    }
    assert_order(&site.history(&mark)?, "web gone", "db stopping");
    let schedule = async || {
        anyhow::Ok(site.read(&namespace, "batch:cronjobs/never").await?["spec"]["suspend"].take())
    };
    assert_eq!(schedule().await?, true);
    acme.0.allocation_becomes(&allocation_id, AllocationState::Paused, 0).await?;
    acme.0.millicores_become("a", [0, 0, 8000]).await?;
    let refused =
        acme.end_of(&acme.submit(deployment("shop", first_revision(), LONG)).await?).await?;
    assert_failed(&refused, "begin", "FORBIDDEN_TRANSITION", &["resume it first"]);

    let other = acme.0.allocate(request(1, "7500m")).await?;
    acme.says("env resume acme/shop", 3, &["failed at room"]);
    assert_eq!(acme.get("shop").await?.state(), EnvironmentState::Paused);
    acme.0.release(&other.id).await?;
    let mark = site.mark().await?;
    acme.says("env resume acme/shop", 0, &["succeeded"]);
    assert_order(&site.history(&mark)?, "db ready", "web made");
    assert_eq!(schedule().await?, false);
    assert_agreed(acme, site, &SECOND, 800, "900m").await.map(drop)
}
