//! One placement, in words.

use anyhow::Result;
use berth_model::allocation::ALLOCATION_LABEL;
use berth_proto::v1::{self, PlacementState};

use super::{Name, Target, names};
use crate::allocation::{pod_label, pods};
use crate::demand;
use crate::exit::Exit;
use crate::output::{ApiEnum, Details, Output, Table, aside, pairs, sentence, time};
use crate::session::{Session, rpc};

/// Of a nomination's nodes.
const SHOWN: usize = 5;

impl Target {
    pub(super) async fn describe(self, berth: &Session, out: Output) -> Result<Exit> {
        let reply = berth.call(self.name()?.request(), rpc!(placements.get_placement)).await?;
        let placement = reply.placement.clone().unwrap_or_default();
        if out == Output::Cluster && placement.clusters.is_empty() {
            aside(vec![sentence(standing(&placement, false))]);
            return Ok(Exit::NothingFits);
        }
        out.show(&reply, names(&placement, out), || described(&placement, out))
    }
}

/// Where it is, or why it is nowhere. With `is_supposed`, where it would be.
pub(super) fn standing(placement: &v1::Placement, is_supposed: bool) -> String {
    let (name, clusters, message) =
        (Name::of(placement), placement.clusters.join(", "), &placement.message);
    let is = if is_supposed { "would be" } else { "is" };
    match (placement.state(), placement.queue_position) {
        (PlacementState::Degraded, position @ 1..) => {
            format!("{name} {is} on {clusters}, and number {position} in the queue: {message}")
        }
        (_, position @ 1..) => format!("{name} {is} number {position} in the queue: {message}"),
        (PlacementState::Placed, _) if message.is_empty() => {
            format!("{name} {is} placed on {clusters}.")
        }
        (PlacementState::Placed, _) => format!("{name} {is} placed on {clusters}: {message}"),
        (PlacementState::Finished, _) => {
            format!("{name} has finished on {clusters}, and holds no room.")
        }
        (PlacementState::Deleted, _) => format!("{name} has been deleted."),
        (state, _) => format!("{name} {is} {}: {message}", state.text()),
    }
}

/// Whether its allocations need a table, since one line cannot say which is where.
fn has_several(placement: &v1::Placement) -> bool {
    placement.allocations.len() > 1
        || placement.spec.as_ref().is_some_and(|it| !it.divide.is_empty())
}

fn allocation_table(placement: &v1::Placement, out: Output) -> String {
    let divide = placement.spec.as_ref().map_or(&[][..], |it| &it.divide);
    let share = |it: &v1::Allocation| {
        let divided = it.components.iter().filter(|it| divide.contains(&it.name));
        Vec::from_iter(divided.map(|it| format!("{}={}", it.name, it.replicas()))).join(",")
    };
    let leaving = |it: &v1::Allocation| {
        let own = placement.moves.iter().find(|own| own.from_cluster == it.cluster);
        own.map(|it| it.reason().text()).unwrap_or_default()
    };
    let exists = |it: &&v1::Allocation| !it.id.is_empty();
    Table::of(&placement.allocations, out)
        .column("CLUSTER", |it| &it.cluster)
        .if_any("SHARE", share)
        .if_any("READY", |it| Some(it).filter(exists).map(pods::in_short).unwrap_or_default())
        .if_any("LEAVING", leaving)
        .if_any("ALLOCATION", |it| it.id.clone())
        .render()
}

/// What a deploy tool needs to know.
pub(super) fn in_short(
    placement: &v1::Placement,
    headline: Option<String>,
    is_supposed: bool,
    out: Output,
) -> String {
    let lines = headline.into_iter().chain([sentence(standing(placement, is_supposed))]);
    let lines = Vec::from_iter(lines).join("\n");
    let live = || placement.allocations.iter().filter(|it| it.end_time.is_none());
    if has_several(placement) && live().next().is_some() {
        let has_label = live().any(|it| !pod_label(it).is_empty());
        let label = has_label.then(|| {
            format!("\nOn each cluster, give the pods the label {ALLOCATION_LABEL}=ALLOCATION.")
        });
        return format!(
            "{lines}{}\n\n{}",
            label.unwrap_or_default(),
            allocation_table(placement, out)
        );
    }
    Details::default()
        .with_each("allocation", live().map(|it| &it.id))
        .with_each("pod label", live().map(pod_label))
        .under(lines)
}

