//! `LifecycleService`.

use std::time::Duration;

use berth_machines::lifecycle::{Addon, Pause, Remnant, Resume, TearDown, Upgrade, WaitForWorkers};
use berth_machines::{GroupName, Release};
use berth_model::cluster::Cluster;
use berth_model::operation::{OperationKind, Task};
use berth_model::{AtField, Error, listed, quote};
use berth_proto::v1;
use berth_proto::v1::lifecycle_service_server::LifecycleService;
use prost::Message;
use serde::Serialize;
use strum::VariantNames;
use tonic::Request;

use super::convert;
use crate::api::layer::Caller;
use crate::api::status::{Refusal, answer};
use crate::api::{Answer, Api, operations, parse};
use crate::leader::{Desk, Ticket};

const USUAL_TIMEOUT: Duration = Duration::from_mins(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

fn timeout(given: Option<prost_types::Duration>) -> Result<Duration, Error> {
    let Some(given) = given else { return Ok(USUAL_TIMEOUT) };
    let timeout =
        Duration::try_from(given).ok().filter(|it| !it.is_zero() && *it <= LONGEST_TIMEOUT);
    timeout.ok_or_else(|| Error::invalid("timeout", "must be above zero, and at most 24 hours"))
}

fn version(text: &str) -> Result<String, Error> {
    Release::parse(text).at("version").map(|_| text.trim().into())
}

fn task(kind: OperationKind, cluster: Cluster, subject: &str, input: &impl Serialize) -> Task {
    let input = berth_operations::input(input);
    Task { subject: subject.into(), input, ..Task::on_cluster(kind, cluster.name) }
}

fn addons(names: &[String]) -> Result<Vec<Addon>, Error> {
    if let Some(name) = names.iter().find(|name| name.parse::<Addon>().is_err()) {
        let problem = format!("{} is not one of {}", quote(name), listed(Addon::VARIANTS));
        return Err(Error::invalid("addons", problem));
    }
    let is_meant = |known: &&&str| names.is_empty() || names.iter().any(|name| name == **known);
    Ok(Addon::VARIANTS.iter().filter(is_meant).filter_map(|name| name.parse().ok()).collect())
}

impl Api {
    /// Starts the task that `prepare` gives, unless a call with this ticket has. A repeat must not
    /// be judged again, since the first call's own work may by now forbid it.
    async fn start_prepared<R, F>(
        &self,
        ticket: Option<Ticket>,
        caller: Caller,
        prepare: impl Future<Output = Result<(Task, F), Refusal>>,
    ) -> Result<R, Refusal>
    where
        R: Message + Default + 'static,
        F: FnOnce(Option<v1::Operation>) -> R + Send + 'static,
    {
        if let Some(reply) = self.replayed(&ticket).await? {
            return Ok(reply);
        }
        let ((task, reply), origin) = (prepare.await?, caller.origin());
        let start = move |desk: &mut Desk, now| {
            let mut id = String::new();
            let reply = desk.once(ticket, now, |desk| {
                let operation = operations::render(&desk.start(task, origin, None, now)?);
                id.clone_from(&operation.id);
                Ok(reply(Some(operation)))
            })?;
            Ok((reply, id))
        };
        let (reply, id) = self.leader.place(start).await?;
        self.wake(&id);
        Ok(reply)
    }
}

#[tonic::async_trait]
impl LifecycleService for Api {
    async fn wait_for_workers(
        &self,
        request: Request<v1::WaitForWorkersRequest>,
    ) -> Answer<v1::WaitForWorkersResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("WaitForWorkers", &request.request_id, &request)?;
            let group: Option<GroupName> = parse::optional(&request.node_group, "node_group")?;
            if group.is_some() && request.min_workers > 0 {
                return Err(Error::invalid("min_workers", "cannot be given with node_group").into());
            }
            let wait = WaitForWorkers {
                version: (!request.version.is_empty())
                    .then(|| version(&request.version))
                    .transpose()?,
                group: group.map(|name| name.to_string()),
                min_workers: request.min_workers,
                timeout: timeout(request.timeout)?,
            };
            self.start_prepared(ticket, caller, async {
                let cluster = self.cluster_named(&request.cluster).await?;
                let subject = wait.group.as_deref().or(wait.version.as_deref()).unwrap_or_default();
                let mut task = task(OperationKind::WaitForWorkers, cluster, subject, &wait);
                // In the cluster's own lane, it would hold up the very work that it waits for.
                if let Some(cluster) = task.cluster.clone() {
                    task.lane = berth_model::operation::Lane::Wait(
                        cluster,
                        getrandom::u64().unwrap_or_default(),
                    );
                }
                Ok((task, |operation| v1::WaitForWorkersResponse { operation }))
            })
            .await
        })
        .await
    }

    async fn upgrade_cluster(
        &self,
        request: Request<v1::UpgradeClusterRequest>,
    ) -> Answer<v1::UpgradeClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("UpgradeCluster", &request.request_id, &request)?;
            let upgrade =
                Upgrade { version: version(&request.version)?, timeout: timeout(request.timeout)? };
            let cluster = self.cluster_named(&request.cluster).await?;
            let plan =
                async { self.fleet().open(&cluster).await?.plan_upgrade(&upgrade.version).await };
            if request.dry_run {
                let plan = Some(convert::plan(plan.await?));
                return Ok(v1::UpgradeClusterResponse { operation: None, plan });
            }
            self.start_prepared(ticket, caller, async {
                let plan = plan.await?;
                plan.check()?;
                let task = task(
                    OperationKind::UpgradeCluster,
                    cluster.clone(),
                    &upgrade.version,
                    &upgrade,
                );
                let plan = Some(convert::plan(plan));
                Ok((task, |operation| v1::UpgradeClusterResponse { operation, plan }))
            })
            .await
        })
        .await
    }

    async fn pause_cluster(
        &self,
        request: Request<v1::PauseClusterRequest>,
    ) -> Answer<v1::PauseClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("PauseCluster", &request.request_id, &request)?;
            let pause = Pause { force: request.force, timeout: timeout(request.timeout)? };
            self.start_prepared(ticket, caller, async {
                let cluster = self.cluster_named(&request.cluster).await?;
                pause.check(self.fleet(), &cluster).await?;
                let task = task(OperationKind::PauseCluster, cluster, "", &pause);
                Ok((task, |operation| v1::PauseClusterResponse { operation }))
            })
            .await
        })
        .await
    }

    async fn resume_cluster(
        &self,
        request: Request<v1::ResumeClusterRequest>,
    ) -> Answer<v1::ResumeClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("ResumeCluster", &request.request_id, &request)?;
            let resume = Resume { timeout: timeout(request.timeout)? };
            self.start_prepared(ticket, caller, async {
                let cluster = self.cluster_named(&request.cluster).await?;
                self.fleet().open(&cluster).await?;
                let task = task(OperationKind::ResumeCluster, cluster, "", &resume);
                Ok((task, |operation| v1::ResumeClusterResponse { operation }))
            })
            .await
        })
        .await
    }

    async fn tear_down_cluster(
        &self,
        request: Request<v1::TearDownClusterRequest>,
    ) -> Answer<v1::TearDownClusterResponse> {
        let (caller, request) = Caller::of(request);
        answer(async {
            let ticket = parse::ticket("TearDownCluster", &request.request_id, &request)?;
            let teardown =
                TearDown { addons: addons(&request.addons)?, timeout: timeout(request.timeout)? };
            let cluster = self.cluster_named(&request.cluster).await?;
            let survey = async {
                let objects = |Remnant { kind, count }| v1::AddonObjects {
                    kind: kind.into(),
                    installed: count.is_some(),
                    count: count.unwrap_or(0).try_into().unwrap_or(u32::MAX),
                };
                let remnants = teardown.survey(self.fleet(), &cluster).await?;
                Ok::<Vec<_>, Refusal>(remnants.into_iter().map(objects).collect())
            };
            if request.dry_run {
                return Ok(v1::TearDownClusterResponse { operation: None, objects: survey.await? });
            }
            if request.confirm != request.cluster {
                let problem =
                    format!("must be {}, since this deletes objects for good", cluster.name);
                return Err(Error::invalid("confirm", problem).into());
            }
            self.start_prepared(ticket, caller, async {
                let (objects, subject) = (survey.await?, listed(&teardown.addons));
                let task =
                    task(OperationKind::TearDownCluster, cluster.clone(), &subject, &teardown);
                Ok((task, |operation| v1::TearDownClusterResponse { operation, objects }))
            })
            .await
        })
        .await
    }
}
