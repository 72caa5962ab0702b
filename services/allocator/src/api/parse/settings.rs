//! A cluster's, a pool's or a tenant's settings, under an update mask.

use std::num::NonZeroU32;

use berth_model::cluster::{Cluster, ClusterPatch, NodeTemplate, Weight};
use berth_model::pool::{Fraction, PoolPatch};
use berth_model::tenant::{ObjectStorage, Quota, TenantPatch};
use berth_model::{AtField, Error, Labels, Quantity, check_count, free_text, quote};
use berth_proto::v1;
use prost_types::FieldMask;

use super::checks::{read_addons, read_members};
use super::{cluster_names, optional, overhead, variant};

const MAX_SHARE: u32 = 1_000_000;
const MAX_TAINTS: usize = 64;
const MAX_TENANT_POOLS: usize = 100;

/// Which fields of a message count.
pub(crate) enum Mask {
    All,
    /// Those that are set in it.
    Populated,
    Paths(Vec<String>),
}

impl From<Option<FieldMask>> for Mask {
    fn from(mask: Option<FieldMask>) -> Self {
        match mask.unwrap_or_default().paths {
            paths if paths.is_empty() => Self::Populated,
            paths if paths == ["*"] => Self::All,
            paths => Self::Paths(paths),
        }
    }
}

/// Reads fields through a mask, and remembers them so that a path that names none is caught.
struct Fields {
    resource: &'static str,
    mask: Mask,
    known: Vec<&'static str>,
}

impl Fields {
    /// `None` if the field does not count. `parse` is given the field's path.
    fn read<W: Default + PartialEq, T>(
        &mut self,
        name: &'static str,
        value: W,
        parse: impl FnOnce(W, &str) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.known.push(name);
        let counts = match &self.mask {
            Mask::All => true,
            Mask::Populated => value != W::default(),
            Mask::Paths(paths) => paths.iter().any(|path| path == name),
        };
        counts.then(|| parse(value, &format!("{}.{name}", self.resource))).transpose()
    }

    /// For a field that is newer than 0.1.0. A client that does not know it may send `*`, so that
    /// does not clear it.
    fn read_new<W: Default + PartialEq, T>(
        &mut self,
        name: &'static str,
        value: W,
        parse: impl FnOnce(W, &str) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let is_unnamed = matches!(self.mask, Mask::All) && value == W::default();
        Ok(self.read(name, value, parse)?.filter(|_| !is_unnamed))
    }

    fn finish(self) -> Result<(), Error> {
        let Mask::Paths(paths) = &self.mask else { return Ok(()) };
        paths.iter().find(|path| !self.known.contains(&path.as_str())).map_or(Ok(()), |path| {
            let problem =
                format!("{} cannot be changed; these can: {}", quote(path), self.known.join(", "));
            Err(Error::invalid("update_mask", problem))
        })
    }
}

pub(crate) fn cluster_patch(given: v1::Cluster, mask: Mask) -> Result<ClusterPatch, Error> {
    let mut fields = Fields { resource: "cluster", mask, known: Vec::new() };
    let patch = ClusterPatch {
        description: fields
            .read("description", given.description, |text, at| free_text(text).at(at))?,
        region: fields.read("region", given.region, |text, at| optional(&text, at))?,
        provider: fields.read("provider", given.provider, |text, at| optional(&text, at))?,
        weight: fields.read("weight", given.weight, |weight, at| {
            weight.map_or(Ok(Weight::default()), Weight::try_from).at(at)
        })?,
        labels: fields
            .read("labels", given.labels, |labels, at| Cluster::parse_labels(labels).at(at))?,
        is_default: fields.read("is_default", given.is_default, |flag, _| Ok(flag))?,
        state: fields.read("state", given.state, |state, at| {
            Ok(variant::<v1::ClusterState>(state, at)?.known().unwrap_or_default())
        })?,
        storage_capacity: fields.read("storage_capacity", given.storage_capacity, |text, at| {
            Ok(optional(&text, at)?.map(Quantity::bytes))
        })?,
        pod_overhead: fields
            .read("pod_overhead", given.pod_overhead, |given, at| overhead(&given, at))?,
        node_templates: fields.read("node_templates", given.node_templates, node_templates)?,
        object_storage: fields.read("object_storage", given.object_storage, |given, at| {
            given.map(|given| object_storage(&given, at)).transpose()
        })?,
        status_annotation: fields.read(
            "status_annotation",
            given.status_annotation,
            |given, at| {
                let key = given.map(|given| optional(&given.key, &format!("{at}.key")));
                Ok(key.transpose()?.map(Option::unwrap_or_default))
            },
        )?,
        namespace_prefix: fields.read_new(
            "namespace_prefix",
            given.namespace_prefix,
            |text, at| optional(&text, at),
        )?,
        addons: fields.read("addons", given.addons, read_addons)?,
        members: fields.read("members", given.members, read_members)?,
        member_overrides: fields.read("member_overrides", given.member_overrides, read_members)?,
    };
    fields.finish().map(|()| patch)
}

