//! Requests into domain types. Every error names its field.

mod capacity;
mod checks;
mod current;
mod demand;
mod machines;
mod placement;
mod settings;
mod workload;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use berth_model::allocation::{HoldTtl, RequestKey};
use berth_model::{
    AllocationId, AtField, ClusterName, DecisionId, Error, OperationId, Reason, Timestamp,
    check_count, quote,
};
use berth_proto::internal;
use berth_store::{Claim, Filter};
use prost::Message;
use sha2::{Digest, Sha256};

pub(crate) use self::capacity::{estimated, scenario, usage_query};
pub(crate) use self::demand::{demand, overhead, read_manifests};
pub(crate) use self::machines::{node_group, patch};
pub(crate) use self::placement::{apply_placement, move_placement, owner, placement_key};
pub(crate) use self::settings::{Mask, cluster_patch, pool_patch, tenant_patch};
pub(crate) use self::workload::{adopt, allocate};

const MAX_CLUSTER_NAMES: usize = 5000;

/// Empty text is `None`.
pub(crate) fn optional<T: FromStr<Err: Display>>(
    text: &str,
    field: &str,
) -> Result<Option<T>, Error> {
    (!text.is_empty()).then(|| text.parse().at(field)).transpose()
}

pub(crate) fn time(
    time: Option<prost_types::Timestamp>,
    field: &str,
) -> Result<Option<Timestamp>, Error> {
    Ok(time.map(SystemTime::try_from).transpose().at(field)?.map(Timestamp::from))
}

/// For an error in a field of `parent`.
fn within(parent: &str, error: Error) -> Error {
    match &error.field {
        Some(field) => Error {
            field: Some(format!("{parent}.{field}")),
            message: format!("{parent}.{error}"),
            ..error
        },
        None => error,
    }
}

/// prost keeps an enum as a number, which may be one that the API does not have.
pub(crate) fn variant<E: TryFrom<i32>>(number: i32, field: impl Display) -> Result<E, Error> {
    E::try_from(number)
        .map_err(|_| Error::invalid(field, format_args!("{number} is not a known value")))
}

/// Ids are opaque to callers, so text that cannot be one is simply not found.
fn id<T: FromStr>(text: &str, kind: &str, missing: Reason) -> Result<T, Error> {
    if text.is_empty() {
        return Err(Error::invalid("id", "is required"));
    }
    text.parse().map_err(|_| Error::new(missing, format!("there is no {kind} {}", quote(text))))
}

pub(crate) fn allocation_id(text: &str) -> Result<AllocationId, Error> {
    id(text, "allocation", Reason::AllocationNotFound)
}

pub(crate) fn operation_id(text: &str) -> Result<OperationId, Error> {
    id(text, "operation", Reason::OperationNotFound)
}

pub(crate) fn decision_id(text: &str) -> Result<DecisionId, Error> {
    id(text, "decision", Reason::DecisionNotFound)
}

pub(crate) fn claim(claim: Option<internal::Claim>) -> Result<Claim, Error> {
    let internal::Claim { operation_id: id, number } = claim.unwrap_or_default();
    Ok(Claim { operation: operation_id(&id)?, number })
}

/// The distinct states that a list is to show. UNSPECIFIED is passed over.
pub(crate) fn states<E: TryFrom<i32>, T>(
    numbers: &[i32],
    known: fn(E) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let mut seen = BTreeSet::new();
    let distinct = numbers.iter().filter(|number| seen.insert(**number));
    distinct.filter_map(|number| variant(*number, "states").map(known).transpose()).collect()
}

pub(crate) fn duration(
    given: Option<prost_types::Duration>,
    field: &str,
    allowed: RangeInclusive<Duration>,
) -> Result<Option<Duration>, Error> {
    let check = |given| {
        Duration::try_from(given).ok().filter(|length| allowed.contains(length)).ok_or_else(|| {
            let [least, most] =
                [allowed.start(), allowed.end()].map(|end| match end.as_secs() / (24 * 3600) {
                    // It would give the year as 11 months and some hours.
                    days @ 31.. => format!("{days} days"),
                    _ => humantime::format_duration(*end).to_string(),
                });
            Error::invalid(field, format_args!("must be from {least} to {most}"))
        })
    };
    given.map(check).transpose()
}

pub(crate) fn hold_ttl(ttl: Option<prost_types::Duration>) -> Result<Option<HoldTtl>, Error> {
    let parse =
        |ttl| HoldTtl::try_from(Duration::try_from(ttl).unwrap_or(Duration::ZERO)).at("hold_ttl");
    ttl.map(parse).transpose()
}

pub(crate) fn filter(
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
pub(crate) fn digest(message: &impl Message) -> u64 {
    let hash = Sha256::digest(message.encode_to_vec());
    hash.first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

pub(crate) fn request_key(
    request_id: &str,
    request: &impl Message,
) -> Result<Option<RequestKey>, Error> {
    Ok(optional(request_id, "request_id")?.map(|id| RequestKey { id, digest: digest(request) }))
}
