//! Requests into the core's types. Every error names its field.

mod demand;
mod settings;
mod workload;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use berth_model::allocation::{HoldTtl, RequestKey};
use berth_model::{AllocationId, AtField, ClusterName, Error, Reason, check_count, quote};
use berth_store::Filter;
use prost::Message;
use sha2::{Digest, Sha256};

pub(super) use self::demand::{demand, overhead, read_manifests};
pub(super) use self::settings::{Mask, cluster_patch, pool_patch, tenant_patch};
pub(super) use self::workload::{Draft, pod_scope};
use crate::leader::Ticket;

const MAX_CLUSTER_NAMES: usize = 5000;

/// Empty text is `None`.
pub(super) fn optional<T: FromStr<Err: Display>>(
    text: &str,
    field: &str,
) -> Result<Option<T>, Error> {
    (!text.is_empty()).then(|| text.parse().at(field)).transpose()
}

/// prost keeps an enum as a number, which may be one that the API does not have.
pub(super) fn variant<E: TryFrom<i32>>(number: i32, field: impl Display) -> Result<E, Error> {
    E::try_from(number)
        .map_err(|_| Error::invalid(field, format_args!("{number} is not a known value")))
}

/// Ids are opaque to callers, so text that cannot be one is simply not found.
pub(super) fn id<T: FromStr>(text: &str, kind: &str, missing: Reason) -> Result<T, Error> {
    if text.is_empty() {
        return Err(Error::invalid("id", "is required"));
    }
    text.parse().map_err(|_| Error::new(missing, format!("there is no {kind} {}", quote(text))))
}

pub(super) fn allocation_id(text: &str) -> Result<AllocationId, Error> {
    id(text, "allocation", Reason::AllocationNotFound)
}

pub(super) fn hold_ttl(ttl: Option<prost_types::Duration>) -> Result<Option<HoldTtl>, Error> {
    let parse =
        |ttl| HoldTtl::try_from(Duration::try_from(ttl).unwrap_or(Duration::ZERO)).at("hold_ttl");
    ttl.map(parse).transpose()
}

pub(super) fn filter(
    cluster: &str,
    pool: &str,
    tenant: &str,
    application: &str,
) -> Result<Filter, Error> {
    Ok(Filter {
        cluster: optional(cluster, "cluster")?,
        pool: optional(pool, "pool")?,
        tenant: optional(tenant, "tenant")?,
        application: optional(application, "application")?,
    })
}

fn cluster_names(names: &[String], field: &str) -> Result<BTreeSet<ClusterName>, Error> {
    check_count(names.len(), MAX_CLUSTER_NAMES).at(field)?;
    names
        .iter()
        .enumerate()
        .map(|(index, name)| name.parse().at(format_args!("{field}[{index}]")))
        .collect()
}

/// Equal for equal messages, in this release and in later ones.
pub(super) fn digest(message: &impl Message) -> u64 {
    let hash = Sha256::digest(message.encode_to_vec());
    hash.first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

pub(super) fn request_key(
    request_id: &str,
    request: &impl Message,
) -> Result<Option<RequestKey>, Error> {
    Ok(optional(request_id, "request_id")?.map(|id| RequestKey { id, digest: digest(request) }))
}

pub(super) fn ticket(
    method: &'static str,
    request_id: &str,
    request: &impl Message,
) -> Result<Option<Ticket>, Error> {
    Ok(request_key(request_id, request)?.map(|key| Ticket { method, key }))
}
