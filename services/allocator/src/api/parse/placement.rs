//! The requests of `PlacementService` into their commands.

use std::sync::Arc;
use std::time::Duration;

use berth_control::Audience;
use berth_control::placements::ApplyPlacement;
use berth_manifest::Kinds;
use berth_model::allocation::Workload;
use berth_model::decision::Warning;
use berth_model::demand::MAX_COMPONENTS;
use berth_model::placement::{PlacementKey, PlacementSpec, Terms};
use berth_model::{AtField, Error, check_count, label_key};
use berth_proto::v1;
use berth_scheduler::{MoveAction, MoveRequest, PlacementRequest};

use super::current::current;
use super::{allocate, duration, optional, within};

const MAX_OWNER_BYTES: usize = 512;
const LONGEST_WAIT: Duration = Duration::from_hours(365 * 24);

pub(crate) fn placement_key(tenant: &str, name: &str) -> Result<PlacementKey, Error> {
    Ok(PlacementKey { tenant: optional(tenant, "tenant")?, name: name.parse().at("name")? })
}

pub(crate) fn owner(text: String) -> Result<String, Error> {
    if text.len() > MAX_OWNER_BYTES || text.contains(char::is_control) {
        return Err(Error::invalid(
            "owner",
            format_args!("must be one line of at most {MAX_OWNER_BYTES} bytes"),
        ));
    }
    Ok(text)
}

pub(crate) fn move_placement(request: &v1::MovePlacementRequest) -> Result<MoveRequest, Error> {
    let action = match (request.cancel, optional(&request.to_cluster, "to_cluster")?) {
        (false, to) => MoveAction::Start { to },
        (true, None) => MoveAction::Cancel,
        (true, Some(_)) => return Err(Error::invalid("to_cluster", "does not go with cancel")),
    };
    let key = placement_key(&request.tenant, &request.name)?;
    Ok(MoveRequest { key, from: optional(&request.from_cluster, "from_cluster")?, action })
}

fn terms(spec: &v1::PlacementSpec) -> Result<Terms, Error> {
    // A negative number comes out as zero, which the spec then refuses.
    let count = |given: i32, unset| if given == 0 { unset } else { given.try_into().unwrap_or(0) };
    let min_clusters = count(spec.min_clusters, 1);
    let spread_by = Some(spec.spread_by.clone()).filter(|it| !it.is_empty());
    spread_by.iter().try_for_each(|it| label_key(it)).at("spec.spread_by")?;
    check_count(spec.divide.len(), MAX_COMPONENTS).at("spec.divide")?;
    let wait = Duration::from_secs(1)..=LONGEST_WAIT;
    Ok(Terms {
        abandons_volumes: spec.abandon_volumes,
        wait_timeout: duration(spec.wait_timeout, "spec.wait_timeout", wait)?,
        min_clusters,
        max_clusters: count(spec.max_clusters, min_clusters),
        spread_by,
        divide: spec
            .divide
            .iter()
            .map(|it| it.parse().at("spec.divide"))
            .collect::<Result<_, _>>()?,
        failover_after: duration(
            spec.failover_after,
            "spec.failover_after",
            Duration::ZERO..=LONGEST_WAIT,
        )?,
    })
}

/// With what was corrected in the request.
pub(crate) async fn apply_placement(
    request: v1::ApplyPlacementRequest,
    kinds: &Kinds,
    audience: Audience,
) -> Result<(ApplyPlacement, Vec<Warning>), Error> {
    let expected = request.expected_revision.as_ref().map(|it| optional(it, "expected_revision"));
    let (expected, current) = (expected.transpose()?, current(&request)?);
    let (key, owner) = (placement_key(&request.tenant, &request.name)?, owner(request.owner)?);
    let spec = request.spec.ok_or_else(|| Error::invalid("spec", "is required"))?;
    let terms = terms(&spec)?;
    let alike = v1::AllocateRequest {
        components: spec.components,
        manifests: spec.manifests,
        pool: spec.pool,
        cluster_selector: spec.cluster_selector,
        namespace: spec.namespace,
        pod_selector: spec.pod_selector,
        priority: spec.priority,
        preferred_region: spec.preferred_region,
        exclude_clusters: spec.exclude_clusters,
        spread_group: spec.spread_group,
        strategy: spec.strategy,
        pod_overhead: spec.pod_overhead,
        strict: spec.strict,
        count_max_replicas: spec.count_max_replicas,
        ..v1::AllocateRequest::default()
    };
    let (alike, _) = allocate(alike, kinds, matches!(audience, Audience::Tenants(_)))
        .await
        .map_err(|it| within("spec", it))?;
    let workload =
        Workload { is_preemptible: spec.preemptible, ..Arc::unwrap_or_clone(alike.workload) };
    let spec = PlacementSpec::new(&key, workload, terms, &alike.warnings)?.into();
    let request =
        PlacementRequest { key, spec, owner, is_forced: request.force, expected, current }.into();
    let lacks_workload = alike.warnings.contains(&Warning::NoWorkload);
    Ok((ApplyPlacement { request, audience, lacks_workload }, alike.warnings))
}
