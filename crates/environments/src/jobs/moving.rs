//! Moves an environment: deploys it on another cluster, and then removes the old copy.
//!
//! The record names the new cluster from the step `begin` on, so the steps of a deploy work as they
//! are. If they fail, it is put back.

use std::time::Duration;

use berth_kube::objects::{Pending, ResourceExt, WaitError};
use berth_model::environment::{Environment, EnvironmentState};
use berth_model::{AllocationId, ClusterName, Reason, listed};
use berth_operations::{Failure, Run};
use berth_proto::internal::HoldForMoveRequest;
use berth_store::grants::Ending;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::allocation::place_of;
use super::context::{EnvironmentContext, brief, find_deployed, follow, forbidden};
use super::rollout::Attempt;
use crate::{EnvironmentInput, Manifests, Occasion};

/// A cluster that takes longer to list a namespace's claims is taken for dead.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const CLAIMS_NAMED: usize = 5;

/// What the old cluster was found with.
#[derive(Serialize, Deserialize)]
enum Survey {
    Claims(Vec<String>),
    Silent,
    Unregistered,
}

pub(super) async fn perform(run: &Run, input: &EnvironmentInput) -> Result<(), Failure> {
    follow(run, &input.key).await?;
    run.plan(["find", "survey", "place", "begin", "arrive"]);
    let look = || async { Ok(find_deployed(run, &input.key).await?.at_current()) };
    let before = run.step("find", look).await?;
    let limit = input.timeout_for(&before);
    let old = EnvironmentContext::new(run, input, before, limit);
    let manifests = old.as_written().await?.on(Some(Occasion::Install));
    let survey = run.step("survey", || old.survey(&manifests)).await?;
    let (allocation, cluster) = run.step("place", || old.hold_elsewhere(&manifests)).await?;
    let moved = run.cleanup("begin", || old.switch(allocation, &cluster)).await?;
    let attempt = Attempt {
        context: EnvironmentContext::new(run, input, moved, limit),
        manifests: &manifests,
        number: 1,
    };
    let new = &attempt.context;

    let arrived = run.step("arrive", || new.arrive()).await;
    // If it is not known whose a namespace there is, it is not this move's to delete.
    let may_have_data = arrived != Ok(None);
    let deployed = async {
        attempt.prepare(arrived?).await?;
        new.holding(attempt.roll_out()).await
    };
    if let Err(failure) = deployed.await {
        let message = format!(
            "{}; it stays on {}",
            failure.message.trim_end_matches('.'),
            old.before.cluster
        );
        let failure = Failure { message, ..failure };
        run.cleanup("go-back", || new.go_back(&old.before, may_have_data, &failure)).await?;
        return Err(failure);
    }
    attempt.tidy_up().await;
    run.cleanup("leave", || old.leave(&survey)).await?;
    if let Survey::Claims(_) = survey
        && let Err(slow) = run.step("remove", || old.until_left()).await
    {
        run.warn(&format!("the old copy on {} is still being removed: {slow}", old.before.cluster));
    }
    if old.before.state != EnvironmentState::Paused {
        return new.end(EnvironmentState::Running, Ok(())).await;
    }
    new.end_paused("pause-").await
}

