//! `berth simulate`.

mod show;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use berth_client::canonical;
use berth_model::{ClusterName, Selector, listed, quote};
use berth_proto::v1;
use serde_json::json;

use crate::cluster::node_template;
use crate::exit::Exit;
use crate::output::{Output, note};
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
It changes nothing. Exits with 3 if something would fit nowhere, and with 1 if the work limit left \
that open.

Examples:
  berth simulate --lose region=eu-west-1
  berth simulate --each region
  berth simulate --add cluster=lab,count=4,cpu=64,memory=1Ti,nvidia.com/gpu=8
  berth simulate --lose name=eu-1 --add clusters=region=us,count=9,name=big";

#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Simulate {
    /// Lose the clusters that match, as in region=eu, name=eu-1 or 'name in (eu-1,eu-2)'
    #[arg(long, group = "change", value_name = "SELECTOR")]
    lose: Option<String>,
    /// Lose each region, provider, name or value of a label in turn; with --lose, only among those clusters
    #[arg(long, group = "change", value_name = "KEY")]
    each: Option<String>,
    /// Add nodes: count=, then cluster=NAME or clusters=REQUIREMENT, and the kind as for
    /// --node-template, or only the name= of one that the cluster has; may be repeated
    #[arg(long, group = "change", value_parser = addition, value_name = "NODES")]
    add: Vec<Addition>,
}

/// One for each cluster that is named, so that a wrong name is an error.
#[derive(Clone, Debug)]
struct Addition(Vec<v1::NodeAddition>);

fn addition(text: &str) -> Result<Addition, String> {
    let (mut count, mut names, mut selector) = (None, Vec::new(), Vec::new());
    let kind = node_template::parse_with(text, |key, value| {
        match key {
            "count" => count = value.parse().ok(),
            "cluster" => names.push(value.to_owned()),
            "clusters" => selector.push(value.to_owned()),
            "max" => {}
            _ => return false,
        }
        true
    })?;
    let count = count.filter(|count| *count > 0);
    let count = count.ok_or("it needs count=, the nodes for each cluster, from 1")?;
    let targets = || names.iter().chain(&selector);
    if targets().next().is_none() || targets().any(|it| it.trim().is_empty()) {
        return Err("it needs cluster=NAME, or a selector as in clusters=region=eu".into());
    }
    let is_declared = !kind.name.is_empty() && kind.allocatable.is_empty();
    if !is_declared && !["cpu", "memory"].iter().all(|it| kind.allocatable.contains_key(*it)) {
        return Err(
            "it needs cpu= and memory=, or the name= of one of the cluster's node templates".into(),
        );
    }
    let on = |name: Option<&String>| {
        let all = name.map(|name| format!("name={name}")).into_iter().chain(selector.clone());
        let cluster_selector = Vec::from_iter(all).join(",");
        v1::NodeAddition { cluster_selector, kind: Some(kind.clone()), count }
    };
    Ok(Addition(if names.is_empty() {
        vec![on(None)]
    } else {
        names.iter().map(Some).map(on).collect()
    }))
}

/// Names the clusters of an addition that was refused, in place of its number in the request.
fn in_flags_terms(error: anyhow::Error, additions: &[v1::NodeAddition]) -> anyhow::Error {
    let text = error.to_string();
    let own = additions.iter().enumerate().find_map(|(index, addition)| {
        let rest = text.strip_prefix(&format!("add_nodes[{index}]"))?;
        let problem = rest.trim_start_matches(".kind").trim_start_matches(['.', ':', ' ']);
        Some(anyhow!("--add for {}: {problem}", quote(&addition.cluster_selector)))
    });
    own.unwrap_or(error)
}

fn label<'a>(cluster: &'a v1::Cluster, key: &str) -> Option<&'a str> {
    let value = match key {
        "name" => &cluster.name,
        "region" => &cluster.region,
        "provider" => &cluster.provider,
        _ => return cluster.labels.get(key).map(String::as_str),
    };
    Some(value.as_str()).filter(|value| !value.is_empty())
}

