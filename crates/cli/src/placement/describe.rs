//! One placement, in words.

use anyhow::Result;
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
        (_, position @ 1..) => format!("{name} {is} number {position} in the queue: {message}"),
        (PlacementState::Placed, _) => format!("{name} {is} placed on {clusters}."),
        (PlacementState::Finished, _) => {
            format!("{name} has finished on {clusters}, and holds no room.")
        }
        (PlacementState::Deleted, _) => format!("{name} has been deleted."),
        (state, _) => format!("{name} {is} {}: {message}", state.text()),
    }
}

/// What a deploy tool needs to know.
pub(super) fn in_short(
    placement: &v1::Placement,
    headline: Option<String>,
    is_supposed: bool,
) -> String {
    let lines = headline.into_iter().chain([sentence(standing(placement, is_supposed))]);
    let live = || placement.allocations.iter().filter(|it| it.end_time.is_none());
    Details::default()
        .with_each("allocation", live().map(|it| &it.id))
        .with_each("pod label", live().map(pod_label))
        .under(Vec::from_iter(lines).join("\n"))
}

pub(crate) fn saved_room(saved: Option<&v1::SavedRoom>) -> Vec<String> {
    let Some(v1::SavedRoom { cluster, nodes, node_count }) = saved else { return Vec::new() };
    let more = usize::try_from(*node_count).unwrap_or(0).saturating_sub(SHOWN);
    let shown = nodes
        .iter()
        .take(SHOWN)
        .map(|it| format!("{cluster}, {}: {}", it.name, pairs(&it.requests)));
    shown.chain((more > 0).then(|| format!("and on {more} more"))).collect()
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

fn described(placement: &v1::Placement, out: Output) -> Vec<String> {
    let (spec, allocations) = (placement.spec.clone().unwrap_or_default(), &placement.allocations);
    let preemptible = if spec.preemptible { ", preemptible" } else { "" };
    let facts = Details::default()
        .with("Placement", Name::of(placement))
        .with("State", placement.state().text())
        .with("Clusters", placement.clusters.join(", "))
        .with_each("Position", Some(placement.queue_position).filter(|it| *it > 0))
        .with("Message", &placement.message)
        .with_each("Saved room", saved_room(placement.saved_room.as_ref()))
        .with("Queued", time(placement.queue_time))
        .with("Gives up", time(placement.give_up_time))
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
    vec![facts.render(), demand::table(&spec.components, out)]
}
