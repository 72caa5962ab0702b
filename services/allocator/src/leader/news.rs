//! Numbers the changes that watchers of the clusters are told of.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::Timestamp;
use berth_proto::v1::{Cluster, ClusterEvent, HealthStatus};

/// Spares comparing the fleet again for each of many watchers.
const COMPARE_EVERY: Duration = Duration::from_millis(200);
const MAX_DELETIONS: usize = 1024;

/// A place in one term's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) epoch: i64,
    pub(crate) serial: i64,
}

/// A message for a watcher, and the place after it.
pub(crate) type Event = (ClusterEvent, Option<Cluster>, Mark);

pub(super) struct News {
    latest: Mark,
    /// Deletions up to this one have been forgotten.
    forgotten: i64,
    compared: Option<Timestamp>,
    /// Each cluster as it last was, and the number of its last change.
    clusters: BTreeMap<String, (i64, Cluster)>,
    deletions: BTreeMap<i64, String>,
}

/// Without what changes at every probe or placement.
fn gist(cluster: &Cluster) -> Cluster {
    let mut gist = Cluster { applications: 0, utilisation: None, ..cluster.clone() };
    if let Some(health) = &mut gist.health {
        (health.probe_time, health.latency) = (None, None);
        // It counts the seconds of silence.
        if health.status() == HealthStatus::Unknown {
            health.message.clear();
        }
    }
    gist
}

impl News {
    pub(super) fn new(epoch: i64) -> Self {
        Self {
            latest: Mark { epoch, serial: 0 },
            forgotten: 0,
            compared: None,
            clusters: BTreeMap::new(),
            deletions: BTreeMap::new(),
        }
    }

    /// What a watcher that is at `mark` lacks, and the place after it all.
    pub(super) fn since(
        &mut self,
        mark: Option<Mark>,
        fleet: impl Iterator<Item = Cluster>,
        now: Timestamp,
    ) -> (Vec<Event>, Mark) {
        let Mark { epoch, serial: latest } = self.latest;
        let known = mark.filter(|mark| mark.epoch == epoch && mark.serial <= latest);
        if known.is_none() || self.compared.is_none_or(|time| now.since(time) >= COMPARE_EVERY) {
            self.compare(fleet);
            self.compared = Some(now);
        }
        let known = known.filter(|mark| mark.serial >= self.forgotten);

        let at = |serial| Mark { epoch, serial };
        let after = known.map_or(0, |mark| mark.serial);
        let changed = self.clusters.values().filter(|(serial, _)| *serial > after);
        let changed =
            changed.map(|(serial, c)| (ClusterEvent::Changed, Some(c.clone()), at(*serial)));
        let deleted = self.deletions.range(after.saturating_add(1)..).filter(|_| known.is_some());
        let deleted = deleted.map(|(serial, name)| {
            let named = Cluster { name: name.clone(), ..Cluster::default() };
            (ClusterEvent::Deleted, Some(named), at(*serial))
        });
        let reset = known.is_none().then_some((ClusterEvent::Reset, None, at(0)));
        let mut events: Vec<_> = changed.chain(deleted).chain(reset).collect();
        events.sort_by_key(|(.., mark)| mark.serial);
        (events, self.latest)
    }

    fn compare(&mut self, fleet: impl Iterator<Item = Cluster>) {
        let mut before = std::mem::take(&mut self.clusters);
        for cluster in fleet {
            let same = before.remove(&cluster.name).filter(|(_, old)| gist(old) == gist(&cluster));
            let serial = same.map_or_else(|| self.next_serial(), |(serial, _)| serial);
            self.clusters.insert(cluster.name.clone(), (serial, cluster));
        }
        for name in before.into_keys() {
            let serial = self.next_serial();
            self.deletions.insert(serial, name);
        }
        while self.deletions.len() > MAX_DELETIONS {
            self.forgotten = self.deletions.pop_first().map_or(0, |(serial, _)| serial);
        }
    }

    fn next_serial(&mut self) -> i64 {
        self.latest.serial += 1;
        self.latest.serial
    }
}

#[cfg(test)]
mod tests {
    use berth_proto::v1::Health;

    use super::*;

    fn named(name: impl ToString) -> Cluster {
        Cluster { name: name.to_string(), ..Cluster::default() }
    }

    fn kinds(events: &[Event]) -> Vec<ClusterEvent> {
        events.iter().map(|(kind, ..)| *kind).collect()
    }

    #[test]
    fn a_placement_or_a_longer_silence_is_no_news() {
        let fleet = |number: u32| {
            let message = format!("no prober has reported for {number} s");
            let health =
                Health { status: HealthStatus::Unknown.into(), message, ..Health::default() };
            std::iter::once(Cluster { health: Some(health), applications: number, ..named("a") })
        };
        let mut news = News::new(1);
        let (_, mark) = news.since(None, fleet(121), Timestamp(0));
        assert_eq!(news.since(Some(mark), fleet(122), Timestamp(1000)), (Vec::new(), mark));
    }

    #[test]
    fn a_watcher_that_missed_forgotten_deletions_starts_afresh() {
        let mut news = News::new(1);
        let (_, mark) = news.since(None, (0..MAX_DELETIONS + 2).map(named), Timestamp(0));
        let (events, _) = news.since(Some(mark), (0..2).map(named), Timestamp(1000));
        assert_eq!(kinds(&events), [ClusterEvent::Deleted; MAX_DELETIONS]);
        news.since(None, (0..1).map(named), Timestamp(2000));
        let (events, _) = news.since(Some(mark), (0..1).map(named), Timestamp(3000));
        assert_eq!(kinds(&events), [ClusterEvent::Reset, ClusterEvent::Changed]);
    }
}
