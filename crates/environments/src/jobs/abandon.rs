//! Cleans up after a failed first deploy, and finds it another cluster if that may help.

use std::time::Duration;

use berth_model::environment::EnvironmentState;
use berth_model::{ClusterName, Reason};
use berth_operations::{Failure, FailureReason};
use berth_proto::v1;
use berth_store::grants::{Ending, Grant};

use super::allocation::place_of;
use super::context::{CONTROL_PLANE, EnvironmentContext, brief};
use super::rollout::Attempt;

/// A cluster that is slower is left to the leader, which comes back to abandoned namespaces.
const REMOVAL_DEADLINE: Duration = Duration::from_secs(10);

fn is_unusable(reason: &FailureReason) -> bool {
    use Reason::{
        ClusterNotFound, ClusterRefused, ClusterUnavailable, ConnectionFailed, PermissionDenied,
    };
    matches!(
        reason,
        FailureReason::Api(
            ClusterNotFound
                | ClusterRefused
                | ClusterUnavailable
                | ConnectionFailed
                | PermissionDenied
        )
    )
}

/// Whether the same manifests might succeed on another cluster.
fn depends_on_cluster(reason: &FailureReason) -> bool {
    use FailureReason::{Api, UnboundClaim, Unschedulable};
    is_unusable(reason) || matches!(reason, Api(Reason::NameTaken) | UnboundClaim | Unschedulable)
}

/// Manifests can bring about any failure in the steps that apply them, so only the others count.
fn is_clusters_fault(failure: &Failure) -> bool {
    let step = failure.step.split(':').next();
    is_unusable(&failure.reason) && matches!(step, Some("namespace" | "quota"))
}

impl Attempt<'_> {
    /// Succeeds if the environment has been given another cluster, and else returns `failure`.
    pub(super) async fn abandon(
        &self,
        failure: Failure,
        may_fall_back: bool,
    ) -> Result<(), Failure> {
        let (context, run) = (&self.context, self.context.run);

        let is_removing = run.cleanup(&self.name("clean-up"), || context.start_removal()).await?;
        let mut is_cancelled = failure.is_cancellation();
        if is_removing && !is_cancelled {
            let wait = || async {
                context
                    .managed
                    .until_removed(&context.objects().await?, context.wait_for(CONTROL_PLANE))
                    .await
            };
            if let Err(slow) = run.step(&self.name("drain"), wait).await {
                is_cancelled = slow.is_cancellation();
                run.warn(&format!("the namespace is still being deleted: {slow}"));
            }
        }
        if depends_on_cluster(&failure.reason) {
            let fall_back = || context.report(&failure, may_fall_back && !is_cancelled);
            if let Some(next) = run.cleanup(&self.name("fall-back"), fall_back).await? {
                run.warn(&format!(
                    "fell back from {} to {next}: {failure}",
                    context.before.cluster
                ));
                return Ok(());
            }
        }
        run.cleanup(&self.name("release"), || context.forget()).await?;
        Err(failure)
    }
}

impl EnvironmentContext<'_> {
    /// Returns whether the cluster has begun to delete the namespace.
    pub(super) async fn start_removal(&self) -> Result<bool, Failure> {
        let remove = async { Ok::<_, Failure>(self.managed.remove(&self.objects().await?).await?) };
        if let Ok(Ok(())) = tokio::time::timeout(REMOVAL_DEADLINE, remove).await {
            return Ok(true);
        }
        let (cluster, namespace) = (&self.before.cluster, &self.managed.namespace);
        self.run.warn(&format!(
            "any namespace {namespace} that is left on {cluster} will be deleted when Berth can"
        ));
        self.leave_to_leader(Ending::Delete).await.map(|()| false)
    }

    /// The leader takes the namespace back once its allocation has ended, however long that takes.
    pub(super) async fn leave_to_leader(&self, ending: Ending) -> Result<(), Failure> {
        let (cluster, namespace) = (self.before.cluster.clone(), self.managed.namespace.clone());
        let grant = Grant { allocation: self.managed.owner, cluster, namespace, ending };
        self.run.apply(vec![self.run.store().put_grant(&grant, berth_runtime::now())?]).await
    }

    /// Fails the allocation, and returns the cluster of its replacement if it gets one.
    async fn report(
        &self,
        failure: &Failure,
        reallocate: bool,
    ) -> Result<Option<ClusterName>, Failure> {
        let environment = self.environment().await?;
        if environment.owner != self.managed.owner {
            return Ok(Some(environment.cluster));
        }
        let id = environment.allocation.to_string();
        let request = v1::ReportFailureRequest {
            id,
            message: brief(failure),
            reallocate,
            own_fault: !is_clusters_fault(failure),
            ..Default::default()
        };
        let reply = self.run.berth().await?.allocator().report_failure(request).await;
        let replacement = match reply.map_err(Failure::from) {
            Err(refusal)
                if refusal.is(Reason::ForbiddenTransition)
                    || refusal.is(Reason::TenantSuspended) =>
            {
                None
            }
            reply => reply?.into_inner().replacement,
        };
        let Some(replacement) = replacement else { return Ok(None) };
        let (id, cluster) = place_of(&replacement)?;
        self.amend(|environment| {
            (environment.owner, environment.allocation) = (id, id);
            (environment.cluster, environment.state) = (cluster.clone(), EnvironmentState::Pending);
        })
        .await?;
        Ok(Some(cluster))
    }

    /// Releases the allocation, and then deletes the record: whoever finds no record may allocate.
    pub(super) async fn forget(&self) -> Result<(), Failure> {
        match self.release_allocation().await {
            Err(failure) if failure.is(Reason::EnvironmentNotFound) => {}
            released => released?,
        }
        self.run.apply(self.run.store().delete_environment(&self.before)).await
    }
}
