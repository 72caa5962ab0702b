//! Runs for the lease, keeps it, and starts over from the database whenever a term ends.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_bus::ProbeRequest;
use berth_core::ledger::{self, Ledger};
use berth_core::{Report, Thresholds};
use berth_store::{Holder, LEASE_DURATION, Lease, Store, StoreError};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::term::Term;
use super::{Desk, Job};

const TRY_EVERY: Duration = Duration::from_millis(250);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// Calls beyond this many waiting are refused at once.
const QUEUE: usize = 4096;

/// A replica, with what outlasts its terms.
pub(super) struct Candidate {
    pub(super) store: Store,
    pub(super) holder: Holder,
    pub(super) thresholds: Thresholds,
    pub(super) jobs: watch::Sender<mpsc::Sender<Job>>,
    pub(super) is_ready: watch::Sender<bool>,
    pub(super) reports: mpsc::Receiver<Report>,
    pub(super) asks: mpsc::Sender<ProbeRequest>,
}

impl Candidate {
    pub(super) async fn run(mut self, shutdown: CancellationToken) -> Result<()> {
        if let Some(Err(fatal)) = shutdown.run_until_cancelled(self.serve_terms()).await {
            return Err(fatal);
        }
        Ok(self.store.release_leases(&self.holder).await?)
    }

    async fn serve_terms(&mut self) -> Result<Infallible> {
        loop {
            let (lease, lease_end) = self.win().await;
            let Err(error) = self.lead(lease, lease_end).await;
            self.is_ready.send_replace(false);
            // Another try can mend a lost connection or lease, but not a bad record.
            if !matches!(error.downcast_ref(), Some(StoreError::Database(_) | StoreError::Deposed))
            {
                return Err(error);
            }
            tracing::warn!(epoch = lease.epoch, "no longer leading: {error:#}");
            sleep(TRY_EVERY).await;
        }
    }

    /// Returns the lease, and the earliest that it can run out.
    async fn win(&mut self) -> (Lease, Instant) {
        let mut last_said = String::new();
        loop {
            let asked_at = Instant::now();
            let why = match self.store.take_lease(&self.holder).await {
                Ok(Some(lease)) => return (lease, asked_at + LEASE_DURATION),
                Ok(None) => "another replica holds it".into(),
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

    async fn lead(&mut self, lease: Lease, lease_end: Instant) -> Result<Infallible> {
        let (sender, lease_end) = watch::channel(lease_end);
        // A task of its own, so that a long decision cannot cost the lease.
        let renewal = AbortOnDropHandle::new(tokio::spawn(keep(self.store.clone(), lease, sender)));
        let serve = async {
            let desk = self.load(lease).await?;
            let (sender, jobs) = mpsc::channel(QUEUE);
            self.jobs.send_replace(sender);
            Term::new(self, lease, lease_end, desk).run(jobs).await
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
        let term = ledger::Term {
            epoch: lease.epoch,
            seed: getrandom::u64()?,
            thresholds: self.thresholds,
        };
        tracing::info!(epoch = lease.epoch, clusters, allocations, "leading");
        Ok(Desk::new(Ledger::load(term, records), receipts))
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
