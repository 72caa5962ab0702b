//! Finds what would rule a cluster out even if it were empty.

use berth_model::demand::Component;

use super::admission::{Change, Share};
use super::{Claims, FilterFailure, Layout, Neighbours, Remarks, Surroundings, Topology, Trial};
use crate::capacity::Placeholders;

impl Trial<'_> {
    /// `None` if there is no such cause, or `failure` gives it already.
    pub(super) fn lasting_cause(
        &self,
        failure: &FilterFailure<'_>,
    ) -> Option<FilterFailure<'static>> {
        let is_over_quota = matches!(failure, FilterFailure::NamespaceQuota(_));
        self.empty_nodes(failure)
            .or_else(|| if is_over_quota { None } else { self.empty_namespace() })
    }

    fn empty_nodes(&self, failure: &FilterFailure<'_>) -> Option<FilterFailure<'static>> {
        let (node_set, components) = (&*self.capacity.node_set, self.demand.components());
        if !self.work.spend(node_set.len()) {
            return None;
        }
        let claims = match self.needs(|| Claims::unused(node_set), &mut Remarks::default()) {
            Ok(claims) => claims,
            Err(failure) => return Some(failure),
        };
        let free: Vec<_> = node_set.iter().map(|node| node.allocatable.clone()).collect();
        let (neighbours, placeholders) =
            (&Neighbours::none(node_set, self.work), &Placeholders::new());
        let around =
            Surroundings { free: &free, placeholders, neighbours, applicant: self.applicant() };
        let empty = || Layout::new(around, components).with_claims(claims.clone());
        let said = |index| match failure {
            FilterFailure::Misfit(other, sentence) if *other == index => Some(sentence),
            _ => None,
        };

        let (layout, any) = (empty(), Topology::default());
        let fits = |index| (0..free.len()).any(|node| layout.admits(index, &any, node));
        let mut all = components.iter().enumerate();
        if let Some((index, component)) = all.find(|(at, it)| it.replicas > 0 && !fits(*at)) {
            // A passing lack of room hides a node's lack of volumes or devices, but not of size.
            let hidden = layout.causes(index, &any, "in all");
            let is_hidden = |said: &String| {
                let mut violations =
                    (0..free.len()).filter_map(|it| layout.violation(index, &any, it));
                violations
                    .any(|it| hidden.contains(&it.to_string()) && !said.contains(&it.to_string()))
            };
            let sentence = format!("no node fits {}, even an empty one: {hidden}", component.name);
            return said(index)
                .is_none_or(is_hidden)
                .then_some(FilterFailure::Misfit(index, sentence));
        }

        let keeps_apart = |(index, it): &(usize, &Component)| {
            it.pod_rules().affinity.is_empty()
                && it.peers.spread.is_empty()
                && it.peers.avoid.iter().any(|rule| rule.components.contains(index))
        };
        let apart = components.iter().enumerate().filter(keeps_apart);
        let misfit = { apart }.find_map(|(at, it)| empty().assign_up_to(at, it.replicas).err())?;
        (said(misfit.component) != Some(&misfit.sentence)).then(|| {
            FilterFailure::Misfit(
                misfit.component,
                format!("even if it were empty, {}", misfit.sentence),
            )
        })
    }

    fn empty_namespace(&self) -> Option<FilterFailure<'static>> {
        let added = || {
            let all = self.workload.demand.components().iter().zip(self.demand.components());
            let share = |(component, laid): (_, &Component)| Share {
                component,
                pods: laid.replicas.into(),
                requests: laid.requests.times(laid.replicas),
            };
            all.map(share).collect()
        };
        let change = Change { workload: self.workload, added: &added, before: None };
        change.check_alone(self.applicant()).err().map(FilterFailure::NamespaceQuota)
    }
}
