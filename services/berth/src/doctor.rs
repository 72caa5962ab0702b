//! `berth doctor`. It looks at the storage and the clusters itself, so it works while the server does not.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use berth_kube::Dialer;
use berth_kube::rbac::{Feature, POD_SECURITY_RIGHT};
use berth_model::cluster::Cluster;
use berth_model::listed;
use berth_store::{KeyError, Store, StoreError};
use futures::StreamExt;
use strum::VariantArray;

use crate::Serve;

const CLUSTERS_AT_ONCE: usize = 8;

pub(crate) const EXAMPLES: &str = "\
Give it the settings of `berth serve`, which may be running. Exits with 1 if
anything is broken.

Examples:
  berth doctor
  berth doctor eu-1 --database-url-file db.url --redis-url-file redis.url";

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Check only these clusters, and list every right that they lack
    clusters: Vec<String>,
    #[command(flatten)]
    settings: Serve,
}

/// Prints findings as they are made.
#[derive(Default)]
struct Report {
    has_failure: bool,
}

impl Report {
    fn add(&mut self, subject: &str, finding: Result<String>) {
        self.has_failure |= finding.is_err();
        berth_cli::print_paragraph(&match finding {
            Ok(text) => format!("✓ {subject}: {text}"),
            Err(error) => format!("✗ {subject}: {error:#}"),
        });
    }
}

impl Doctor {
    pub(crate) async fn run(self) -> ExitCode {
        let (Serve { allocator, shared, .. }, mut report) = (&self.settings, Report::default());
        let redis = shared.check_redis().await;
        report.add("Settings", berth_allocator::check(allocator, matches!(redis, Ok(false))));
        report.add(
            "Redis",
            redis.map(|is_used| if is_used { "it takes writes" } else { "none is needed" }.into()),
        );
        match shared.storage.visit().await {
            Ok(store) => {
                if let Err(error) = self.examine(&store, &mut report).await {
                    report.add("Database", Err(error));
                }
                store.close().await.ok();
            }
            Err(error) => {
                let is_about_keys = error.is::<KeyError>()
                    || matches!(error.downcast_ref(), Some(StoreError::Key(_)));
                report.add(if is_about_keys { "Keys" } else { "Database" }, Err(error));
            }
        }
        ExitCode::from(u8::from(report.has_failure))
    }

    async fn examine(&self, store: &Store, report: &mut Report) -> Result<()> {
        store.check_write(berth_runtime::now()).await?;
        let leader = store.incumbent().await?;
        let leader = leader.map_or("no allocator is running".into(), |l| {
            format!("the allocator at {} leads", l.holder.address)
        });
        report.add("Database", Ok(format!("it takes writes, and {leader}")));
        report.add("Keys", Ok("they include every key that has sealed a secret".into()));
        let mut clusters = store.clusters().await?;
        for name in
            self.clusters.iter().filter(|name| clusters.iter().all(|c| c.name.as_str() != *name))
        {
            report.add(&format!("Cluster {name}"), Err(anyhow!("it is not registered")));
        }
        let (is_detailed, dialer) = (!self.clusters.is_empty(), &self.settings.shared.dialer());
        clusters
            .retain(|cluster| !is_detailed || self.clusters.contains(&cluster.name.to_string()));
        let profiles = berth_allocator::load_profiles(&self.settings.allocator).ok();
        let sets_pod_security = &|cluster: &Cluster| {
            let profile = cluster.preparation.profile.as_ref().zip(profiles.as_ref());
            let profile = profile.and_then(|(name, all)| all.get(name.as_str()));
            profile.is_none_or(|profile| profile.sets_pod_security())
        };
        let visit = |cluster| async move {
            (cluster, rights(store, dialer, cluster, sets_pod_security, is_detailed).await)
        };
        let mut findings = futures::stream::iter(&clusters).map(visit).buffered(CLUSTERS_AT_ONCE);
        while let Some((cluster, finding)) = findings.next().await {
            report.add(&format!("Cluster {}", cluster.name), finding);
        }
        Ok(())
    }
}

async fn rights(
    store: &Store,
    dialer: &Dialer,
    cluster: &Cluster,
    profile_sets_pod_security: impl Fn(&Cluster) -> bool,
    is_detailed: bool,
) -> Result<String> {
    if !cluster.is_probed() {
        return Ok("it is inactive, and was not dialled".into());
    }
    let text = store.kubeconfig(cluster.id).await?.context("it has no kubeconfig")?;
    let kubeconfig = berth_kube::Kubeconfig::parse(&text, "")?;
    let client = dialer.connect(&kubeconfig).await?;
    let command = kubeconfig.has_account_elsewhere().then(|| {
        format!(
            "run berth cluster update {} --context CONTEXT --service-account --grant",
            cluster.name
        )
    });
    let remedy = |role: &str, file: &str| match &command {
        Some(command) => format!("{command} {role}"),
        None => format!("apply {file}"),
    };
    let (mut allowed, mut refused) = (Vec::new(), Vec::new());
    for &feature in Feature::VARIANTS {
        let lacking = client.lacks(feature).await?;
        // With all else granted, the cluster is meant to have the feature.
        let lacks_only_pod_security = lacking == [POD_SECURITY_RIGHT];
        let is_needed = match feature {
            Feature::Placement => true,
            Feature::Bootstrap => {
                cluster.preparation.profile.is_some()
                    && (!lacks_only_pod_security || profile_sets_pod_security(cluster))
            }
            Feature::Environments => lacks_only_pod_security,
            _ => false,
        };
        ensure!(
            lacking.is_empty() || !is_needed,
            "Berth may not {}: {}",
            listed(&lacking),
            remedy(&feature.to_string(), &format!("deploy/rbac/{feature}.yaml"))
        );
        match (lacking.is_empty(), is_detailed) {
            (true, _) => allowed.push(feature),
            (false, true) => refused.push(format!("{feature} ({})", lacking.join(", "))),
            (false, false) => refused.push(feature.to_string()),
        }
    }
    Ok(match refused.is_empty() {
        true => "it allows every feature".into(),
        false => format!(
            "it has the roles {}, and lacks {}; to grant one, {}",
            listed(allowed),
            refused.join(", "),
            remedy("ROLE", "its file in deploy/rbac"),
        ),
    })
}