impl EnvironmentContext<'_> {
    /// Refuses to leave data behind unasked.
    async fn survey(&self, manifests: &Manifests) -> Result<Survey, Failure> {
        let list = async { Ok::<_, Failure>(self.managed.claims(&self.objects().await?).await?) };
        let survey = match timeout(ANSWER_LIMIT, list).await {
            Ok(Ok(claims)) => Survey::Claims(
                claims.iter().take(CLAIMS_NAMED).map(ResourceExt::name_any).collect(),
            ),
            Ok(Err(failure)) if failure.is(Reason::ClusterNotFound) => Survey::Unregistered,
            _ => Survey::Silent,
        };
        let volumes = match &survey {
            Survey::Claims(names) => {
                (!names.is_empty()).then(|| format!("volumes ({})", listed(names)))
            }
            Survey::Silent | Survey::Unregistered => {
                let counted = self.allocation().await?.components;
                let has_any = manifests.has_volumes()
                    || counted.iter().any(|it| !["", "0"].contains(&&*it.storage));
                has_any.then(|| "volumes".into())
            }
        };
        match volumes.filter(|_| !self.input.leaves_data) {
            Some(volumes) => {
                let problem = format!(
                    "has {volumes}, and Berth moves no data: with --leave-data it starts with empty \
                     ones, and its claims stay on {}",
                    self.before.cluster
                );
                Err(forbidden(&self.input.key, &problem))
            }
            None => Ok(survey),
        }
    }

    async fn hold_elsewhere(
        &self,
        manifests: &Manifests,
    ) -> Result<(AllocationId, ClusterName), Failure> {
        let request =
            HoldForMoveRequest { claim: Some(self.run.claim()), demand: manifests.demand() };
        let reply = self.leader().await?.hold_for_move(request).await?.into_inner();
        place_of(&reply.allocation.unwrap_or_default())
    }

    /// Returns the environment as it is on the new cluster.
    async fn switch(
        &self,
        allocation: AllocationId,
        cluster: &ClusterName,
    ) -> Result<Environment, Failure> {
        self.amend(|environment| {
            (environment.owner, environment.allocation) = (allocation, allocation);
            environment.cluster = cluster.clone();
            environment.preference = self.input.preference_after(&self.before.preference);
            (environment.state, environment.operation) =
                (EnvironmentState::Deploying, self.run.spec.id);
            environment.message.clear();
        })
        .await?;
        Ok(self.environment().await?.at_current())
    }

    /// Joins the new cluster's lane. Returns the owner of what an earlier stay has left there.
    async fn arrive(&self) -> Result<Option<AllocationId>, Failure> {
        follow(self.run, &self.input.key).await?;
        let objects = self.objects().await?;
        let Some(earlier) = self.managed.earlier_owner(&objects).await? else { return Ok(None) };
        if !self.managed.claims(&objects).await?.is_empty() {
            let cluster = &self.before.cluster;
            self.run.warn(&format!(
                "it uses the claims that it left on {cluster}, with the data of that time"
            ));
        }
        Ok(Some(earlier))
    }

    /// Gives up the new cluster, and makes the record what it was `before`.
    async fn go_back(
        &self,
        before: &Environment,
        may_have_data: bool,
        failure: &Failure,
    ) -> Result<(), Failure> {
        let now = self.environment().await?;
        if now.owner != self.managed.owner {
            return Ok(());
        }
        match may_have_data {
            true => self.leave_to_leader(Ending::Vacate(now.kinds)).await?,
            false => drop(self.start_removal().await?),
        }
        self.release_allocation().await?;
        self.amend(|environment| {
            let revisions = std::mem::take(&mut environment.revisions);
            let (operation, message) = (self.run.spec.id, brief(failure));
            *environment = Environment { revisions, operation, message, ..before.clone() };
        })
        .await
    }

    /// Has the leader remove the old copy, now or when its cluster answers again.
    async fn leave(&self, survey: &Survey) -> Result<(), Failure> {
        let Environment { cluster, namespace, allocation, kinds, .. } = &self.before;
        self.leave_to_leader(Ending::Vacate(kinds.clone())).await?;
        self.release(allocation.to_string()).await?;
        self.run.warn(&match survey {
            Survey::Claims(names) if names.is_empty() => return Ok(()),
            Survey::Claims(_) => format!("its claims stay on {cluster}, until the namespace {namespace} is deleted there"),
            Survey::Silent => format!("{cluster} does not answer: the old copy is removed when it does, but for any claims"),
            Survey::Unregistered => format!("{cluster} is no longer registered, so the old copy in {namespace} stays there"),
        });
        Ok(())
    }

    async fn until_left(&self) -> Result<(), Failure> {
        let look = || async {
            let is_done = matches!(self.run.store().grant(self.managed.owner).await, Ok(None));
            Ok::<_, WaitError>((!is_done).then(|| Pending::new("the old copy to be deleted")))
        };
        self.wait().until(look).await?;
        let objects = self.objects().await?;
        self.until_stopped(&objects, self.timeout, |_| true).await?;
        self.until_recounted(&objects).await;
        // Each release has the leader look at what the namespace is still to be charged for.
        self.release(self.before.allocation.to_string()).await
    }
}