fn object_storage(given: &v1::ObjectStorage, field: &str) -> Result<ObjectStorage, Error> {
    Ok(ObjectStorage {
        endpoint: given.endpoint.parse().at(format_args!("{field}.endpoint"))?,
        admin_secret: given.admin_secret.parse().at(format_args!("{field}.admin_secret"))?,
    })
}

pub(super) fn node_template(given: v1::NodeTemplate, field: &str) -> Result<NodeTemplate, Error> {
    let at = |name: &str| format!("{field}.{name}");
    check_count(given.taints.len(), MAX_TAINTS).at(at("taints"))?;
    let taints = given.taints.iter().map(|taint| taint.parse());
    let template = NodeTemplate {
        name: given.name.parse().at(at("name"))?,
        allocatable: NodeTemplate::parse_size(given.allocatable).at(at("allocatable"))?,
        labels: Labels::parse(given.labels).at(at("labels"))?,
        taints: taints.collect::<Result<_, _>>().at(at("taints"))?,
        selector: given.selector.parse().at(at("selector"))?,
        max_nodes: given.max_nodes,
    };
    template.check().at(at("selector")).map(|()| template)
}

fn node_templates(given: Vec<v1::NodeTemplate>, field: &str) -> Result<Vec<NodeTemplate>, Error> {
    let read = |(index, given)| node_template(given, &format!("{field}[{index}]"));
    let templates: Vec<_> = given.into_iter().enumerate().map(read).collect::<Result<_, _>>()?;
    NodeTemplate::check_all(&templates).at(field).map(|()| templates)
}

pub(crate) fn tenant_patch(given: v1::Tenant, mask: Mask) -> Result<TenantPatch, Error> {
    let mut fields = Fields { resource: "tenant", mask, known: Vec::new() };
    let patch = TenantPatch {
        quota: fields.read("quota", given.quota, |limits, at| Quota::parse(&limits).at(at))?,
        pools: fields.read_new("pools", given.pools, |names, at| {
            check_count(names.len(), MAX_TENANT_POOLS).at(at)?;
            let names = names.iter().enumerate();
            names.map(|(index, name)| name.parse().at(format_args!("{at}[{index}]"))).collect()
        })?,
        max_priority: fields.read_new("max_priority", given.max_priority, |most, at| {
            Some(most).filter(|it| *it >= 0).ok_or("must not be negative").at(at)
        })?,
        share: fields.read_new("share", given.share, |share, at| {
            let share = u32::try_from(share).ok().filter(|it| *it <= MAX_SHARE);
            share.map(NonZeroU32::new).ok_or(format_args!("must be from 1 to {MAX_SHARE}")).at(at)
        })?,
        storage_user: fields.read(
            "object_storage_user",
            given.object_storage_user,
            |name, at| optional(&name, at),
        )?,
    };
    fields.finish().map(|()| patch)
}

pub(crate) fn pool_patch(given: v1::Pool, mask: Mask) -> Result<PoolPatch, Error> {
    let fraction = |share: Option<f64>, at: &str| share.map(Fraction::try_from).transpose().at(at);
    let mut fields = Fields { resource: "pool", mask, known: Vec::new() };
    let patch = PoolPatch {
        description: fields
            .read("description", given.description, |text, at| free_text(text).at(at))?,
        clusters: fields.read("clusters", given.clusters, |names, at| cluster_names(&names, at))?,
        strategy: fields.read("strategy", given.strategy, |strategy, at| {
            Ok(variant::<v1::Strategy>(strategy, at)?.known().unwrap_or_default())
        })?,
        priority: fields.read("priority", given.priority, |priority, _| Ok(priority))?,
        is_default: fields.read("is_default", given.is_default, |flag, _| Ok(flag))?,
        disabled: fields.read("disabled", given.disabled, |flag, _| Ok(flag))?,
        admission_threshold: fields.read(
            "admission_threshold",
            given.admission_threshold,
            fraction,
        )?,
        min_ready_fraction: fields.read(
            "min_ready_fraction",
            given.min_ready_fraction,
            fraction,
        )?,
    };
    fields.finish().map(|()| patch)
}
