//! `berth cluster add`, and changes to what it stored.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use berth_kube::Kubeconfig;
use berth_kube::rbac::Feature;
use berth_model::Namespace;
use berth_proto::v1;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use prost_types::FieldMask;
use secrecy::ExposeSecret;
use strum::VariantNames;
use tonic::Code;

use super::bootstrap::BootstrapFlags;
use super::checks::settings::{CheckFlags, CheckRemovals};
use super::credentials::{Source, refused};
use super::suspension::Suspension;
use super::{in_brackets, node_template};
use crate::exit::Exit;
use crate::flags::{Pair, UpdateMask, api_enum, merge_by_name, pair};
use crate::operation::Follow;
use crate::output::{Output, sentence};
use crate::service_account::{self, Wanted};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Registration {
    /// The cluster's name: a DNS label
    name: String,
    #[command(flatten)]
    source: Source,
    /// Use your own login once, to make a ServiceAccount for Berth, and store its token
    #[arg(long)]
    service_account: bool,
    /// Where to make it [default: where it is, else kube-system, else berth-system]
    #[arg(long, requires = "service_account", value_name = "NAMESPACE")]
    service_account_namespace: Option<Namespace>,
    /// What else the ServiceAccount may do, beyond placement, fit, health, accounts and the bootstrap
    #[arg(long, requires = "service_account", value_delimiter = ',', value_name = "FEATURE")]
    #[arg(value_parser = PossibleValuesParser::new(Feature::VARIANTS).try_map(|name| name.parse::<Feature>()))]
    grant: Vec<Feature>,
    /// Have Berth install nothing in it
    #[arg(long, conflicts_with_all = ["profile", "registry_password_file"])]
    skip_bootstrap: bool,
    #[command(flatten)]
    choices: BootstrapFlags,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// Its region, if not as the nodes say
    #[arg(long)]
    region: Option<String>,
    /// Its provider, if not as the nodes say
    #[arg(long)]
    provider: Option<String>,
    /// Its share of turns, or its priority; 1 at first
    #[arg(long)]
    weight: Option<i32>,
    /// A label for cluster selectors; may be repeated
    #[arg(long = "label", value_parser = pair, value_name = "KEY=VALUE")]
    labels: Vec<Pair>,
    /// Persistent storage that allocations may claim in all; "" is not checked
    #[arg(long, value_name = "QUANTITY")]
    storage_capacity: Option<String>,
    /// Added to every pod, for injected sidecars, as in cpu=100m,memory=128Mi
    #[arg(long, value_parser = pair, value_delimiter = ',', value_name = "NAME=QUANTITY")]
    pod_overhead: Option<Vec<Pair>>,
    /// A kind of node that its autoscaler adds: name=, max=, cpu=, memory=, other resources, and
    /// any label=, taint= and selector=, joined by commas; may be repeated
    #[arg(long = "node-template", value_parser = node_template::parse, value_name = "FIELDS")]
    node_templates: Vec<v1::NodeTemplate>,
    /// Whether it takes new work, and is probed
    #[arg(long, value_parser = api_enum::<v1::ClusterState>())]
    state: Option<v1::ClusterState>,
    /// Free text
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    suspension: Suspension,
}

#[derive(clap::Args, Debug)]
#[command(mut_arg("skip_bootstrap", |arg| arg.hide(true)))]
#[command(mut_arg("profile", |arg| arg.hide(true)))]
#[command(mut_arg("registry_password_file", |arg| arg.hide(true)))]
pub struct Update {
    #[command(flatten)]
    registration: Registration,
    #[command(flatten)]
    removals: Removals,
}

#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Settings")]
struct Removals {
    /// A label to take off; may be repeated
    #[arg(long, value_name = "KEY")]
    remove_label: Vec<String>,
    /// A node template to forget; may be repeated
    #[arg(long, value_name = "NAME")]
    remove_node_template: Vec<String>,
    /// Add nothing to pods any more
    #[arg(long, conflicts_with = "pod_overhead")]
    no_pod_overhead: bool,
    #[command(flatten)]
    checks: CheckRemovals,
}

impl Settings {
    /// Returns the fields that it set. Only one that merged with what `cluster` had keeps the etag.
    fn apply(self, removals: &Removals, cluster: &mut v1::Cluster) -> Option<FieldMask> {
        let labels = (self.labels.len() + removals.remove_label.len() > 0).then(|| {
            let mut labels = cluster.labels.clone();
            labels.retain(|key, _| !removals.remove_label.contains(key));
            labels.into_iter().chain(self.labels).collect()
        });
        let (old, removed) = (&cluster.node_templates, &removals.remove_node_template);
        let templates = merge_by_name(old, self.node_templates, removed, |template| &template.name);
        let mut changed = UpdateMask::default();
        let has_checks = self.checks.apply(&removals.checks, cluster, &mut changed);
        if labels.is_none() && templates.is_none() && !has_checks {
            cluster.etag.clear();
        }
        let overhead = self.pod_overhead.or(removals.no_pod_overhead.then(Vec::new));

        changed.set("region", &mut cluster.region, self.region);
        changed.set("provider", &mut cluster.provider, self.provider);
        changed.set("weight", &mut cluster.weight, self.weight.map(Some));
        changed.set("labels", &mut cluster.labels, labels);
        changed.set("storage_capacity", &mut cluster.storage_capacity, self.storage_capacity);
        changed.set("pod_overhead", &mut cluster.pod_overhead, overhead.map(BTreeMap::from_iter));
        changed.set("node_templates", &mut cluster.node_templates, templates);
        changed.set("state", &mut cluster.state, self.state.map(Into::into));
        changed.set("description", &mut cluster.description, self.description);
        self.suspension.apply(&mut changed, cluster);
        changed.mask()
    }
}

