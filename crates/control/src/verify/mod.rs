//! Allocating only where the cluster's API server has accepted the manifests in a dry run.
//!
//! The loop plans, the caller's task asks the clusters that the plan waits for, and the loop plans
//! again with their answers. Nothing is held in between, so a call that ends early leaves nothing.

mod confinement;
mod dry_run;
mod findings;
mod request;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_manifest::Drafts;
use berth_model::ClusterName;
use berth_model::allocation::{Allocation, Workload};
use berth_model::decision::Decision;
use berth_scheduler::{AllocationRequest, Answer, Ledger, Plan, Verification};
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use self::confinement::Confinement;
use self::dry_run::DryRun;
use self::request::DEADLINE;
use crate::allocate::{Allocate, Allocated, Placed};
use crate::leader::LeaderState;
use crate::{Caller, Control, Result};

/// Once a call has asked this many clusters, or has taken this long, it asks no more.
const MAX_CLUSTERS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(40);
/// Each cluster has its own limit, so that one that hangs holds up no call that goes elsewhere.
pub(crate) const DRY_RUNS_PER_CLUSTER: usize = 16;

pub struct Verify {
    pub drafts: Drafts,
    /// Whether the caller's token is limited to tenants.
    pub is_a_tenants: bool,
}

/// A cluster to ask.
struct Question {
    cluster: ClusterName,
    workload: Arc<Workload>,
    /// Where other tenants' allocations are.
    taken_namespaces: BTreeSet<String>,
    /// For a tenant's token, whether pods run in the workload's namespace. They may be anyone's,
    /// even if an allocation of the tenant covers them, since it can ask for one.
    is_inhabited: bool,
}

enum Round<T> {
    Done(T),
    Ask(Vec<Question>),
}

fn questions(
    ledger: &Ledger,
    workload: &Arc<Workload>,
    plan: &Plan,
    is_a_tenants: bool,
) -> Vec<Question> {
    let question = |cluster: &ClusterName| Question {
        cluster: cluster.clone(),
        workload: Arc::clone(workload),
        taken_namespaces: (workload.tenant.as_ref())
            .map(|tenant| ledger.namespaces_of_others(cluster, tenant))
            .unwrap_or_default(),
        is_inhabited: (workload.pods.as_ref().filter(|_| is_a_tenants))
            .is_some_and(|scope| ledger.has_pods_in(cluster, &scope.namespace)),
    };
    plan.to_ask().iter().map(question).collect()
}

impl Control {
    /// Like [`Self::allocate`].
    pub async fn allocate_verified(
        &self,
        command: Box<Allocate>,
        verify: Verify,
        caller: Caller,
    ) -> Result<Placed> {
        let finish = move |state: &mut LeaderState, _, plan| {
            state.caller = caller;
            let scheduled = state.ledger.apply(plan)?;
            state.conclude(scheduled).map(Allocated::Now)
        };
        self.placed(self.in_rounds(*command, &verify, Some(Allocated::Earlier), finish).await?)
            .await
    }

    /// Like [`Self::dry_run`]. Only the clusters that a real call would ask are asked.
    pub async fn dry_run_verified(
        &self,
        command: Box<Allocate>,
        verify: Verify,
    ) -> Result<Box<Decision>> {
        let finish = |state: &mut LeaderState, request, _| {
            state.ledger.dry_run(request, state.now).map(Box::new)
        };
        self.in_rounds(*command, &verify, None, finish).await
    }

    /// `finish` gets the first plan that waits for no answer, in the step that made it.
    async fn in_rounds<T: Send + 'static>(
        &self,
        command: Allocate,
        verify: &Verify,
        replay: Option<fn(Arc<Allocation>) -> T>,
        finish: impl Fn(&mut LeaderState, AllocationRequest, Plan) -> Result<T> + Copy + Send + 'static,
    ) -> Result<T> {
        let (start, mut verification) = (Instant::now(), Arc::new(Verification::default()));
        let is_a_tenants = verify.is_a_tenants;
        self.leader.warmed_up().await;
        loop {
            let stored = match replay {
                Some(_) => self.look_up_earlier(&command).await?,
                None => None,
            };
            let (replaces, command, so_far) =
                (command.replaces, command.clone(), Some(Arc::clone(&verification)));
            let step = move |state: &mut LeaderState| {
                if let Some((earlier, replay)) = command.earlier(state, stored)?.zip(replay) {
                    return Ok(Round::Done(replay(earlier)));
                }
                let request =
                    AllocationRequest { verification: so_far, ..command.resolve(&state.ledger) };
                let plan = state.ledger.plan(request.clone(), state.now)?;
                match plan.to_ask() {
                    [] => finish(state, request, plan).map(Round::Done),
                    _ => Ok(Round::Ask(questions(
                        &state.ledger,
                        &request.workload,
                        &plan,
                        is_a_tenants,
                    ))),
                }
            };
            let questions = match self.with_allocation(replaces, step).await? {
                Round::Done(result) => return Ok(result),
                Round::Ask(questions) => questions,
            };
            let answers = join_all(questions.iter().map(|it| self.ask(it, verify))).await;
            let Verification { answers: all, is_closed } = Arc::make_mut(&mut verification);
            all.extend(questions.into_iter().map(|it| it.cluster).zip(answers));
            *is_closed = all.len() >= MAX_CLUSTERS || start.elapsed() >= PATIENCE;
        }
    }

    async fn ask(&self, question: &Question, verify: &Verify) -> Answer {
        let Question { cluster, workload, .. } = question;
        let Ok(_turn) = timeout(DEADLINE, self.dry_runs.take(cluster)).await else {
            return Answer::Failed("too many others are waiting for the cluster".into());
        };
        let objects = match self.connect_to(cluster).await {
            Ok(client) => client.objects(),
            Err(error) => return Answer::Failed(error.message),
        };
        match Confinement::read(&objects, question, verify.is_a_tenants).await {
            Ok(confinement) => {
                DryRun::new(&objects, confinement, workload).of(&verify.drafts).await
            }
            Err(why) => Answer::Failed(why),
        }
    }
}
