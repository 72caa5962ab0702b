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
use berth_model::allocation::Workload;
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
    /// These clusters are to be asked about the workload.
    Ask(Arc<Workload>, Vec<ClusterName>),
}

impl<T> Round<T> {
    fn after(plan: &Plan, request: &AllocationRequest) -> Option<Self> {
        let clusters = Some(plan.to_ask()).filter(|it| !it.is_empty())?;
        Some(Self::Ask(Arc::clone(&request.workload), clusters.to_vec()))
    }
}

fn question(
    ledger: &Ledger,
    workload: &Arc<Workload>,
    cluster: ClusterName,
    is_a_tenants: bool,
) -> Question {
    Question {
        workload: Arc::clone(workload),
        taken_namespaces: (workload.tenant.as_ref())
            .map(|tenant| ledger.namespaces_of_others(&cluster, tenant))
            .unwrap_or_default(),
        is_inhabited: (workload.pods.as_ref().filter(|_| is_a_tenants))
            .is_some_and(|scope| ledger.pods_in(&cluster, &scope.namespace) > 0),
        cluster,
    }
}

impl Control {
    /// Like [`Self::allocate`].
    pub async fn allocate_verified(
        &self,
        command: Box<Allocate>,
        verify: Verify,
        caller: Caller,
    ) -> Result<Placed> {
        let command = &Arc::new(*command);
        let round = |verification| async move {
            let (stored, own) = (self.look_up_earlier(command).await?, Arc::clone(command));
            let step = move |state: &mut LeaderState| {
                if let Some(earlier) = own.earlier(state, stored)? {
                    return Ok(Round::Done(Allocated::Earlier(earlier)));
                }
                let request = AllocationRequest { verification, ..own.resolve(&state.ledger)? };
                let planned = request.clone();
                let plan = state.attempt(move |ledger, now| ledger.plan(planned.clone(), now))?;
                if let Some(round) = Round::after(&plan, &request) {
                    return Ok(round);
                }
                state.caller = caller;
                let scheduled = state.ledger.apply(plan)?;
                state
                    .conclude(scheduled, &own.audience)
                    .map(|placed| Round::Done(Allocated::Now(placed)))
            };
            self.with_allocation(command.replaces, step).await
        };
        self.placed(self.in_rounds(&verify, round).await?).await
    }

    /// Like [`Self::dry_run`]. Only the clusters that a real call would ask are asked.
    pub async fn dry_run_verified(
        &self,
        command: Box<Allocate>,
        verify: Verify,
    ) -> Result<Box<Decision>> {
        self.recall(command.replaces).await?;
        let command = Arc::new(*command);
        let round = |verification| {
            let command = Arc::clone(&command);
            self.leader.simulate(move |ledger, now| {
                let request = AllocationRequest { verification, ..command.resolve(ledger)? };
                match Round::after(&ledger.plan(request.clone(), now)?, &request) {
                    Some(round) => Ok(round),
                    None => Ok(Round::Done(Box::new(ledger.dry_run(request, now)?))),
                }
            })
        };
        let mut decision = self.in_rounds(&verify, round).await?;
        decision.name_waiters(|tenant| command.audience.may_know(tenant));
        Ok(decision)
    }

    /// `round` is given the answers so far.
    async fn in_rounds<T, F: Future<Output = Result<Round<T>>>>(
        &self,
        verify: &Verify,
        round: impl Fn(Option<Arc<Verification>>) -> F,
    ) -> Result<T> {
        let (start, mut verification) = (Instant::now(), Arc::new(Verification::default()));
        let is_a_tenants = verify.is_a_tenants;
        self.leader.warmed_up().await;
        loop {
            let (workload, clusters) = match round(Some(Arc::clone(&verification))).await? {
                Round::Done(result) => return Ok(result),
                Round::Ask(workload, clusters) => (workload, clusters),
            };
            let questions = self.leader.view(move |ledger, _| {
                Ok(Vec::from_iter(
                    clusters.into_iter().map(|it| question(ledger, &workload, it, is_a_tenants)),
                ))
            });
            let questions = questions.await?;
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
