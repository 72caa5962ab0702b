//! When a failover may start: the brake for a fault of Berth's own, and the limit on the rate.

use std::collections::VecDeque;
use std::fmt;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use berth_model::health::HealthStatus;
use berth_model::placement::{Departure, Part, Placement};
use berth_model::{ClusterName, Timestamp};

use crate::cluster_entry::{ClusterEntry, LastReport};
use crate::ledger::Ledger;

/// The clusters of a fleet that was cut off come back one by one, within two probes of a minute each.
const SETTLING: Duration = Duration::from_mins(2);
/// In a smaller fleet, one cluster is half.
const SMALLEST_BRAKED_FLEET: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct MoveLimits {
    /// How many failovers may start in any second.
    pub failover_rate: NonZeroU16,
    /// How long the new pods of a move have to become Ready.
    pub timeout: Duration,
}

impl Default for MoveLimits {
    fn default() -> Self {
        Self { failover_rate: NonZeroU16::MIN.saturating_add(4), timeout: Duration::from_hours(1) }
    }
}

/// Why the fault is more likely Berth's own network than the clusters'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    NoReports,
    MostAreDown { down: usize, fleet: usize },
}

impl fmt::Display for Brake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReports => f.write_str("no prober reports"),
            Self::MostAreDown { down, fleet } => {
                write!(f, "{down} of {fleet} clusters are unhealthy or unheard of")
            }
        }
    }
}

/// Why a failover that is due does not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    Brake(Brake),
    Settling,
    InDoubt(ClusterName),
    Rate,
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Brake(brake) => {
                write!(
                    f,
                    "failover is paused, since {brake}: the fault may be in Berth's own network"
                )
            }
            Self::Settling => f.write_str("failover is paused while the fleet comes back"),
            Self::InDoubt(cluster) => {
                write!(f, "failover is paused until a probe shows that {cluster} is still down")
            }
            Self::Rate => {
                f.write_str("it waits its turn, since only so many failovers start in a second")
            }
        }
    }
}

/// A new leader starts without it, and is braked until it has heard from the fleet.
#[derive(Clone, Debug, Default)]
pub(in crate::ledger) struct FailoverState {
    /// As of the last tick.
    brake: Option<Brake>,
    /// When the brake was last on.
    brake_time: Option<Timestamp>,
    /// The latest, as many as the rate.
    starts: Arc<VecDeque<Timestamp>>,
}

/// Whether its latest probe, which was made after `since`, found it down.
fn is_seen_down(entry: &ClusterEntry, since: Option<Timestamp>, now: Timestamp) -> bool {
    entry.timely_report(now).is_some_and(|last| {
        last.health.status == HealthStatus::Unhealthy
            && (last.failure.is_some() || last.health.nodes.ready == 0)
            && Some(last.time) > since
    })
}

impl Ledger {
    pub fn brake(&self, now: Timestamp) -> Option<Brake> {
        let (mut fleet, mut unheard, mut down) = (0, 0, 0);
        for entry in self.clusters.iter().filter(|it| it.cluster.is_probed()) {
            let last = entry.timely_report(now);
            fleet += 1;
            unheard += usize::from(last.is_none());
            down += usize::from(last.is_none_or(LastReport::is_bad));
        }
        if fleet > 0 && unheard == fleet {
            return Some(Brake::NoReports);
        }
        (fleet >= SMALLEST_BRAKED_FLEET && 2 * down > fleet)
            .then_some(Brake::MostAreDown { down, fleet })
    }

    pub(in crate::ledger) fn watch_brake(&mut self, now: Timestamp) {
        self.failover.brake = self.brake(now);
        if self.failover.brake.is_some() {
            self.failover.brake_time = Some(now);
        }
    }

    /// `None` also for a part that leaves for another reason.
    pub(super) fn pause_of(
        &self,
        placement: &Placement,
        part: &Part,
        now: Timestamp,
    ) -> Option<Pause> {
        let after = placement
            .spec
            .terms()
            .failover_after
            .filter(|_| part.departure == Some(Departure::Failover))?;
        let (FailoverState { brake, brake_time, starts }, entry) =
            (&self.failover, self.clusters.get(&part.cluster)?);
        let is_at_rate = starts.len() >= self.config.moves.failover_rate.get().into()
            && starts.front().is_some_and(|first| now < *first + Duration::from_secs(1));
        if let Some(brake) = brake {
            Some(Pause::Brake(*brake))
        } else if brake_time.is_some_and(|time| now < time + after.min(SETTLING)) {
            Some(Pause::Settling)
        } else if entry.cluster.is_probed() && !is_seen_down(entry, *brake_time, now) {
            Some(Pause::InDoubt(part.cluster.clone()))
        } else if is_at_rate {
            Some(Pause::Rate)
        } else {
            self.brake(now).map(Pause::Brake)
        }
    }

    /// Whether a failover of its may start later with no change in the fleet.
    pub(super) fn has_paused_failover(&self, placement: &Placement, now: Timestamp) -> bool {
        placement.departing().any(|it| self.pause_of(placement, it, now).is_some())
    }

    pub(super) fn count_failover(&mut self, now: Timestamp) {
        let old = Arc::clone(&self.failover.starts);
        let starts = Arc::make_mut(&mut self.failover.starts);
        starts.push_back(now);
        if starts.len() > self.config.moves.failover_rate.get().into() {
            starts.pop_front();
        }
        self.undo.record(move |ledger| ledger.failover.starts = old);
    }
}
