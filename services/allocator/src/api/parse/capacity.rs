//! The requests of `CapacityService`.

use berth_control::allocate::Allocate;
use berth_control::usage::UsageQuery;
use berth_manifest::Kinds;
use berth_model::metering::Grouping;
use berth_model::{AtField, Error, check_count};
use berth_proto::v1;
use berth_scheduler::{NodeAddition, NodeKind, Scenario};

use super::settings::node_template;
use super::{allocate, filter, time, variant, within};

const MAX_ADDITIONS: usize = 32;
/// As many as Kubernetes supports in a cluster.
const MAX_NODES: u32 = 5000;

pub(crate) async fn estimated(
    v1::EstimateCapacityRequest { application, namespace_each }: v1::EstimateCapacityRequest,
    kinds: &Kinds,
    is_a_tenants: bool,
) -> Result<Box<Allocate>, Error> {
    let request = application.ok_or_else(|| Error::invalid("application", "is required"))?;
    if !request.replaces.is_empty() {
        return Err(Error::invalid("application.replaces", "has no meaning for many copies"));
    }
    if namespace_each && !request.namespace.is_empty() {
        return Err(Error::invalid("namespace_each", "leaves no use for a namespace"));
    }
    if request.verify {
        let problem = "is not done for an estimate: verify one copy in a dry run of Allocate";
        return Err(Error::invalid("application.verify", problem));
    }
    let parsed = allocate(request, kinds, is_a_tenants).await;
    Ok(parsed.map_err(|error| within("application", error))?.0)
}

fn addition(given: v1::NodeAddition) -> Result<NodeAddition, Error> {
    if !(1..=MAX_NODES).contains(&given.count) {
        return Err(Error::invalid("count", format_args!("must be from 1 to {MAX_NODES}")));
    }
    let kind = given.kind.ok_or_else(|| Error::invalid("kind", "is required"))?;
    let v1::NodeTemplate { name, allocatable, labels, taints, selector, .. } = &kind;
    let has_only_a_name =
        allocatable.is_empty() && labels.is_empty() && taints.is_empty() && selector.is_empty();
    let kind = match has_only_a_name {
        true => NodeKind::Declared(name.parse().at("kind.name")?),
        false => {
            let name = if name.is_empty() { "new".into() } else { name.clone() };
            NodeKind::Given(node_template(v1::NodeTemplate { name, ..kind }, "kind")?)
        }
    };
    let clusters = given.cluster_selector.parse().at("cluster_selector")?;
    Ok(NodeAddition { clusters, kind, count: given.count })
}

pub(crate) fn scenario(request: v1::SimulateFleetRequest) -> Result<Scenario, Error> {
    check_count(request.add_nodes.len(), MAX_ADDITIONS).at("add_nodes")?;
    let read = |(index, given)| {
        addition(given).map_err(|error| within(&format!("add_nodes[{index}]"), error))
    };
    let additions =
        request.add_nodes.into_iter().enumerate().map(read).collect::<Result<_, _>>()?;
    Ok(Scenario { lose: request.lose.parse().at("lose")?, additions })
}

pub(crate) fn usage_query(request: &v1::GetUsageRequest) -> Result<UsageQuery, Error> {
    let (start, end) =
        (time(request.start_time, "start_time")?, time(request.end_time, "end_time")?);
    if start.zip(end).is_some_and(|(start, end)| end < start) {
        return Err(Error::invalid("end_time", "is before start_time"));
    }
    let mut grouping = Grouping { by_tenant: request.group_by.is_empty(), ..Grouping::default() };
    for (index, number) in request.group_by.iter().enumerate() {
        let field = || format!("group_by[{index}]");
        match variant(*number, field())? {
            v1::UsageGrouping::Unspecified => return Err(Error::invalid(field(), "is required")),
            v1::UsageGrouping::Tenant => grouping.by_tenant = true,
            v1::UsageGrouping::Application => grouping.by_application = true,
            v1::UsageGrouping::Cluster => grouping.by_cluster = true,
        }
    }
    let filter = filter(&request.cluster, "", &request.tenant, &request.application)?;
    Ok(UsageQuery { filter, start, end, grouping })
}
