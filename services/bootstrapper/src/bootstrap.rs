//! A bootstrap and its undoing, as operations.

use berth_bootstrap::{Bootstrap, PASSWORD_PURPOSE, Profile, StepError, Summary, Unbootstrap};
use berth_model::cluster::{Installation, InstalledWorkload};
use berth_model::{Namespace, Reason};
use berth_operations::{Failure, Run};
use berth_proto::internal::EndBootstrapRequest;
use berth_proto::internal::end_bootstrap_request::Outcome;
use secrecy::{ExposeSecret, SecretString};

const REPORT: &str = "report";

fn failure(error: StepError) -> Failure {
    Failure::of_cluster(error.reason, error.message)
}

pub(crate) async fn install(run: &Run) -> Result<(), Failure> {
    let installed = async {
        let profile: Profile = serde_json::from_str(run.payload().await?.expose_secret())?;
        let steps = berth_bootstrap::steps(&profile);
        run.plan(steps.iter().map(ToString::to_string).chain([REPORT.into()]));
        for step in &steps {
            let work = async || {
                let (client, password) =
                    (run.connect(run.cluster_name()?).await?, password(run).await?);
                let bootstrap =
                    Bootstrap { client: &client, profile: &profile, password: &password };
                bootstrap.run(step, &|what| run.waiting(what)).await.map_err(failure)
            };
            run.step(&step.to_string(), work).await?;
        }
        let installation = installation(berth_bootstrap::summary(&profile));
        Ok(Some(Outcome::Installation(berth_operations::input(&installation))))
    };
    report(run, installed.await).await
}

pub(crate) async fn remove(run: &Run) -> Result<(), Failure> {
    let removed = async {
        let (data, steps) = (run.input()?, berth_bootstrap::unbootstrap_steps());
        run.plan(steps.iter().map(ToString::to_string).chain([REPORT.into()]));
        for step in steps {
            let work = async || {
                let client = run.connect(run.cluster_name()?).await?;
                Unbootstrap { client: &client, data }
                    .run(step, &|what| run.waiting(what))
                    .await
                    .map_err(failure)
            };
            run.step(&step.to_string(), work).await?;
        }
        Ok(None)
    };
    report(run, removed.await).await
}

/// The cluster's, which is made and stored before its first use.
async fn password(run: &Run) -> Result<SecretString, Failure> {
    let owner = run.cluster(run.cluster_name()?).await?.id.0;
    loop {
        if let Some(stored) = run.store().secret(owner, PASSWORD_PURPOSE).await? {
            return Ok(stored);
        }
        let new = berth_bootstrap::generate_password();
        let new = new.map_err(|error| Failure::transient(Reason::Internal, error.to_string()))?;
        run.apply(vec![run.store().put_secret_once(owner, PASSWORD_PURPOSE, &new)?]).await?;
    }
}

/// Has the cluster show how the operation ended, before the operation itself does.
async fn report(run: &Run, ended: Result<Option<Outcome>, Failure>) -> Result<(), Failure> {
    let outcome = match &ended {
        Ok(outcome) => outcome.clone(),
        // The job is about to be run again.
        Err(failure) if failure.retry == berth_operations::Retry::Always => return ended.map(drop),
        Err(Failure { step, message, .. }) if step.is_empty() => {
            Some(Outcome::Failure(message.clone()))
        }
        Err(Failure { step, message, .. }) => Some(Outcome::Failure(format!("{step}: {message}"))),
    };
    let tell = async || {
        let request = EndBootstrapRequest { claim: Some(run.claim()), outcome: outcome.clone() };
        Ok(run.leader().await?.end_bootstrap(request).await.map(drop)?)
    };
    let told = run.cleanup(REPORT, tell).await;
    ended.and(told)
}

fn installation(summary: Summary) -> Installation {
    let workload = |object: berth_bootstrap::ObjectRef| {
        let namespace = Namespace::trusted(object.namespace?);
        Some(InstalledWorkload { kind: object.kind, namespace, name: object.name })
    };
    let secret = summary.pull_secret;
    Installation {
        registry_address: summary.registry_address,
        pull_secret: format!("{}/{}", secret.namespace.unwrap_or_default(), secret.name),
        nodes_can_pull: summary.nodes_can_pull,
        pull_note: summary.pull_note,
        workloads: summary.workloads.into_iter().filter_map(workload).collect(),
    }
}
