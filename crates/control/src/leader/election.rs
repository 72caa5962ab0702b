//! Competes for the lease, keeps it, and starts over from the database whenever a term ends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_bus::{ProbeRequest, Stream};
use berth_scheduler::{Ledger, LedgerConfig};
use berth_store::{Incumbent, LEASE_DURATION, Lease, Store, StoreError};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::committer::Committer;
use super::decision_loop::DecisionLoop;
use super::lanes::Lanes;
use super::recent::{Progress, Recent};
use super::renewal::{Pulse, Renewal};
use super::{Leader, LeaderState, Leadership, Peer};
use crate::controllers::Driver;
use crate::{Control, Replica, Settings};

const TRY_EVERY: Duration = Duration::from_millis(100);
/// Calls beyond this many waiting are refused at once.
const QUEUE: usize = 4096;

/// A replica, with what outlasts its terms.
pub(crate) struct Candidate {
    replica: Replica,
    leadership: watch::Sender<Leadership>,
    lanes: Lanes,
    _stopped: DropGuard,
}

impl Candidate {
    pub(crate) fn new(replica: Replica) -> (Leader, Self) {
        let (sender, leadership) = watch::channel(Leadership::Vacant);
        let (is_ready, stopped) = (replica.is_ready.subscribe(), CancellationToken::new());
        let (store, lanes) = (replica.store.clone(), Lanes::default());
        let shutdown = replica.shutdown.clone();
        let candidate = Self {
            replica,
            leadership: sender,
            lanes: lanes.clone(),
            _stopped: stopped.clone().drop_guard(),
        };
        (Leader { leadership, is_ready, shutdown, stopped, store, lanes }, candidate)
    }

    /// At shutdown it answers the calls that it has taken, and hands the lease over.
    pub(crate) async fn run(mut self, control: Arc<Control>) -> Result<()> {
        let (shutdown, driver) = (self.replica.shutdown.clone(), Driver::new(control));
        while let Some((lease, lease_end)) = shutdown.run_until_cancelled(self.win()).await {
            self.replica.is_ready.send_replace(false);
            let ended = self.lead(lease, lease_end, &driver).await;
            self.replica.is_ready.send_replace(false);
            self.leadership.send_replace(Leadership::Vacant);
            let Err(error) = ended else { break };
            // Another try can mend a lost connection or lease, but not a bad record.
            if !error.downcast_ref().is_some_and(StoreError::is_outage) {
                return Err(error);
            }
            tracing::warn!(epoch = lease.epoch, "no longer leading: {error:#}");
            sleep(TRY_EVERY).await;
        }
        self.replica.is_ready.send_replace(false);
        Ok(self.replica.store.release_leases(&self.replica.holder).await?)
    }

    /// Returns the lease, and the earliest that it can run out.
    async fn win(&mut self) -> (Lease, Instant) {
        let mut last_said = String::new();
        loop {
            let (Replica { store, holder, .. }, asked_at) = (&self.replica, Instant::now());
            // Looking first keeps a standby from locking the row that every commit needs.
            let found = store.incumbent().await;
            let found = found.map(|found| found.filter(|other| other.holder.id != holder.id));
            self.follow(found.as_ref().ok().and_then(Option::as_ref));
            let why = match found {
                Ok(Some(other)) => format!("the replica at {} holds it", other.holder.address),
                Ok(None) => match store.take_lease(holder).await {
                    Ok(Some(lease)) => return (lease, asked_at + LEASE_DURATION),
                    Ok(None) => "another replica took it".into(),
                    Err(error) => error.to_string(),
                },
                Err(error) => error.to_string(),
            };
            if why != last_said {
                tracing::info!("waiting for the lease: {why}");
                last_said = why;
            }
            // A new leader has no use for reports that it did not ask for.
            let discard = async { while self.replica.reports.recv().await.is_some() {} };
            timeout_at(Instant::now() + TRY_EVERY, discard).await.ok();
        }
    }

