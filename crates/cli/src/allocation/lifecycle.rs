//! The commands that take an allocation from one state to another.

use anyhow::Result;
use berth_proto::v1;
use prost::Message;

use super::{Purpose, Target, TargetAndHold, held};
use crate::decision;
use crate::exit::Exit;
use crate::output::{ApiEnum, Output, sentence, time, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Confirm {
    #[command(flatten)]
    target: Target,
    /// Names the application, if it has no name yet
    #[arg(long)]
    application: Option<String>,
    /// Every pod exists and Berth cannot recognise them: end the hold in 30 s
    #[arg(long)]
    pods_created: bool,
}

#[derive(clap::Args, Debug)]
pub struct Fail {
    #[command(flatten)]
    target: Target,
    /// What went wrong
    #[arg(long, short)]
    message: Option<String>,
    /// Also place it again, away from every cluster on which it has failed
    #[arg(long)]
    reallocate: bool,
    /// The cluster was not at fault, so do not mark it degraded
    #[arg(long)]
    own_fault: bool,
}

fn status_line(allocation: &v1::Allocation) -> String {
    let v1::Allocation { id, cluster, .. } = allocation;
    let verb = if allocation.state() == v1::AllocationState::Failed { "has" } else { "is" };
    sentence(format!("Allocation {id} on {cluster} {verb} {}.", allocation.state().text()))
}

fn show_state(
    out: Output,
    reply: &impl Message,
    allocation: Option<&v1::Allocation>,
) -> Result<Exit> {
    out.show(reply, allocation.map(|a| &a.id), || allocation.map(status_line).into_iter().collect())
}

impl Target {
    pub(crate) async fn release(self, berth: &Session, out: Output) -> Result<Exit> {
        let (id, request_id) = (self.id(berth).await?, new_request_id()?);
        let request = v1::ReleaseAllocationRequest { id, request_id };
        let reply = berth.call(request, rpc!(allocator.release_allocation)).await?;
        show_state(out, &reply, reply.allocation.as_ref())
    }

    pub(super) async fn pause(self, berth: &Session, out: Output) -> Result<Exit> {
        let (id, request_id) = (self.id(berth).await?, new_request_id()?);
        let request = v1::PauseAllocationRequest { id, request_id };
        let reply = berth.call(request, rpc!(allocator.pause_allocation)).await?;
        show_state(out, &reply, reply.allocation.as_ref())
    }
}

impl TargetAndHold {
    pub(super) async fn extend(self, berth: &Session, out: Output) -> Result<Exit> {
        let (id, request_id) =
            (self.target.id_to(Purpose::Extend, berth).await?, new_request_id()?);
        let request =
            v1::ExtendHoldRequest { id: id.clone(), hold_ttl: self.hold.ttl(), request_id };
        let reply = berth.call(request, rpc!(allocator.extend_hold)).await?;
        let v1::Allocation { cluster, hold_expire_time, of_placement, .. } =
            reply.allocation.clone().unwrap_or_default();
        let text = match hold_expire_time {
            None if of_placement => format!("Its placement keeps its room on {cluster}."),
            None => format!("Allocation {id} needs no hold any more."),
            until => format!("Its room on {cluster} is held until {}.", time(until)),
        };
        out.show(&reply, [&id], || vec![sentence(text)])
    }

    pub(super) async fn resume(self, berth: &Session, out: Output) -> Result<Exit> {
        let (id, request_id) =
            (self.target.id_to(Purpose::Resume, berth).await?, new_request_id()?);
        let request = v1::ResumeAllocationRequest { id, hold_ttl: self.hold.ttl(), request_id };
        let reply = berth.attempt(request, rpc!(allocator.resume_allocation)).await;
        let refused =
            |decision, _, _| v1::ResumeAllocationResponse { decision, ..Default::default() };
        let reply = decision::or_refusal(berth, reply, refused).await?;
        warn(&reply.warnings);
        let allocation = reply.allocation.as_ref();
        let Some(decision) = &reply.decision else { return show_state(out, &reply, allocation) };
        out.show(&reply, allocation.map(|a| &a.id), || match allocation {
            Some(a) => vec![held("Resumed", a, decision)],
            None => decision::explained(decision, false, out),
        })?;
        Ok(decision.outcome().into())
    }
}

impl Confirm {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ConfirmAllocationRequest {
            id: self.target.id_to(Purpose::Confirm, berth).await?,
            application: self.application.unwrap_or_default(),
            pods_created: self.pods_created,
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(allocator.confirm_allocation)).await?;
        show_state(out, &reply, reply.allocation.as_ref())
    }
}

impl Fail {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::ReportFailureRequest {
            id: self.target.id(berth).await?,
            message: self.message.unwrap_or_default(),
            reallocate: self.reallocate,
            own_fault: self.own_fault,
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(allocator.report_failure)).await?;
        let failed = reply.allocation.as_ref();
        let Some(decision) = &reply.decision else { return show_state(out, &reply, failed) };
        let replacement = reply.replacement.as_ref();
        out.show(&reply, replacement.map(|a| &a.id), || {
            let sequel = match replacement {
                Some(a) => vec![held("Placed", a, decision)],
                None => decision::explained(decision, false, out),
            };
            failed.map(status_line).into_iter().chain(sequel).collect()
        })?;
        Ok(decision.outcome().into())
    }
}
