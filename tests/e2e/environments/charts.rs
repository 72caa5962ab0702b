//! Charts as people have them: with an autoscaler, a namespace, a Role or hooks.

use anyhow::{Result, ensure};
use berth_testkit::kubelet::Fault;
use berth_testkit::{eventually, output_of, tool};
use serde_json::{Value, json};

use super::rig::*;
use super::samples::*;
use crate::calls::*;
use crate::deployment::{Berth, Mode};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn charts_with_autoscalers_namespaces_roles_and_hooks_are_deployed() -> Result<()> {
    let (berth, site) = tokio::try_join!(Berth::start(Mode::Embedded), Site::start())?;
    site.join(&berth, cluster("a")).await?;
    let acme = Acme(&berth);
    a_stock_chart_scales_as_far_as_its_tenants_quota_allows(&acme, &site).await?;
    acme.says("tenant update acme --no-quota", 0, &[]);
    replicas_become_more_and_smaller_and_have_their_declared_surge(&acme, &site).await?;
    objects_move_to_the_chosen_namespace_with_their_roles(&acme, &site).await?;
    hooks_run_first_and_last_and_fail_a_deploy(&acme, &site).await
}

async fn a_stock_chart_scales_as_far_as_its_tenants_quota_allows(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    let helm =
        |line: &str| output_of(tool("helm")?.current_dir(&acme.0.folder).args(line.split(' ')));
    helm("create chart")?;
    let namespace = &acme.says("env namespace acme/stock", 0, &[]);
    let render = |tag: &str| {
        let values = "autoscaling.enabled=true,autoscaling.minReplicas=3,autoscaling.maxReplicas=10,resources.requests.cpu=100m";
        helm(&format!("template web chart -n {namespace} --set {values},image.tag={tag}"))
    };
    let autoscaler =
        format!("/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers/web-chart");
    let maximum = async || anyhow::Ok(site.get(&autoscaler).await?["spec"]["maxReplicas"].take());
    let warning = "Deployment/web-chart: the tenant's quota allows 8 of its autoscaler's maximum of 10 replicas";
    acme.says("tenant update acme --quota cpu=800m", 0, &[]);
    acme.save(&render("v1")?)?;
    let created = format!("create Deployment {namespace}/web-chart stateless");
    acme.says(
        "env deploy acme/stock -f app.yaml --dry-run",
        0,
        &["Would place stock on a", &created, warning],
    );
    assert!(
        acme.0.allocations(Default::default()).await?.is_empty()
            && !site.has_namespace(namespace).await?
    );

    // The autoscaler acts while the pods are slow to start.
    site.kubelet.hold_pods(|_| true);
    let operation = acme.submit(deployment("stock", render("v1")?, LONG)).await?;
    eventually(async || {
        ensure!(site.get(&autoscaler).await?["status"]["conditions"].is_array());
        Ok(())
    })
    .await?;
    site.kubelet.hold_pods(|_| false);
    assert!(acme.success_of(&operation).await?.warnings.contains(&warning.into()));
    assert_eq!(site.images(namespace).await?, ["nginx:v1"; 3]);
    assert_eq!(
        (site.hard(namespace).await?, maximum().await?),
        (json!({"pods": "9", "requests.cpu": "900m"}), json!(8))
    );
    acme.comes_to_use("cpu", "800m").await?;
    // It requests memory, as cert-manager's solver does and the chart does not.
    site.kubectl(
        &format!("-n {namespace} create --dry-run=server --validate=false -f -"),
        &text(&[pod("solver", "10m")]),
    )?;

    // There are no metrics here, so a higher minimum stands in for load.
    site.plane.patch(&autoscaler, json!({"spec": {"minReplicas": 8}})).await?;
    site.comes_to_run(namespace, &["nginx:v1"; 8]).await?;
    acme.says("tenant update acme --quota cpu=2", 0, &[]);
    acme.save(&render("v2")?)?;
    let change = r#"containers[0].image: "nginx:v1" -> "nginx:v2""#;
    acme.says(
        "env deploy acme/stock -f app.yaml --dry-run",
        0,
        &["Would resize stock on a", change, "change 1 and delete 0"],
    );
    assert!(!acme.says("env deploy acme/stock -f app.yaml", 0, &[]).contains("quota allows"));
    site.comes_to_run(namespace, &["nginx:v2"; 8]).await?;
    assert_eq!(maximum().await?, 10);
    acme.comes_to_use("cpu", "1").await?;

    acme.says("env pause acme/stock", 0, &[]);
    acme.says("tenant update acme --quota cpu=500m", 0, &[]);
    acme.comes_to_use("cpu", "0").await?;
    acme.says("env resume acme/stock", 0, &["allows 5 of"]);
    site.comes_to_run(namespace, &["nginx:v2"; 5]).await?;
    acme.says("env delete acme/stock --no-wait", 0, &[]);
    Ok(())
}

async fn replicas_become_more_and_smaller_and_have_their_declared_surge(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    let deploy = |object: Value, flags: &str, code, words: &str| {
        acme.save(&text(&[object])).map(|()| {
            acme.says(&format!("env deploy acme/api -f app.yaml -n api{flags}"), code, &[words])
        })
    };
    deploy(web(1, "web:1", "1"), "", 0, "runs on a")?;
    deploy(web(4, "web:2", "250m"), " --timeout 20s", 0, "runs on a")?;
    site.comes_to_run("api", &["web:2"; 4]).await?;
    site.kubelet.break_image("web:3", Fault::ImagePull);
    deploy(web(1, "web:3", "1"), " --timeout 2s", 1, "went back to revision 2")?;
    site.comes_to_run("api", &["web:2"; 4]).await?;

    let mut all_at_once = web(4, "web:4", "250m");
    all_at_once["spec"]["strategy"] =
        json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}});
    site.kubelet.hold_pods(|_| true);
    let operation = acme.submit(deployment("api", text(&[all_at_once]), LONG)).await?;
    eventually(async || {
        ensure!(site.names("api", "pods").await?.len() == 8);
        Ok(())
    })
    .await?;
    site.kubelet.hold_pods(|_| false);
    acme.success_of(&operation).await?;
    acme.says("env pause acme/api", 0, &[]);
    Ok(())
}

