//! Keeps one cluster's checks in step with its record, and adds their results to its reports.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_health::Remote;
use berth_model::ClusterName;
use berth_model::checks::{CertificateImport, Checks, Verdict};
use berth_model::health::Health;
use berth_model::observation::{Checked, ReportVersion};
use berth_store::Store;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

/// How long a report that was asked for waits for the checks. Slower ones are reported later.
const PATIENCE: Duration = Duration::from_secs(2);
/// The least time between two reports that only the checks cause.
const CHANGE_GAP: Duration = Duration::from_secs(1);

pub(crate) struct Checker {
    pub(crate) remote: Remote,
    results: watch::Receiver<Checks>,
    /// The results as they were last taken.
    checks: Arc<Checks>,
    /// Of the record that was last read.
    revision: u64,
    import: Option<Arc<CertificateImport>>,
    is_record_due: bool,
    /// Until when the next report waits for the checks.
    awaited: Option<Instant>,
    /// The report from which the leader should have the results, unless they must be sent again.
    pub(crate) sent: Option<ReportVersion>,
    next_change: Instant,
}

impl Default for Checker {
    fn default() -> Self {
        let remote = Remote::default();
        Self {
            results: remote.results(),
            remote,
            checks: Arc::default(),
            revision: 0,
            import: None,
            is_record_due: true,
            awaited: None,
            sent: None,
            next_change: Instant::now(),
        }
    }
}

impl Checker {
    /// Has the next [`Self::catch_up`] reread the record, and run every check.
    pub(crate) fn recheck(&mut self) {
        self.is_record_due = true;
    }

    pub(crate) async fn catch_up(&mut self, store: &Store, name: &ClusterName) -> Result<()> {
        if !self.is_record_due {
            return Ok(());
        }
        let cluster = store.cluster(name).await?.context("it has been deleted")?;
        self.remote.follow(cluster.check_settings());
        self.remote.check_now();
        (self.revision, self.import) = (cluster.checks_revision, cluster.certificate_import);
        (self.is_record_due, self.sent) = (false, None);
        self.awaited = Some(Instant::now() + PATIENCE);
        Ok(())
    }

    /// Gives checks that were started afresh a moment to end.
    pub(crate) async fn settle(&mut self) {
        if let Some(deadline) = self.awaited {
            timeout_at(deadline, self.remote.checked()).await.ok();
            self.awaited = None;
        }
    }

    /// Waits until there are results that no report has had.
    pub(crate) async fn changed(&mut self) {
        sleep_until(self.next_change).await;
        if self.results.wait_for(|results| *results != *self.checks).await.is_err() {
            std::future::pending().await
        }
        self.next_change = Instant::now() + CHANGE_GAP;
    }

    /// The latest results, and the verdict of the probes with them.
    pub(crate) fn judge(&mut self, probes: &Health) -> (Health, Arc<Checks>) {
        let results = self.results.borrow();
        if *results != *self.checks {
            (self.checks, self.sent) = (Arc::new(results.clone()), None);
        }
        let Verdict { status, message, .. } =
            self.checks.verdict(probes, self.import.as_deref(), berth_runtime::now());
        (Health { status, message, ..probes.clone() }, Arc::clone(&self.checks))
    }

    /// What a report must say of the results that were last judged.
    pub(crate) fn news(&self) -> Checked {
        let whole = || Checked::Found { revision: self.revision, checks: Arc::clone(&self.checks) };
        self.sent.map_or_else(whole, Checked::Unchanged)
    }
}