    /// A lease at this replica's own address is that of its dead predecessor.
    fn follow(&self, incumbent: Option<&Incumbent>) {
        let leader = incumbent.filter(|other| other.holder.address != self.replica.holder.address);
        self.leadership.send_if_modified(|leadership| match (&mut *leadership, leader) {
            (Leadership::Vacant, None) => false,
            (Leadership::Elsewhere(peer), Some(leader)) if peer.holder == leader.holder.id => {
                std::mem::replace(&mut peer.epoch, leader.lease.epoch) != leader.lease.epoch
            }
            _ => {
                *leadership =
                    leader.and_then(Peer::of).map_or(Leadership::Vacant, Leadership::Elsewhere);
                self.replica.is_ready.send_replace(matches!(leadership, Leadership::Elsewhere(_)));
                true
            }
        });
    }

    /// One term. Returns `Ok` only at shutdown.
    async fn lead(&mut self, lease: Lease, lease_end: Instant, driver: &Driver) -> Result<()> {
        let (store, settings) = (self.replica.store.clone(), &driver.control.settings);
        let (renewed, lease_end) = watch::channel(lease_end);
        // A task of its own, so that a long decision cannot cost the lease.
        let pulse = Arc::<Pulse>::default();
        let renewal = Renewal {
            store: store.clone(),
            lease,
            end: renewed,
            pulse: Arc::clone(&pulse),
            holder: self.replica.holder.clone(),
            is_ready: self.replica.is_ready.clone(),
            leadership: self.leadership.clone(),
        };
        let renewal = AbortOnDropHandle::new(tokio::spawn(renewal.run()));
        let (probes, unsent) = mpsc::channel(256);
        let _publisher =
            AbortOnDropHandle::new(tokio::spawn(publish(unsent, self.replica.bus.probes.clone())));
        let duration = berth_telemetry::duration_histogram(
            "berth.commit.duration",
            "How long the leader's group commits take",
            &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5],
        );
        let serve = async {
            let ((sender, jobs), progress) = (mpsc::channel(QUEUE), Arc::default());
            self.leadership.send_replace(Leadership::Here(sender, Arc::clone(&progress)));
            let loaded = load(&store, lease, settings, progress);
            let loaded = self.replica.shutdown.run_until_cancelled(loaded);
            let Some(state) = loaded.await.transpose()? else { return Ok(()) };
            let operations = self.replica.bus.operations.clone();
            let committer = Committer { store, lease, lease_end, probes, operations, duration };
            let (clock, responders, lanes) = (settings.clock, Vec::new(), self.lanes.clone());
            let decision_loop = DecisionLoop {
                state,
                committer,
                clock,
                responders,
                lanes,
                settlements: JoinSet::new(),
                pulse,
            };
            tokio::select! {
                panic = driver.run() => panic.context("a controller failed"),
                ended = decision_loop.run(jobs, &mut self.replica) => ended,
            }
        };
        tokio::select! {
            biased;
            lost = renewal => Err(lost?).context("cannot renew the lease"),
            ended = serve => ended,
        }
    }
}

async fn load(
    store: &Store,
    lease: Lease,
    settings: &Settings,
    progress: Arc<Progress>,
) -> Result<LeaderState> {
    let (Settings { clock, thresholds, .. }, epoch) = (settings, lease.epoch);
    let start = clock();
    let records = store.load(start).await?;
    let (clusters, allocations) = (records.clusters.len(), records.allocations.len());
    let (seed, grace) = (getrandom::u64()?, settings.replacement_grace);
    let config = LedgerConfig {
        epoch,
        seed,
        thresholds: *thresholds,
        grace,
        step_work: settings.step_work,
        moves: settings.moves,
    };
    let ledger = tokio::task::spawn_blocking(move || Ledger::load(config, records)).await?;
    tracing::info!(epoch, clusters, allocations, took = ?clock().since(start), "leading");
    let recent = Recent::new(progress, &ledger, start);
    Ok(LeaderState::new(ledger, lease, store.clone(), recent))
}

async fn publish(mut requests: mpsc::Receiver<ProbeRequest>, stream: Stream<ProbeRequest>) {
    while let Some(request) = requests.recv().await {
        // The reader of reports logs an outage.
        if let Err(error) = stream.publish(request).await {
            tracing::debug!(%error, "a probe request was lost");
        }
    }
}