async fn objects_move_to_the_chosen_namespace_with_their_roles(
    acme: &Acme<'_>,
    site: &Site,
) -> Result<()> {
    let chart = |verb, resource| {
        let mut objects = role_for_app(verb, resource, "default").to_vec();
        objects.push(object("v1", "Secret", "db", json!({"stringData": {"password": PASSWORD}})));
        objects.iter_mut().for_each(|it| it["metadata"]["namespace"] = "default".into());
        acme.save(&text(&objects))
    };
    let as_app = |line: &str| {
        site.kubectl(&format!("-n wiki --as system:serviceaccount:wiki:app {line}"), "")
    };
    chart("list", "configmaps")?;
    acme.says(
        "env deploy acme/wiki -f app.yaml -n kube-system",
        1,
        &["is kept for the cluster's own use"],
    );
    acme.says(
        "env deploy acme/wiki -f app.yaml -n wiki",
        0,
        &["\"default\", and are moved to wiki", "in the namespace wiki."],
    );
    acme.says("env deploy acme/wiki -f app.yaml -n other", 1, &["acme/wiki is in wiki"]);
    acme.says("env deploy acme/blog -f app.yaml -n wiki", 1, &["wiki is taken"]);
    eventually(async || as_app("get configmaps")).await?;

    let read_back = output_of(acme.0.command("berth")?.args(["env", "manifests", "acme/wiki"]))?;
    assert!(
        read_back.contains("kind: RoleBinding")
            && read_back.contains("***")
            && !read_back.contains(PASSWORD),
        "{read_back}"
    );
    acme.save(&read_back)?;
    acme.says("env deploy acme/wiki -f app.yaml", 1, &["Secret \"db\" has a masked value"]);

    // Berth's own user has this right, so the API server would let it pass.
    chart("patch", "resourcequotas")?;
    acme.says(
        "env deploy acme/wiki -f app.yaml",
        1,
        &["failed at check", "grants \"patch resourcequotas\""],
    );
    site.kubectl("-n wiki create role pods --verb=get --resource=resourcequotas", "")?;
    chart("get", "pods")?;
    acme.says(
        "env deploy acme/wiki -f app.yaml",
        1,
        &["Role wiki/pods exists, and is not the environment's"],
    );

    chart("list", "secrets")?;
    acme.says("env deploy acme/wiki -f app.yaml", 0, &[]);
    eventually(async || as_app("get secrets")).await?;
    assert_eq!(
        site.names("wiki", "rbac.authorization.k8s.io:roles").await?,
        ["berth-deployer", "pods", "secrets"]
    );
    let own = output_of(acme.0.command("berth")?.args(["env", "credentials", "wiki"]))?;
    for line in [
        "delete role secrets",
        "delete rolebinding app",
        "create role r --verb=get --resource=pods",
    ] {
        assert_denied(&own, line, &[], "forbidden");
    }
    Ok(())
}

async fn hooks_run_first_and_last_and_fail_a_deploy(acme: &Acme<'_>, site: &Site) -> Result<()> {
    for (image, exit_code) in [("migrate:1", 0), ("migrate:2", 1), ("notify", 0)] {
        site.kubelet.end_image(image, exit_code);
    }
    let chart = |image, migration| {
        let mut notify = hook("notify", "post-install,post-upgrade", "notify");
        notify["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-succeeded".into();
        notify["spec"]["ttlSecondsAfterFinished"] = 0.into();
        text(&[
            notify,
            web(1, image, "100m"),
            hook("migrate", "pre-install,pre-upgrade", migration),
        ])
    };
    let (namespace, mark) = (&acme.says("env namespace acme/shop", 0, &[]), site.mark().await?);
    let migration = async || {
        anyhow::Ok::<Value>(
            site.read(namespace, "batch:jobs/migrate").await?["metadata"]["uid"].take(),
        )
    };
    acme.deploy("shop", chart("web:1", "migrate:1")).await?;
    let (history, first) = (site.history(&mark)?, migration().await?);
    assert_order(&history, "migrate done", "web made");
    assert_order(&history, "web ready", "notify made");
    assert_eq!(site.names(namespace, "batch:jobs").await?, ["migrate"]);
    acme.comes_to_use("cpu", "100m").await?;

    acme.deploy("shop", chart("web:2", "migrate:1")).await?;
    assert_ne!(migration().await?, first, "a hook that has not changed runs again");

    let mark = site.mark().await?;
    let failed = acme
        .end_of(&acme.submit(deployment("shop", chart("web:3", "migrate:2"), LONG)).await?)
        .await?;
    assert_failed(
        &failed,
        "pre-hooks",
        "CRASH_LOOP",
        &[&format!("Job {namespace}/migrate has failed"), "went back to revision 2"],
    );
    assert!(!site.history(&mark)?.contains(&"web made".into()));

    let kept_for_its_logs = migration().await?;
    assert!(!acme.says("env restore acme/shop", 0, &[]).contains("hooks"));
    assert!(kept_for_its_logs.is_string() && migration().await? == kept_for_its_logs);
    site.comes_to_run(namespace, &["migrate:2!", "web:1"]).await
}
