//! Keeps an environment's allocation in step with its manifests.

use std::convert::Infallible;
use std::time::Duration;

use berth_model::decision::Warning;
use berth_model::{AllocationId, AtField, ClusterName, Reason};
use berth_operations::{Failure, Run};
use berth_proto::internal::ResizeBackRequest;
use berth_proto::internal::suspension_service_client::SuspensionServiceClient;
use berth_proto::v1::{self, AllocationState};

use super::context::EnvironmentContext;
use crate::Manifests;

const EXTEND_EVERY: Duration = Duration::from_secs(5);

/// An allocation's id and cluster.
pub(super) fn place_of(
    allocation: &v1::Allocation,
) -> Result<(AllocationId, ClusterName), Failure> {
    Ok((allocation.id.parse().at("id")?, allocation.cluster.parse().at("cluster")?))
}

pub(super) async fn allocate(
    run: &Run,
    request: v1::AllocateRequest,
) -> Result<v1::Allocation, Failure> {
    let reply = run.berth().await?.allocator().allocate(request).await?.into_inner();
    Ok(reply.allocation.unwrap_or_default())
}

impl EnvironmentContext<'_> {
    /// One that ended so long ago that it has been deleted has no id and no state.
    pub(super) async fn look_up(&self, id: String) -> Result<v1::Allocation, Failure> {
        let request = v1::GetAllocationRequest { id };
        let reply = self.run.berth().await?.allocator().get_allocation(request).await;
        match reply.map_err(Failure::from) {
            Err(failure) if failure.is(Reason::AllocationNotFound) => Ok(v1::Allocation::default()),
            reply => Ok(reply?.into_inner().allocation.unwrap_or_default()),
        }
    }

    async fn allocation_id(&self) -> Result<String, Failure> {
        Ok(self.environment().await?.allocation.to_string())
    }

    pub(super) async fn allocation(&self) -> Result<v1::Allocation, Failure> {
        self.look_up(self.allocation_id().await?).await
    }

    /// Holds capacity for `manifests` on the environment's cluster, whatever has become of its allocation.
    pub(super) async fn reserve_capacity(&self, manifests: &Manifests) -> Result<(), Failure> {
        let mut allocation = self.allocation().await?;
        let is_sized_for_these =
            self.input.allocation == Some(self.before.id) && self.before.current().is_none();
        match allocation.state() {
            AllocationState::Reserved if is_sized_for_these => {}
            AllocationState::Reserved | AllocationState::Active | AllocationState::Paused => {
                self.resize(self.resize_request(manifests, "resize").await?).await?;
            }
            _ => {
                let request = v1::AllocateRequest {
                    request_id: self.run.request_id(&format!("allocate after {}", allocation.id)),
                    ..self.input.reallocate_request(&self.before, manifests.demand())
                };
                allocation = allocate(self.run, request).await?;
                let (id, _) = place_of(&allocation)?;
                self.amend(|environment| environment.allocation = id).await?;
            }
        }
        let (id, mut berth) = (allocation.id.clone(), self.run.berth().await?.allocator());
        if allocation.state() == AllocationState::Paused {
            berth
                .resume_allocation(v1::ResumeAllocationRequest { id, ..Default::default() })
                .await?;
        } else {
            berth
                .confirm_allocation(v1::ConfirmAllocationRequest { id, ..Default::default() })
                .await?;
        }
        Ok(())
    }

    /// `call` names the resize among this operation's.
    async fn resize_request(
        &self,
        manifests: &Manifests,
        call: &str,
    ) -> Result<v1::ResizeAllocationRequest, Failure> {
        let (id, manifests) = (self.allocation_id().await?, manifests.demand());
        // A new claim changes the demand between two attempts.
        let request_id = self.run.request_id(&format!("{call} {id} {manifests}"));
        Ok(v1::ResizeAllocationRequest { id, manifests, request_id, ..Default::default() })
    }

    async fn resize(&self, request: v1::ResizeAllocationRequest) -> Result<(), Failure> {
        let reply = self.run.berth().await?.allocator().resize_allocation(request).await?;
        // The others are about the manifests, and came with the request.
        let about_room =
            reply.get_ref().warnings.iter().filter(|w| Warning::is_capacity_not_held(w));
        about_room.for_each(|warning| self.run.warn(warning));
        Ok(())
    }

    /// Undoes a resize, even if the tenant has been suspended since.
    pub(super) async fn resize_back(&self, manifests: &Manifests) -> Result<(), Failure> {
        let request = self.resize_request(manifests, "resize back").await?;
        match self.resize(request.clone()).await {
            Err(failure) if failure.is(Reason::TenantSuspended) => {
                let request =
                    ResizeBackRequest { claim: Some(self.run.claim()), resize: Some(request) };
                let mut leader = SuspensionServiceClient::new(self.run.berth().await?.channel());
                Ok(leader.resize_back(request).await.map(drop)?)
            }
            resized => resized,
        }
    }

    /// Ends a rollback's hold with the next observation. The ledger would wait for a rollout to
    /// replace the pods that the failed one never reached.
    pub(super) async fn settle_hold(&self, manifests: &Manifests) -> Result<(), Failure> {
        let hold_ttl = Some(berth_proto::duration(Duration::from_millis(1)));
        let request = self.resize_request(manifests, "settle").await?;
        self.resize(v1::ResizeAllocationRequest { hold_ttl, ..request }).await
    }

    /// Gives up the room of hooks that have run.
    pub(super) async fn shrink_to(&self, manifests: &Manifests) -> Result<(), Failure> {
        self.resize(self.resize_request(manifests, "shrink").await?).await
    }

    /// Keeps the hold from running out for as long as `work` takes.
    pub(super) async fn holding<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.keep_extending() => match never {},
        }
    }

    async fn keep_extending(&self) -> Infallible {
        loop {
            tokio::time::sleep(EXTEND_EVERY).await;
            // The hold outlasts many misses, and is refused more time once it is not needed.
            self.extend().await.ok();
        }
    }

    async fn extend(&self) -> Result<(), Failure> {
        let id = self.allocation_id().await?;
        let request = v1::ExtendHoldRequest { id, ..Default::default() };
        Ok(self.run.berth().await?.allocator().extend_hold(request).await.map(drop)?)
    }

    /// Lets the hold end soon, though a CronJob's pods or a finished Job's will not be seen.
    pub(super) async fn end_hold(&self) -> Result<(), Failure> {
        let id = self.allocation_id().await?;
        let request = v1::ConfirmAllocationRequest { id, pods_created: true, ..Default::default() };
        unless_over(self.run.berth().await?.allocator().confirm_allocation(request).await)
    }

    pub(super) async fn pause_allocation(&self) -> Result<(), Failure> {
        let id = self.allocation_id().await?;
        let request = v1::PauseAllocationRequest { id, ..Default::default() };
        unless_over(self.run.berth().await?.allocator().pause_allocation(request).await)
    }

    /// Releases the allocation, and the replacement that a drain has reserved for it.
    pub(super) async fn release_allocation(&self) -> Result<(), Failure> {
        let own = self.allocation().await?;
        let mut ids = vec![own.id];
        if !own.replaced_by.is_empty() {
            let next = self.look_up(own.replaced_by).await?;
            ids.extend((next.state() == AllocationState::Reserved).then_some(next.id));
        }
        ids.retain(|id| !id.is_empty());
        for id in ids {
            self.release(id).await?;
        }
        Ok(())
    }

    pub(super) async fn release(&self, id: String) -> Result<(), Failure> {
        let request = v1::ReleaseAllocationRequest { id, ..Default::default() };
        unless_over(self.run.berth().await?.allocator().release_allocation(request).await)
    }
}

/// An allocation that has ended, or that a suspension has paused, has nothing left to give up.
fn unless_over<T>(reply: Result<T, impl Into<Failure>>) -> Result<(), Failure> {
    let is_over =
        |it: &Failure| it.is(Reason::ForbiddenTransition) || it.is(Reason::AllocationNotFound);
    reply.err().map(Into::into).filter(|failure| !is_over(failure)).map_or(Ok(()), Err)
}
