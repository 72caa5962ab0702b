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
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until, timeout_at};

/// How long a requested report waits for the checks. Slower ones are reported later.
const CHECK_WAIT: Duration = Duration::from_secs(2);
/// The least time between two reports that only the checks cause.
const CHANGE_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Checker {
    pub(crate) remote: Remote,
    /// The results as they were last taken.
    checks: Arc<Checks>,
    /// The `checks_revision` of the cluster record that was last read.
    revision: u64,
    import: Option<Arc<CertificateImport>>,
    /// Clear it to have the next [`Self::refresh`] reread the record and run every check.
    pub(crate) is_fresh: bool,
    /// Until when the next report waits for the checks.
    wait_until: Option<Instant>,
    /// The report that last carried the results. `None` if they must be sent again.
    pub(crate) sent: Option<ReportVersion>,
    next_change: Option<Instant>,
}

impl Checker {
    pub(crate) async fn refresh(&mut self, store: &Store, name: &ClusterName) -> Result<()> {
        if self.is_fresh {
            return Ok(());
        }
        let cluster = store.cluster(name).await?.context("it has been deleted")?;
        self.remote.follow(cluster.check_settings());
        self.remote.check_now();
        (self.revision, self.import) = (cluster.checks_revision, cluster.certificate_import);
        (self.is_fresh, self.sent) = (true, None);
        self.wait_until = Some(Instant::now() + CHECK_WAIT);
        Ok(())
    }

    /// Gives checks that were started afresh a moment to end.
    pub(crate) async fn wait_for_checks(&mut self) {
        if let Some(deadline) = self.wait_until {
            timeout_at(deadline, self.remote.checked()).await.ok();
            self.wait_until = None;
        }
    }

    /// Waits until there are results that no report has had.
    pub(crate) async fn changed(&mut self) {
        OptionFuture::from(self.next_change.map(sleep_until)).await;
        if self.remote.results().wait_for(|results| *results != *self.checks).await.is_err() {
            std::future::pending().await
        }
        self.next_change = Some(Instant::now() + CHANGE_GAP);
    }

    /// The latest results, and the verdict of the probes with them.
    pub(crate) fn evaluate(&mut self, probes: &Health) -> (Health, Arc<Checks>) {
        let results = self.remote.results();
        let results = results.borrow();
        if *results != *self.checks {
            (self.checks, self.sent) = (Arc::new(results.clone()), None);
        }
        let Verdict { status, message, .. } =
            self.checks.verdict(probes, self.import.as_deref(), berth_runtime::now());
        (Health { status, message, ..probes.clone() }, Arc::clone(&self.checks))
    }

    /// What a report must say of the results that were last evaluated.
    pub(crate) fn to_report(&self) -> Checked {
        let in_full =
            || Checked::Found { revision: self.revision, checks: Arc::clone(&self.checks) };
        self.sent.map_or_else(in_full, Checked::Unchanged)
    }
}
