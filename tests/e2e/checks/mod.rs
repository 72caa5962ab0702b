//! The deep checks: what they find, and where an operator sees it.

mod addons;
mod certificates;
mod control_plane;
mod maintenance;

use anyhow::{Context, Result, ensure};
use berth_proto::Channel;
use berth_proto::v1::maintenance_service_client::MaintenanceServiceClient;
use berth_proto::v1::*;
use berth_testkit::eventually;

use crate::deployment::{Berth, get};

impl Berth {
    fn maintenance(&self) -> MaintenanceServiceClient<Channel> {
        MaintenanceServiceClient::new(self.client.channel())
    }

    /// The cluster's health and its checks, once `holds` of them.
    pub async fn checked(
        &self,
        name: &str,
        holds: impl Fn(&Health, &Checks) -> bool,
    ) -> Result<(Health, Checks)> {
        eventually(async || {
            let health = self.cluster(name).await?.health.context("no health")?;
            let checks = health.checks.clone().context("no checks")?;
            ensure!(holds(&health, &checks), "{health:#?}\n{}", self.logs());
            Ok((health, checks))
        })
        .await
    }

    /// Newest first.
    async fn health_history(&self, name: &str) -> Result<Vec<Health>> {
        let request = ListHealthHistoryRequest { cluster: name.into(), ..Default::default() };
        let records =
            self.client.clusters().list_health_history(request).await?.into_inner().records;
        Ok(records.into_iter().filter_map(|record| record.health).collect())
    }

    /// The value of the series of `berth_cluster_NAME` that has these labels.
    async fn gauge(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let metrics = get(&self.http[0], "/metrics").await?;
        let is_meant = |line: &&str| {
            line.starts_with(&format!("berth_cluster_{name}{{"))
                && labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")))
        };
        let line = metrics
            .lines()
            .find(is_meant)
            .with_context(|| format!("no {name} {labels:?} in\n{metrics}"))?;
        Ok(line.rsplit(' ').next().unwrap().parse()?)
    }

    async fn gauge_becomes(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        eventually(async || {
            ensure!(self.gauge(name, labels).await? == value);
            Ok(())
        })
        .await
    }

    /// Runs `berth`, and returns its exit code and all that it printed, with each run of white
    /// space as one space.
    async fn says(&self, line: &str) -> Result<(i32, String)> {
        let mut command = self.command("berth")?;
        command.args(shlex::split(line).unwrap());
        // A stub in front of the cluster runs on this thread.
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let (stdout, stderr) =
            (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        println!("$ berth {line}\n{stdout}{stderr}");
        assert!(line.contains("-o ") || stdout.lines().all(|line| line.chars().count() <= 80));
        let words: Vec<_> = stdout.split_whitespace().chain(stderr.split_whitespace()).collect();
        Ok((output.status.code().unwrap(), words.join(" ")))
    }

    async fn assert_says(&self, line: &str, code: i32, phrases: &[&str]) {
        let (exit, said) = self.says(line).await.unwrap();
        assert_eq!(exit, code, "{line}: {said}");
        for phrase in phrases {
            assert!(said.contains(phrase), "no {phrase:?} in {said:?}");
        }
    }
}

fn status(finding: &Option<Finding>) -> CheckStatus {
    finding.as_ref().map(Finding::status).unwrap_or_default()
}