fn named(name: String) -> v1::Cluster {
    v1::Cluster { name, ..Default::default() }
}

/// Follows the bootstrap that a call started, if it did, and brings its reply up to date.
async fn follow(
    follow: Follow,
    berth: &Session,
    out: Output,
    operation: &mut Option<v1::Operation>,
    cluster: &mut Option<v1::Cluster>,
) -> Result<Exit> {
    let Some(started) = operation.take() else { return Ok(Exit::Done) };
    let (ended, exit) = follow.on_stderr(berth, out, started).await?;
    *cluster = super::get(berth, &ended.cluster).await?.cluster;
    *operation = Some(ended);
    Ok(exit)
}

impl Registration {
    /// `registered` is the cluster, if Berth has it already.
    async fn kubeconfig(&self, registered: Option<&v1::Cluster>) -> Result<Kubeconfig> {
        let own = self.source.load()?;
        if !self.service_account {
            return Ok(own);
        }
        let is_bootstrapped = registered.map_or(!self.skip_bootstrap, |cluster| {
            cluster.preparation.as_ref().is_some_and(|last| !last.profile.is_empty())
        });
        let mut features =
            BTreeSet::from([Feature::Placement, Feature::Fit, Feature::Health, Feature::Accounts]);
        features.extend(
            self.grant.iter().copied().chain(is_bootstrapped.then_some(Feature::Bootstrap)),
        );
        let namespace = self.service_account_namespace.as_ref();
        let wanted = Wanted { features, namespace, is_registered: registered.is_some() };
        service_account::create(&own, wanted).await
    }

    pub(super) async fn add(self, berth: &Session, out: Output) -> Result<Exit> {
        // Nothing is made in the cluster until Berth has answered, and taken the name.
        if self.service_account {
            let request = v1::GetClusterRequest { name: self.name.clone() };
            match berth.attempt(request, rpc!(clusters.get_cluster)).await {
                Ok(_) => return self.update(&Removals::default(), berth, out).await,
                Err(status) if status.code() == Code::NotFound => {}
                Err(status) => return Err(berth.explain(&status)),
            }
        }
        let registry_password = self.choices.password()?;
        let (kubeconfig, mut cluster) = (self.kubeconfig(None).await?, named(self.name));
        self.settings.apply(&Removals::default(), &mut cluster);
        let request = v1::RegisterClusterRequest {
            cluster: Some(cluster),
            kubeconfig: kubeconfig.to_text().expose_secret().into(),
            skip_bootstrap: self.skip_bootstrap,
            profile: self.choices.profile.unwrap_or_default(),
            registry_password,
            request_id: new_request_id()?,
            ..Default::default()
        };
        let reply = berth.attempt(request, rpc!(clusters.register_cluster)).await;
        let mut reply = reply.map_err(|status| refused(berth, &status, Some(&kubeconfig)))?;
        let exit =
            follow(self.follow, berth, out, &mut reply.operation, &mut reply.cluster).await?;
        let cluster = reply.cluster.clone().unwrap_or_default();
        let health = cluster.health.unwrap_or_default();
        let facts = in_brackets(&[&cluster.provider, &cluster.region, &health.version]);
        let text = format!("Registered {}{facts}: {}.", cluster.name, health.message);
        let registry = cluster
            .registry
            .iter()
            .map(|r| format!("Its registry is at {}. {}", r.address, r.note));
        let text = [text].into_iter().chain(registry).map(sentence).collect();
        out.show(&reply, [&cluster.name], || text).map(|_| exit)
    }

    async fn update(self, removals: &Removals, berth: &Session, out: Output) -> Result<Exit> {
        ensure!(
            !self.choices.are_given(),
            "use `berth cluster bootstrap` to change a profile or its password"
        );
        let mut cluster = super::get(berth, &self.name).await?.cluster.unwrap_or_default();
        let is_renewed = self.service_account || self.source.is_given();
        let kubeconfig =
            if is_renewed { Some(self.kubeconfig(Some(&cluster)).await?) } else { None };
        let update_mask = self.settings.apply(removals, &mut cluster);
        ensure!(is_renewed || update_mask.is_some(), "nothing to change: see --help");
        let paths = update_mask.iter().flat_map(|mask| &mask.paths);
        let mut changes: Vec<_> = paths.map(|path| path.replace('_', " ")).collect();
        changes.extend(is_renewed.then(|| "credentials".into()));
        let request = v1::UpdateClusterRequest {
            // With no mask, every field that is set would count.
            cluster: Some(if update_mask.is_some() { cluster } else { named(cluster.name) }),
            update_mask,
            kubeconfig: kubeconfig.iter().map(|k| k.to_text().expose_secret().to_owned()).collect(),
            context: String::new(),
            request_id: new_request_id()?,
        };
        let reply = berth.attempt(request, rpc!(clusters.update_cluster)).await;
        let mut reply = reply.map_err(|status| refused(berth, &status, kubeconfig.as_ref()))?;
        let exit =
            follow(self.follow, berth, out, &mut reply.operation, &mut reply.cluster).await?;
        let text = format!("Updated {}: {}.", self.name, changes.join(", "));
        out.show(&reply, [&self.name], || vec![sentence(text)]).map(|_| exit)
    }
}

impl Update {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        self.registration.update(&self.removals, berth, out).await
    }
}

pub(super) async fn make_default(berth: &Session, out: Output, name: String) -> Result<Exit> {
    let request = v1::UpdateClusterRequest {
        cluster: Some(v1::Cluster { is_default: true, ..named(name.clone()) }),
        request_id: new_request_id()?,
        ..Default::default()
    };
    let reply = berth.call(request, rpc!(clusters.update_cluster)).await?;
    out.show(&reply, [&name], || vec![sentence(format!("The default cluster is now {name}."))])
}
