//! Has the leader keep an environment's budget, and so its namespace's quota, in step.

use std::time::Duration;

use berth_kube::objects::{Objects, Pending};
use berth_model::budget::Ceilings;
use berth_model::environment::LIMITS_NAME;
use berth_operations::{Failure, unless_unknown};
use berth_proto::internal::LimitNamespaceRequest;

use super::context::{CONTROL_PLANE, EnvironmentContext};
use crate::quota::Quota;
use crate::stage::Wave;
use crate::{Limits, Manifests};

/// For the solvers that cert-manager starts for a route's certificates.
const SOLVER_PODS: u32 = 2;
/// For the quota's controller to see that pods have gone.
const RECOUNT: Duration = Duration::from_secs(5);

impl EnvironmentContext<'_> {
    /// Allows the pods of `manifests`, and for an `overlap` those that are there.
    pub(super) async fn allow(
        &self,
        manifests: &Manifests,
        overlap: Option<Duration>,
    ) -> Result<Ceilings, Failure> {
        let request = LimitNamespaceRequest {
            overlap: overlap.map(berth_proto::duration),
            open: manifests.binds_roles(),
            spare_pods: if manifests.of_wave(Wave::Route).is_empty() { 0 } else { SOLVER_PODS },
            ..Default::default()
        };
        let (ceilings, warnings) = self.limit(request).await?;
        // Hooks take some of the headroom, until they have run.
        if !manifests.runs_hook_pods() {
            warnings.iter().for_each(|warning| self.run.warn(warning));
        }
        Ok(ceilings)
    }

    /// Waits a little for the quota to count no pod. If it still does, the tenant is charged until
    /// the leader next looks.
    pub(super) async fn until_recounted(&self, objects: &Objects) {
        let look = || async {
            Ok((self.managed.in_use(objects).await?.pods > 0)
                .then(|| Pending::new("the quota's count")))
        };
        self.wait_for(RECOUNT).until(look).await.ok();
    }

    pub(super) async fn allow_no_pod(&self, objects: &Objects) -> Result<(), Failure> {
        self.until_recounted(objects).await;
        self.limit(LimitNamespaceRequest { paused: true, ..Default::default() }).await.map(drop)
    }

    async fn limit(
        &self,
        mut request: LimitNamespaceRequest,
    ) -> Result<(Ceilings, Vec<String>), Failure> {
        let has_overlap = request.overlap.is_some();
        request.claim = Some(self.run.claim());
        if let Some(reply) = unless_unknown(self.leader().await?.limit_namespace(request).await)? {
            return Ok((reply.ceilings, reply.warnings));
        }
        let (objects, mut quota) = (self.objects().await?, Quota::of(&self.allocation().await?));
        if has_overlap {
            quota = quota.beside_use(self.managed.quota(&objects, LIMITS_NAME).await?);
        }
        self.managed
            .limit(&objects, &Limits::only(&quota.hard()), self.wait_for(CONTROL_PLANE))
            .await?;
        Ok(Default::default())
    }
}
