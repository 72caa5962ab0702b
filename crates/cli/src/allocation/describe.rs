//! One allocation, in words.

use anyhow::Result;
use berth_proto::v1;

use super::{Purpose, Target, naming, pods};
use crate::exit::Exit;
use crate::output::{ApiEnum, Details, Output, pairs, sentence, time};
use crate::session::{Session, rpc};
use crate::{decision, demand};

impl Target {
    pub(super) async fn describe(self, berth: &Session, out: Output) -> Result<Exit> {
        let live = naming::live(berth, &self.allocation, &self.tenant.unwrap_or_default()).await?;
        // A person can be shown both ends of a move. A script expects one.
        if let Some(both) = naming::as_move(&live).filter(|_| out.is_for_people()) {
            let text = || both.into_iter().flat_map(|it| described(it, out)).collect();
            return out.show(both[1], [&both[1].id], text);
        }
        let id = naming::choose(&self.allocation, &live, Purpose::Other)?;
        let reply =
            berth.call(v1::GetAllocationRequest { id }, rpc!(allocator.get_allocation)).await?;
        let allocation = reply.allocation.clone().unwrap_or_default();
        let name = if out == Output::Cluster { &allocation.cluster } else { &allocation.id };
        out.show(&reply, [name], || described(&allocation, out))
    }
}

fn described(allocation: &v1::Allocation, out: Output) -> Vec<String> {
    let observed = allocation.observed.clone().unwrap_or_default();
    let facts = Details::default()
        .with("Allocation", &allocation.id)
        .with("Tenant", &allocation.tenant)
        .with("Application", &allocation.application)
        .with("State", allocation.state().text())
        .with("Message", &allocation.message)
        .with("Cluster", &allocation.cluster)
        .with("Managed by", if allocation.of_placement { "the placement of its name" } else { "" })
        .with_each("Priority", Some(allocation.priority).filter(|it| *it != 0))
        .with("Pool", &allocation.pool)
        .with("Namespace", &allocation.namespace)
        .with("Pod selector", &allocation.pod_selector)
        .with("Pod label", pod_label(allocation))
        .with("Pods ready", pods::in_full(allocation))
        .with("Pods request", pairs(&observed.requests))
        .with("Finished Jobs", observed.finished_components.join(", "))
        .with("When finished", if allocation.release_when_finished { "release" } else { "" })
        .with_each("Not checked", &observed.not_checked)
        .with("Pod overhead", pairs(&allocation.pod_overhead))
        .with("Spread group", &allocation.spread_group)
        .with("Replaces", &allocation.replaces)
        .with("Replaced by", &allocation.replaced_by)
        .with("Decision", &allocation.decision_id)
        .with("Created", time(allocation.create_time))
        .with("Held until", time(allocation.hold_expire_time))
        .with("Ended", time(allocation.end_time));
    vec![facts.render(), demand::table(&allocation.components, out)]
}

/// Empty where its pods are known by their namespace instead.
pub(crate) fn pod_label(allocation: &v1::Allocation) -> String {
    if allocation.namespace.is_empty() { pairs(&allocation.pod_labels) } else { String::new() }
}

/// What a deploy tool needs to know about a new hold.
pub(crate) fn held(verb: &str, allocation: &v1::Allocation, decision: &v1::Decision) -> String {
    let subject = decision::subject(&allocation.application);
    Details::default()
        .with("allocation", &allocation.id)
        .with("replaces", &allocation.replaces)
        .with("held until", time(allocation.hold_expire_time))
        .with("pod label", pod_label(allocation))
        .with("scale-up", decision::scale_up(decision))
        .under(sentence(format!("{verb} {subject} on {}.", allocation.cluster)))
}
