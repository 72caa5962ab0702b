//! Numbers the changes that watchers of the clusters are told of.

use std::collections::BTreeMap;

use berth_proto::v1::{Cluster, ClusterEvent, HealthStatus};

const MAX_DELETIONS: usize = 1024;

/// A place in one term's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) epoch: i64,
    pub(crate) serial: i64,
}

/// A message for a watcher, and the place after it.
pub(crate) type Event = (ClusterEvent, Option<Cluster>, Cursor);

#[derive(Default)]
pub(super) struct ClusterEvents {
    latest: Cursor,
    /// Deletions up to this one have been forgotten.
    forgotten: i64,
    /// Each cluster as it last was, and the number of its last change.
    clusters: BTreeMap<String, (i64, Cluster)>,
    deletions: BTreeMap<i64, String>,
}

/// Without what changes at every probe or placement.
fn watched_part(cluster: &Cluster) -> Cluster {
    let mut watched_part =
        Cluster { applications: 0, utilisation: None, gpus: None, ..cluster.clone() };
    if let Some(health) = &mut watched_part.health {
        (health.probe_time, health.latency) = (None, None);
        // It counts the seconds of silence.
        if health.status() == HealthStatus::Unknown {
            health.message.clear();
        }
    }
    watched_part
}

impl ClusterEvents {
    /// What a watcher that is at `cursor` lacks, and the place after it all.
    pub(super) fn since(&self, cursor: Option<Cursor>) -> (Vec<Event>, Cursor) {
        let Cursor { epoch, serial: latest } = self.latest;
        let known =
            cursor.filter(|it| it.epoch == epoch && (self.forgotten..=latest).contains(&it.serial));

        let at = |serial| Cursor { epoch, serial };
        let after = known.map_or(0, |cursor| cursor.serial);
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
        events.sort_by_key(|(.., cursor)| cursor.serial);
        (events, self.latest)
    }

    /// Numbers what has changed since the last call. A new term starts from nothing.
    pub(super) fn compare(&mut self, epoch: i64, fleet: impl Iterator<Item = Cluster>) {
        if epoch != self.latest.epoch {
            *self = Self { latest: Cursor { epoch, serial: 0 }, ..Self::default() };
        }
        let mut before = std::mem::take(&mut self.clusters);
        for cluster in fleet {
            let same = before
                .remove(&cluster.name)
                .filter(|(_, old)| watched_part(old) == watched_part(&cluster));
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

    fn poll(
        log: &mut ClusterEvents,
        cursor: Option<Cursor>,
        fleet: impl Iterator<Item = Cluster>,
    ) -> (Vec<Event>, Cursor) {
        log.compare(1, fleet);
        log.since(cursor)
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
        let mut log = ClusterEvents::default();
        let (_, cursor) = poll(&mut log, None, fleet(121));
        assert_eq!(poll(&mut log, Some(cursor), fleet(122)), (Vec::new(), cursor));
    }

    #[test]
    fn a_watcher_that_missed_forgotten_deletions_starts_afresh() {
        let mut log = ClusterEvents::default();
        let (_, cursor) = poll(&mut log, None, (0..MAX_DELETIONS + 2).map(named));
        let (events, _) = poll(&mut log, Some(cursor), (0..2).map(named));
        assert_eq!(kinds(&events), [ClusterEvent::Deleted; MAX_DELETIONS]);
        poll(&mut log, None, (0..1).map(named));
        let (events, _) = poll(&mut log, Some(cursor), (0..1).map(named));
        assert_eq!(kinds(&events), [ClusterEvent::Reset, ClusterEvent::Changed]);
    }
}