pub(crate) fn saved_room(saved: &[v1::SavedRoom]) -> Vec<String> {
    let lines = |v1::SavedRoom { cluster, nodes, node_count }: &v1::SavedRoom| {
        let more = usize::try_from(*node_count).unwrap_or(0).saturating_sub(SHOWN);
        let shown = nodes
            .iter()
            .take(SHOWN)
            .map(|it| format!("{cluster}, {}: {}", it.name, pairs(&it.requests)));
        Vec::from_iter(shown.chain((more > 0).then(|| format!("and on {more} more"))))
    };
    saved.iter().flat_map(lines).collect()
}

/// A line for each.
pub(crate) fn chosen_clusters(decision: &v1::Decision) -> Vec<String> {
    let line = |v1::ChosenCluster { cluster, domain, replicas, .. }: &v1::ChosenCluster| {
        let domain = if domain.is_empty() { String::new() } else { format!(" in {domain}") };
        let share: String =
            replicas.iter().map(|(name, count)| format!(", {count} of {name}")).collect();
        format!("{cluster}{domain}{share}")
    };
    decision.clusters.iter().map(line).collect()
}

/// Empty if there are none.
pub(crate) fn victims(decision: &v1::Decision, out: Output) -> String {
    let name = |it: &v1::Victim| match it.name.is_empty() {
        true => "(another tenant's)".into(),
        false => Name { tenant: it.tenant.clone(), name: it.name.clone() }.to_string(),
    };
    Table::of(&decision.victims, out)
        .column("GIVES WAY", name)
        .column("PRIORITY", |it| it.priority)
        .spare("ALLOCATION", |it| &it.allocation_id)
        .render()
}

/// Empty for a placement on any one cluster.
fn spread(spec: &v1::PlacementSpec) -> String {
    let v1::PlacementSpec { min_clusters: min, max_clusters: max, spread_by, divide, .. } = spec;
    let parts = [
        (max > min && !divide.is_empty()).then(|| format!("{min} to {max} clusters")),
        (*min > 1 && (max == min || divide.is_empty())).then(|| format!("{min} clusters")),
        (!spread_by.is_empty()).then(|| format!("by {spread_by}")),
        (!divide.is_empty()).then(|| format!("dividing {}", divide.join(", "))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn deadline(own: &v1::Move) -> Option<String> {
    own.give_up_time.map(|it| format!("{}, to {}", time(Some(it)), own.to_clusters.join(", ")))
}

fn described(placement: &v1::Placement, out: Output) -> Vec<String> {
    let spec = placement.spec.clone().unwrap_or_default();
    let allocations = if has_several(placement) { &[][..] } else { &placement.allocations };
    let preemptible = if spec.preemptible { ", preemptible" } else { "" };
    let facts = Details::default()
        .with("Placement", Name::of(placement))
        .with("State", placement.state().text())
        .with("Clusters", placement.clusters.join(", "))
        .with_each("Position", Some(placement.queue_position).filter(|it| *it > 0))
        .with("Message", &placement.message)
        .with_each("Saved room", saved_room(&placement.saved_room))
        .with("Queued", time(placement.queue_time))
        .with("Gives up", time(placement.give_up_time))
        .with_each("Move deadline", placement.moves.iter().filter_map(deadline))
        .with("Spread", spread(&spec))
        .with_each(
            "Failover after",
            spec.failover_after.and_then(|it| it.try_into().ok()).map(humantime::format_duration),
        )
        .with("Priority", format!("{}{preemptible}", spec.priority))
        .with("Owner", &placement.owner)
        .with("Pool", &spec.pool)
        .with("Selector", &spec.cluster_selector)
        .with("Namespace", &spec.namespace)
        .with("Pod selector", &spec.pod_selector)
        .with_each("Allocation", allocations.iter().map(|it| &it.id))
        .with_each("Pod label", allocations.iter().map(pod_label))
        .with_each("Pods ready", allocations.iter().map(pods::in_full))
        .with("Decision", &placement.decision_id)
        .with("Created", time(placement.create_time));
    let several =
        if has_several(placement) { allocation_table(placement, out) } else { String::new() };
    vec![facts.render(), several, demand::table(&spec.components, out)]
}
