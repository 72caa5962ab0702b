//! What the leader has been told of each cluster, and what follows from that for the brake.

use std::time::Duration;

use berth_model::Timestamp;
use berth_model::health::HealthStatus;
use berth_model::observation::{Report, ReportBody};

use super::Oracle;
use crate::tests::simulation::fleet::cluster::{PROBE_INTERVAL, Pod, Traits};
use crate::tests::simulation::leader::NOW;

const OVERDUE: Duration = PROBE_INTERVAL.saturating_add(Duration::from_secs(30));
const STALE: Duration = Duration::from_mins(2);

#[derive(derive_more::Debug)]
#[debug(
    "{cores} cores, {traits:?}, drained: {is_drained}, answers: {has_answered}, heard {:?} ago, \
     unhealthy for {:?}, pods of {:?}",
    self.silence(),
    unhealthy_since.map(|it| NOW.get().since(it)),
    Vec::from_iter(pods.iter().map(|it| (it.placement, it.is_ready)))
)]
pub struct Site {
    pub cores: usize,
    pub traits: Traits,
    pub is_drained: bool,
    /// As last reported.
    pub pods: Vec<Pod>,
    /// Without a break, whichever leader heard of it.
    pub unhealthy_since: Option<Timestamp>,
    pub last_unhealthy: Option<Timestamp>,
    /// Since when this leader has had only timely reports, all of them good or all UNHEALTHY.
    pub steady_since: Timestamp,
    pub has_answered: bool,
    heard: Timestamp,
    is_heard_in_term: bool,
}

impl Site {
    pub fn new(cores: usize, traits: Traits) -> Self {
        Self {
            cores,
            traits,
            is_drained: false,
            pods: Vec::new(),
            unhealthy_since: None,
            last_unhealthy: None,
            steady_since: NOW.get(),
            has_answered: false,
            heard: NOW.get(),
            is_heard_in_term: false,
        }
    }

    fn silence(&self) -> Duration {
        NOW.get().since(self.heard)
    }

    pub fn is_timely(&self) -> bool {
        self.is_heard_in_term && self.silence() < OVERDUE
    }

    pub fn is_well(&self) -> bool {
        self.is_timely() && self.has_answered && self.unhealthy_since.is_none()
    }

    pub fn may_be_seen(&self) -> bool {
        self.is_heard_in_term && self.has_answered && self.silence() <= STALE
    }

    pub fn is_down(&self) -> bool {
        self.is_heard_in_term && (!self.has_answered || self.unhealthy_since.is_some())
    }

    fn is_surely_lost(&self) -> bool {
        self.is_down() || self.silence() > OVERDUE
    }
}

impl Oracle {
    pub fn hear(&mut self, cluster: usize, report: &Report, pods: &[Pod]) {
        let (site, now) = (&mut self.sites[cluster], NOW.get());
        let has_answered = matches!(report.body, ReportBody::Observed(_));
        let is_unhealthy = report.health.status == HealthStatus::Unhealthy;
        let was = (site.has_answered, site.unhealthy_since.is_some());
        if !site.is_timely() || was != (has_answered, is_unhealthy) {
            site.steady_since = now;
        }
        if has_answered {
            site.pods = pods.to_vec();
        }
        site.unhealthy_since = is_unhealthy.then(|| site.unhealthy_since.unwrap_or(now));
        site.last_unhealthy = is_unhealthy.then_some(now).or(site.last_unhealthy);
        (site.has_answered, site.heard, site.is_heard_in_term) = (has_answered, now, true);
        self.note_possible_brake();
    }

    pub fn change_leader(&mut self) {
        for site in &mut self.sites {
            (site.heard, site.is_heard_in_term) = (NOW.get(), false);
        }
        (self.term_start, self.calm_since) = (NOW.get(), NOW.get());
        (self.braked, self.failover_starts) = (None, Vec::new());
    }

    fn is_most(&self, is_so: impl Fn(&Site) -> bool) -> bool {
        2 * self.sites.iter().filter(|it| is_so(it)).count() > self.sites.len()
    }

    pub fn note_possible_brake(&mut self) {
        if self.is_most(|it| !it.is_well()) {
            self.calm_since = NOW.get();
        }
    }

    /// For when the leader has had a tick in which to notice it.
    pub fn note_brake(&mut self) {
        if self.is_braked() {
            self.braked = Some(NOW.get());
        }
    }

    pub(super) fn is_braked(&self) -> bool {
        self.is_most(Site::is_surely_lost)
    }
}
