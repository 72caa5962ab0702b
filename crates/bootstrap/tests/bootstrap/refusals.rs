//! Bootstraps that must not go ahead.

use anyhow::{Result, ensure};
use berth_bootstrap::{Bootstrap, Change, Data, Step};
use berth_model::{FailureReason, Reason};
use berth_testkit::{ControlPlane, Signal, User, eventually};

use crate::cluster::{apply, bootstrap, connect, core, grant, unbootstrap};
use crate::fixtures::{profile, shipped};

#[tokio::test]
async fn objects_of_others_are_reported_and_neither_taken_over_nor_removed() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let client = &connect(&plane, User::Admin).await?;
    let objects = client.objects();
    let theirs = "{apiVersion: v1, kind: Namespace, metadata: {name: theirs}}\n---\n\
        {apiVersion: v1, kind: Secret, metadata: {namespace: theirs, name: registry-credentials}}";
    apply(&objects, theirs).await?;
    let secret = core("Secret", "theirs", "registry-credentials");
    let before = objects.get(&secret).await?;

    let profile = &profile("build: {namespace: theirs}");
    let error = bootstrap(client, profile, "one").await.unwrap_err();
    assert_eq!((error.reason.clone(), error.is_transient()), (FailureReason::NotOwned, false));
    assert!(
        error.message.contains("Namespace theirs, Secret theirs/registry-credentials"),
        "{error}"
    );
    let install = Bootstrap { client, profile, password: &"one".into() };
    assert_eq!(
        install.run(&Step::Credentials, &|_| ()).await.unwrap_err().reason,
        FailureReason::NotOwned
    );
    let plan = install.dry_run().await?;
    assert!(plan.iter().any(|item| item.object == secret && item.change == Change::NotOwned));
    unbootstrap(client, Data::Delete).await?;
    assert_eq!(objects.get(&secret).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_missing_permission_is_named_by_verb_and_resource() -> Result<()> {
    let plane = ControlPlane::borrow([]).await?;
    let admin = connect(&plane, User::Admin).await?.objects();
    let guest = connect(&plane, User::Guest).await?;
    let cases: [(&[&str], _); 3] = [
        (&["list"], "get namespaces"),
        (&["get", "list", "create"], "patch namespaces"),
        (&["get", "list", "patch"], "create namespaces"),
    ];
    for (verbs, missing) in cases {
        let mut rules = berth_testkit::shipped_rules(&["bootstrap"])?;
        rules[0]["verbs"] = verbs.into();
        grant(&admin, &rules).await?;
        let error = eventually(async || {
            let error = bootstrap(&guest, &shipped("default"), "one").await.unwrap_err();
            ensure!(error.message.ends_with(&format!("may not {missing}")), "{error}");
            Ok(error)
        });
        let error = error.await?;
        assert_eq!(
            (error.reason.clone(), error.is_transient()),
            (Reason::PermissionDenied.into(), false)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_cluster_without_dns_is_refused_and_one_that_is_down_is_worth_a_retry() -> Result<()> {
    let mut plane = ControlPlane::start([]).await?;
    let client = connect(&plane, User::Admin).await?;
    let error =
        bootstrap(&client, &profile("nodes: {dns: {enabled: true}}"), "one").await.unwrap_err();
    assert_eq!(
        (error.reason.clone(), error.is_transient()),
        (FailureReason::PrerequisiteMissing, false)
    );

    plane.signal(Signal::KILL)?;
    let error = bootstrap(&client, &shipped("default"), "one").await.unwrap_err();
    assert_eq!(
        (error.reason.clone(), error.is_transient()),
        (Reason::ClusterUnavailable.into(), true)
    );
    Ok(())
}
