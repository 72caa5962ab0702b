//! Tells which component a pod is a replica of, and how sure that is.

use std::cmp::Reverse;

use super::{Component, ComponentKind, Demand, Runs};
use crate::Resource;
use crate::allocation::COMPONENT_LABEL;
use crate::observation::PodGroup;

/// What speaks for a pod being a component's replica, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// It is another workload's: it lacks the template's labels, or has another kind of controller.
    #[default]
    Against,
    /// There is nothing to go by but its requests.
    Size,
    /// It has the labels of the component's pod template.
    Labels,
    /// Its controller, or its [`COMPONENT_LABEL`], has the component's name.
    Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Likeness {
    /// The likeliest components. There are none for a stranger.
    pub components: Vec<usize>,
    pub evidence: Evidence,
    /// How far the pod's size is from theirs.
    pub distance: u64,
    /// Whether it is recognisably their replica. If not, it may stand for no more than it takes.
    pub is_sure: bool,
}

impl Demand {
    /// `laid` is this demand with the overhead that is added to each pod.
    pub fn likeness(&self, laid: &Self, group: &PodGroup) -> Likeness {
        let hint = group.labels.get(COMPONENT_LABEL);
        let hinted = self.components.iter().position(|c| Some(c.name.as_str()) == hint);
        let (mut best, mut likeness) = (None, Likeness::default());
        for (index, (declared, laid)) in self.components.iter().zip(&laid.components).enumerate() {
            let evidence = match hinted {
                Some(hinted) if hinted == index => Evidence::Name,
                Some(_) => Evidence::Against,
                None => declared.evidence(group),
            };
            if evidence == Evidence::Against || (evidence == Evidence::Size && !laid.has_pods()) {
                continue;
            }
            let distance = laid.requests.distance(&group.requests);
            let is_sure = evidence == Evidence::Name
                || (evidence == Evidence::Labels && declared.is_bare_replica(group))
                || declared.is_size_of(group, laid);
            let is_namesake = declared.name.as_str() == &*group.controller;
            let rank = Some((evidence, is_namesake, laid.has_pods(), Reverse(distance), is_sure));
            if rank > best {
                (best, likeness) =
                    (rank, Likeness { components: vec![index], evidence, distance, is_sure });
            } else if rank == best {
                likeness.components.push(index);
            }
        }
        likeness
    }
}

impl Component {
    fn evidence(&self, group: &PodGroup) -> Evidence {
        let (name, controller) = (self.name.as_str(), &*group.controller);
        if !self.pod_labels.are_among(&group.labels) {
            return Evidence::Against;
        }
        match self.runs {
            // A chart's Jobs often have its Deployment's labels too.
            Some(Runs::Always) if group.is_job => Evidence::Against,
            Some(Runs::Once | Runs::OnSchedule) if !controller.is_empty() => {
                // A CronJob and `generateName` add to a Job's name, and a namesake to a component's.
                let stem = name.strip_suffix("-job").or(name.strip_suffix("-cronjob"));
                match controller
                    .strip_prefix(name)
                    .or(stem.and_then(|it| controller.strip_prefix(it)))
                {
                    Some(rest) if group.is_job && self.is_generated(rest) => Evidence::Name,
                    _ => Evidence::Against,
                }
            }
            _ if name == controller => Evidence::Name,
            _ if self.pod_labels.is_empty() => Evidence::Size,
            _ => Evidence::Labels,
        }
    }

    /// Whether Kubernetes may have added `suffix` to its Job's name: five digits and consonants
    /// for `generateName`, or a CronJob's time.
    fn is_generated(&self, suffix: &str) -> bool {
        let added = suffix.strip_prefix('-').unwrap_or(suffix);
        let is_random = added.len() == 5 && !added.contains(['a', 'e', 'i', 'o', 'u', '-']);
        let is_time = suffix.starts_with('-') && added.bytes().all(|byte| byte.is_ascii_digit());
        suffix.is_empty() || is_random || (is_time && self.runs == Some(Runs::OnSchedule))
    }

    /// Whether a Job's pod has its very size, and nothing marks it as a server.
    pub(crate) fn may_be_job(&self, laid: &Self, group: &PodGroup) -> bool {
        let is_no_larger =
            |(resource, _)| group.requests.get(resource) <= laid.requests.get(resource);
        self.kind == ComponentKind::App
            && !(self.has_volumes || self.is_daemon)
            && self.stated_requests().amounts().all(is_no_larger)
    }

    /// For a pod that has the template's labels. So do a chart's test pods, which request next to nothing.
    fn is_bare_replica(&self, group: &PodGroup) -> bool {
        group.controller.is_empty() && group.requests.times(10).covers(&self.stated_requests())
    }

    /// Whether the pod takes at least what was declared. A Job's must not take far more either, or
    /// a large Job would pass for a small one, and leave its room free on finishing.
    fn is_size_of(&self, group: &PodGroup, laid: &Self) -> bool {
        let (stated, size) = (self.stated_requests(), &group.requests);
        let is_covered = |resource| size.get(resource) >= self.requests.get(resource);
        let is_far_above = |(resource, _)| size.get(resource) / 2 > laid.requests.get(resource);
        size.covers(&stated)
            && (stated.amounts().next().is_some()
                || is_covered(Resource::Cpu)
                || is_covered(Resource::Memory))
            && !(group.is_job && stated.amounts().any(is_far_above))
    }
}
