//! The leader's background work, and the one driver that runs it for as long as a term lasts.

mod annotations;
mod backoff;
mod budgets;
mod cleanup;
mod gauges;
mod moves;
mod queue;
mod queue_gauges;
mod suspensions;
mod tenant_gauges;
mod usage;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;

use self::annotations::AnnotationController;
#[cfg(test)]
pub(crate) use self::annotations::AnnotationWatch;
pub(crate) use self::budgets::{BudgetController, UnbudgetedController};
pub(crate) use self::cleanup::{
    GrantController, PendingEnvironmentController, RetentionController,
};
use self::gauges::Gauges;
pub(crate) use self::moves::MoveController;
use self::queue::QueueController;
pub(crate) use self::queue::QueueSignals;
use self::queue_gauges::QueueGauges;
pub(crate) use self::suspensions::{CatchUpController, DriftController};
use self::tenant_gauges::TenantGauges;
pub(crate) use self::usage::UsageController;
use crate::{Control, Result};

/// A failing controller's pauses double up to this, unless its own interval is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(10);

/// Compares what is with what should be, and acts on the difference. It is told nothing of why it
/// runs, so a lost wake-up or a change of leader only delays it.
pub(crate) trait Controller: Send + 'static {
    /// Completes "cannot ...".
    const TASK: &str;

    fn reconcile(&mut self, control: &Arc<Control>) -> impl Future<Output = Result<()>> + Send;

    /// Makes it run before its interval is over.
    fn wake_up(_: &Control) -> Option<&Notify> {
        None
    }
}

pub(crate) struct Driver {
    pub(crate) control: Arc<Control>,
    gauges: Gauges,
    queue_gauges: QueueGauges,
    tenant_gauges: TenantGauges,
}

impl Driver {
    pub(crate) fn new(control: Arc<Control>) -> Self {
        Self {
            gauges: Gauges::register(control.leader.clone()),
            queue_gauges: QueueGauges::register(),
            tenant_gauges: TenantGauges::register(),
            control,
        }
    }

    /// Runs every controller until it is dropped, or one panics.
    pub(crate) async fn run(&self) -> Result<(), JoinError> {
        let (control, second) = (|| Arc::clone(&self.control), Duration::from_secs(1));
        let sweep = self.control.settings.tenant_sweep_interval;
        let mut tasks = JoinSet::new();
        tasks.spawn(drive(self.gauges.clone(), second, control()));
        tasks.spawn(drive(self.queue_gauges.clone(), second, control()));
        tasks.spawn(drive(self.tenant_gauges.clone(), 5 * second, control()));
        tasks.spawn(drive(UsageController::default(), Duration::from_mins(1), control()));
        tasks.spawn(drive(QueueController::default(), queue::INTERVAL, control()));
        tasks.spawn(drive(MoveController::new(), moves::INTERVAL, control()));
        tasks.spawn(drive(RetentionController, Duration::from_mins(1), control()));
        tasks.spawn(drive(GrantController, second, control()));
        tasks.spawn(drive(BudgetController::default(), second, control()));
        tasks.spawn(drive(UnbudgetedController, sweep, control()));
        tasks.spawn(drive(PendingEnvironmentController, second, control()));
        tasks.spawn(drive(CatchUpController::new(sweep), sweep, control()));
        tasks.spawn(drive(DriftController, sweep, control()));
        tasks.spawn(drive(
            AnnotationController::default(),
            annotations::interval(sweep),
            control(),
        ));
        tasks.join_next().await.transpose().map(drop)
    }
}

/// Runs a controller now, and again whenever it is woken or has paused for `interval`.
pub(crate) async fn drive<C: Controller>(
    mut controller: C,
    interval: Duration,
    control: Arc<Control>,
) -> Infallible {
    let (mut pause, mut last_error) = (interval, None);
    loop {
        let error = controller.reconcile(&control).await.err();
        // At shutdown the decision loop takes no more calls.
        let is_news = error != last_error && !control.leader.is_stopping();
        if let Some(error) = error.as_ref().filter(|_| is_news) {
            tracing::warn!("cannot {}: {error}", C::TASK);
        }
        let is_failing = error.is_some() && last_error.is_some();
        pause = if is_failing { (pause * 2).min(MAX_BACKOFF).max(interval) } else { interval };
        last_error = error;
        match C::wake_up(&control) {
            Some(wake_up) => _ = tokio::time::timeout(pause, wake_up.notified()).await,
            None => sleep(pause).await,
        }
    }
}