/// A stranded allocation is certain, whatever else was left untried.
fn exit<'a>(replies: impl Iterator<Item = &'a v1::SimulateFleetResponse> + Clone) -> Exit {
    if replies.clone().any(|it| it.stranded > 0) {
        Exit::NothingFits
    } else if replies.clone().any(|it| it.is_incomplete) {
        Exit::Failed
    } else {
        Exit::Done
    }
}

impl Simulate {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        if let Some(key) = &self.each {
            return self.run_each(key, berth, out).await;
        }
        let reply = self.ask(berth, self.lose.clone().unwrap_or_default()).await?;
        if let Some(lose) = &self.lose {
            let is_bare = lose.parse::<ClusterName>().is_ok();
            let hint =
                if is_bare { format!("; for a cluster, write name={lose}") } else { "".into() };
            let is_matched = !reply.lost_clusters.is_empty();
            ensure!(is_matched, "no cluster matches --lose {}{hint}", quote(lose));
        }
        let stranded = reply.stranded_allocations.iter().map(|it| &it.allocation_id);
        out.show(&reply, stranded, || show::one(&reply, out))?;
        Ok(exit([&reply].into_iter()))
    }

    async fn ask(&self, berth: &Session, lose: String) -> Result<v1::SimulateFleetResponse> {
        let additions = Vec::from_iter(self.add.iter().flat_map(|it| it.0.clone()));
        let request = v1::SimulateFleetRequest { lose, add_nodes: additions.clone() };
        let reply = berth.call(request, rpc!(capacity.simulate_fleet)).await;
        reply.map_err(|error| in_flags_terms(error, &additions))
    }

    async fn values_of(&self, key: &str, berth: &Session) -> Result<BTreeSet<String>> {
        let among: Selector = (self.lose.as_deref().unwrap_or_default().parse())
            .map_err(|error| anyhow!("--lose: {error}"))?;
        let all =
            berth.list(v1::ListClustersRequest::default(), None, rpc!(clusters.list_clusters));
        let mut clusters = all.await?.clusters;
        clusters.retain(|it| among.unmet(|key| label(it, key)).is_none());
        let values =
            BTreeSet::from_iter(clusters.iter().filter_map(|it| label(it, key)).map(String::from));
        let which = if among.is_empty() { "" } else { " that matches --lose" };
        let keys = "--each takes name, region, provider or a label's key";
        ensure!(!values.is_empty(), "no cluster{which} has a {}: {keys}", quote(key));
        let without = clusters.iter().filter(|it| label(it, key).is_none()).map(|it| &it.name);
        let without = listed(without);
        if !without.is_empty() {
            note(&format!(
                "warning: these clusters have no {key}, so their loss is not tried: {without}"
            ));
        }
        Ok(values)
    }

    async fn run_each(&self, key: &str, berth: &Session, out: Output) -> Result<Exit> {
        let mut losses = Vec::new();
        for value in self.values_of(key, berth).await? {
            let own = format!("{key}={value}");
            let among = self.lose.iter().filter(|it| !it.trim().is_empty());
            let lose = among.fold(own.clone(), |own, among| format!("{own},{among}"));
            losses.push((own, self.ask(berth, lose).await?));
        }
        let value = || {
            let one =
                |(lose, reply): &(_, _)| Ok(json!({"lose": lose, "result": canonical(reply)?}));
            Ok(json!({"simulations": losses.iter().map(one).collect::<Result<Vec<_>>>()?}))
        };
        let stranding = losses.iter().filter(|(_, it)| it.stranded > 0).map(|(lose, _)| lose);
        out.show_value(value, stranding, || show::each(&losses, out))?;
        Ok(exit(losses.iter().map(|(_, reply)| reply)))
    }
}
