//! Runs for the lease, keeps it, and starts over from the database whenever a term ends.

use std::time::Duration;

use anyhow::{Context, Result};
use berth_bus::ProbeRequest;
use berth_model::observation::Report;
use berth_scheduler::Thresholds;
use berth_scheduler::{Ledger, LedgerConfig};
use berth_store::{Holder, Incumbent, LEASE_DURATION, Lease, Retention, Store, StoreError};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::term::Term;
use super::{Desk, Peer, Seat};

const TRY_EVERY: Duration = Duration::from_millis(100);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_mins(1);
/// Calls beyond this many waiting are refused at once.
const QUEUE: usize = 4096;

/// A replica, with what outlasts its terms.
pub(super) struct Candidate {
    pub(super) store: Store,
    pub(super) holder: Holder,
    pub(super) thresholds: Thresholds,
    pub(super) retention: Retention,
    pub(super) seat: watch::Sender<Seat>,
    pub(super) is_ready: watch::Sender<bool>,
    pub(super) reports: mpsc::Receiver<Report>,
    pub(super) asks: mpsc::Sender<ProbeRequest>,
    pub(super) shutdown: CancellationToken,
}

impl Candidate {
    /// At shutdown it answers the calls that it has taken, and hands the lease over.
    pub(super) async fn run(mut self) -> Result<()> {
        let shutdown = self.shutdown.clone();
        while let Some((lease, lease_end)) = shutdown.run_until_cancelled(self.win()).await {
            self.is_ready.send_replace(false);
            let ended = self.lead(lease, lease_end).await;
            self.is_ready.send_replace(false);
            self.seat.send_replace(Seat::Vacant);
            let Err(error) = ended else { break };
            // Another try can mend a lost connection or lease, but not a bad record.
            if !matches!(error.downcast_ref(), Some(StoreError::Database(_) | StoreError::Deposed))
            {
                return Err(error);
            }
            tracing::warn!(epoch = lease.epoch, "no longer leading: {error:#}");
            sleep(TRY_EVERY).await;
        }
        self.is_ready.send_replace(false);
        Ok(self.store.release_leases(&self.holder).await?)
    }

    /// Returns the lease, and the earliest that it can run out.
    async fn win(&mut self) -> (Lease, Instant) {
        let mut last_said = String::new();
        loop {
            let asked_at = Instant::now();
            // Looking first keeps a standby from locking the row that every commit needs.
            let found = self.store.incumbent().await;
            let found = found.map(|found| found.filter(|other| other.holder.id != self.holder.id));
            self.follow(found.as_ref().ok().and_then(Option::as_ref));
            let why = match found {
                Ok(Some(other)) => format!("the replica at {} holds it", other.holder.address),
                Ok(None) => match self.store.take_lease(&self.holder).await {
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
            let discard = async { while self.reports.recv().await.is_some() {} };
            timeout_at(Instant::now() + TRY_EVERY, discard).await.ok();
        }
    }

    /// A lease at this replica's own address is that of its dead predecessor.
    fn follow(&self, incumbent: Option<&Incumbent>) {
        let leader = incumbent.filter(|other| other.holder.address != self.holder.address);
        self.seat.send_if_modified(|seat| match (&*seat, leader) {
            (Seat::Vacant, None) => false,
            (Seat::Elsewhere(peer), Some(leader)) if peer.holder == leader.holder.id => false,
            _ => {
                *seat = leader.and_then(Peer::of).map_or(Seat::Vacant, Seat::Elsewhere);
                self.is_ready.send_replace(matches!(seat, Seat::Elsewhere(_)));
                true
            }
        });
    }

    /// Returns `Ok` only at shutdown.
    async fn lead(&mut self, lease: Lease, lease_end: Instant) -> Result<()> {
        let (sender, lease_end) = watch::channel(lease_end);
        // A task of its own, so that a long decision cannot cost the lease.
        let renewal = AbortOnDropHandle::new(tokio::spawn(keep(self.store.clone(), lease, sender)));
        let serve = async {
            let (sender, jobs) = mpsc::channel(QUEUE);
            self.seat.send_replace(Seat::Here(sender));
            let Some(desk) = self.shutdown.run_until_cancelled(self.load(lease)).await else {
                return Ok(());
            };
            let _sweep =
                AbortOnDropHandle::new(tokio::spawn(sweep(self.store.clone(), self.retention)));
            Term::new(self, lease, lease_end, desk?).run(jobs).await
        };
        tokio::select! {
            lost = renewal => Err(lost?).context("cannot renew the lease"),
            ended = serve => ended,
        }
    }

    async fn load(&self, lease: Lease) -> Result<Desk> {
        let now = berth_runtime::now();
        let (records, receipts) =
            (self.store.load(now).await?, self.store.load_receipts(now).await?);
        let (clusters, allocations) = (records.clusters.len(), records.allocations.len());
        let term = LedgerConfig {
            epoch: lease.epoch,
            seed: getrandom::u64()?,
            thresholds: self.thresholds,
        };
        let ledger = tokio::task::spawn_blocking(move || Ledger::load(term, records)).await?;
        let took = berth_runtime::now().since(now);
        tracing::info!(epoch = lease.epoch, clusters, allocations, ?took, "leading");
        Ok(Desk::new(ledger, lease, receipts))
    }
}

/// Renews the lease until that fails for as long as it had to run.
async fn keep(store: Store, lease: Lease, end: watch::Sender<Instant>) -> StoreError {
    loop {
        sleep(RENEW_EVERY).await;
        let (asked_at, deadline) = (Instant::now(), *end.borrow());
        match timeout_at(deadline, store.renew_lease(lease)).await {
            Ok(Ok(())) => _ = end.send_replace(asked_at + LEASE_DURATION),
            Ok(Err(StoreError::Database(_))) if Instant::now() < deadline => {}
            Ok(Err(error)) => return error,
            Err(_) => return StoreError::Database("no answer before the lease ran out".into()),
        }
    }
}

/// Deletes what has been kept long enough. No decision rests on it, so it needs no fence.
async fn sweep(store: Store, retention: Retention) {
    loop {
        match store.sweep(retention, berth_runtime::now()).await {
            Ok(rows) => tracing::debug!(rows, "deleted old records"),
            Err(error) => tracing::warn!(%error, "cannot delete old records"),
        }
        sleep(SWEEP_EVERY).await;
    }
}
