//! A real Prometheus, on the shipped settings and rules.

use std::collections::BTreeSet;
use std::fs;

use berth_testkit::{Port, Server, tool};
use serde_json::Value;

use super::*;
use crate::deployment::get;

pub struct Prometheus {
    _server: Server,
    port: Port,
}

impl Prometheus {
    /// Only the addresses and the intervals differ from what is shipped, which has no operator.
    pub async fn scraping(berth: &Berth, operator: &Port) -> Result<Self> {
        let mut settings = shipped("deploy/prometheus/prometheus.yaml")?.replace("15s", "1s");
        for (target, port) in
            ["allocator:9464", "prober:9465", "bootstrapper:9466"].into_iter().zip(&berth.http)
        {
            settings = settings.replace(target, &port.to_string());
        }
        settings +=
            &format!("  - {{job_name: operator, static_configs: [targets: ['{operator}']]}}\n");
        let (folder, port) = (berth.folder.path(), Port::free()?);
        fs::write(folder.join("prometheus.yml"), settings)?;
        fs::write(folder.join("alerts.yaml"), shipped("deploy/prometheus/alerts.yaml")?)?;
        let mut command = tool("prometheus")?;
        command.current_dir(folder).arg(format!("--web.listen-address={port}"));
        let mut server = Server::start(&mut command, &folder.join("prometheus.log"))?;
        server.until(async || get(&port, "/-/ready").await).await?;
        Ok(Self { _server: server, port })
    }

    pub async fn read(&self, path: &str) -> Result<Value> {
        let reply = get(&self.port, &format!("/api/v1/{path}")).await?;
        let (_, body) = reply.split_once("\r\n\r\n").context("no body")?;
        Ok(serde_json::from_str::<Value>(body)?["data"].take())
    }

    /// A list of names.
    pub async fn names(&self, path: &str) -> Result<BTreeSet<String>> {
        Ok(serde_json::from_value(self.read(path).await?)?)
    }

    /// The value of each series that `query` gives now.
    pub async fn values(&self, query: &str) -> Result<Vec<f64>> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = self.read(&format!("query?query={escaped}")).await.context(query.to_owned())?;
        let series = reply["result"].as_array().context("no result")?;
        series
            .iter()
            .map(|one| Ok(one["value"][1].as_str().context("no value")?.parse()?))
            .collect()
    }

    pub async fn comes_to(&self, query: &str, expected: &[f64]) -> Result<()> {
        eventually(async || {
            let values = self.values(query).await?;
            ensure!(values == expected, "{query} is {values:?}, not {expected:?}");
            Ok(())
        })
        .await
    }

    /// Every rule, with its state.
    pub async fn rules(&self) -> Result<Vec<Value>> {
        let groups = self.read("rules").await?["groups"].take();
        let groups = groups.as_array().context("no groups")?;
        Ok(groups.iter().filter_map(|group| group["rules"].as_array()).flatten().cloned().collect())
    }

    /// Waits until each of these alerts is pending or firing, with its text filled in.
    pub async fn raises(&self, alerts: &[&str]) -> Result<()> {
        eventually(async || {
            let rules = self.rules().await?;
            for alert in alerts {
                let rule =
                    rules.iter().find(|rule| rule["name"] == *alert).context("no such rule")?;
                let summary = rule["alerts"][0]["annotations"]["summary"].as_str();
                ensure!(summary.is_some_and(|text| !text.contains('<')), "{rule:#}");
            }
            Ok(())
        })
        .await
    }
}
