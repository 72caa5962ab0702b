//! Starting a bootstrap or its undoing, the dry run, and what the cluster shows of them.

use berth_bootstrap::{
    Bootstrap, Change, FieldChange, PASSWORD_PURPOSE, Planned, Profile, StepError,
};
use berth_model::operation::{
    Operation, OperationKind, OperationSpec, OperationState, Origin, Task,
};
use berth_model::{AtField, ClusterName, Error, Reason, Timestamp, listed, quote};
use berth_proto::v1;
use berth_scheduler::BootstrapOutcome;
use berth_store::Store;
use secrecy::SecretString;

use super::layer::Caller;
use super::status::Refusal;
use super::workers::cluster_of;
use super::{Api, parse};
use crate::leader::Desk;

const DEFAULT_PROFILE: &str = "default";

/// A bootstrap that has been checked, and can be started in the decision loop.
pub(super) struct Order {
    profile: String,
    /// The whole profile, so that a worker needs no files, and a resumed run has the same.
    payload: SecretString,
    password: Option<SecretString>,
    origin: Origin,
    store: Store,
}

impl Order {
    pub(super) fn start(
        self,
        desk: &mut Desk,
        name: &ClusterName,
        now: Timestamp,
    ) -> Result<Operation, Error> {
        let id = desk.ledger.cluster(name)?.id;
        if let Some(password) = &self.password {
            desk.write(
                self.store.put_secret(id.0, PASSWORD_PURPOSE, password).map_err(Refusal::from)?,
            );
        }
        let task = Task {
            subject: self.profile,
            ..Task::on_cluster(OperationKind::Bootstrap, name.clone())
        };
        desk.start(task, self.origin, Some(self.payload), now)
    }
}

fn password(text: String) -> Result<Option<SecretString>, Error> {
    let password = (!text.is_empty()).then(|| SecretString::from(text));
    password.iter().try_for_each(berth_bootstrap::check_password).at("registry_password")?;
    Ok(password)
}

fn planned(Planned { step, object, change, manifest }: Planned) -> v1::PlannedObject {
    let field = |FieldChange { path, before, after }| v1::FieldChange {
        path,
        before: before.to_string(),
        after: after.to_string(),
    };
    let (change, fields) = match change {
        Change::Create => (v1::ObjectChange::Create, Vec::new()),
        Change::Update(fields) => (v1::ObjectChange::Update, fields),
        Change::Unchanged => (v1::ObjectChange::Unchanged, Vec::new()),
        Change::Delete => (v1::ObjectChange::Delete, Vec::new()),
        Change::NotOwned => (v1::ObjectChange::NotOwned, Vec::new()),
    };
    v1::PlannedObject {
        step: step.to_string(),
        api_version: object.api_version,
        kind: object.kind,
        namespace: object.namespace.unwrap_or_default(),
        name: object.name,
        change: change.into(),
        fields: fields.into_iter().map(field).collect(),
        manifest: super::render::text(manifest),
    }
}

fn refusal(error: StepError) -> Error {
    let reason =
        if error.is_transient() { Reason::ClusterUnavailable } else { Reason::ClusterRefused };
    Error::new(reason, error.message)
}

impl Api {
    fn profile(&self, name: &str) -> Result<&Profile, Error> {
        self.profiles.get(if name.is_empty() { DEFAULT_PROFILE } else { name }).ok_or_else(|| {
            let known = listed(self.profiles.iter().map(Profile::name));
            let problem = format!("there is no profile {}; these exist: {known}", quote(name));
            Error::new(Reason::ProfileNotFound, problem).at("profile")
        })
    }

    pub(super) fn order_bootstrap(
        &self,
        profile: &str,
        registry_password: String,
        caller: &Caller,
    ) -> Result<Order, Error> {
        let profile = self.profile(profile)?;
        Ok(Order {
            profile: profile.name().into(),
            payload: berth_operations::input(profile).into(),
            password: password(registry_password)?,
            origin: caller.origin(),
            store: self.store.clone(),
        })
    }

    pub(super) fn profiles(&self) -> Vec<v1::Profile> {
        let profile = |profile: &Profile| v1::Profile {
            name: profile.name().into(),
            description: profile.description().into(),
            steps: berth_bootstrap::steps(profile).iter().map(ToString::to_string).collect(),
        };
        self.profiles.iter().map(profile).collect()
    }

    pub(super) async fn bootstrap(
        &self,
        request: v1::BootstrapClusterRequest,
        caller: Caller,
    ) -> Result<v1::BootstrapClusterResponse, Refusal> {
        let ticket = parse::ticket("BootstrapCluster", &request.request_id, &request)?;
        let cluster = self.registered(&request.name.parse().at("name")?).await?;
        let asked = Some(&request.profile).filter(|profile| !profile.is_empty());
        let profile = asked.or(cluster.preparation.profile.as_ref()).map_or("", String::as_str);
        if !request.dry_run {
            let order = self.order_bootstrap(profile, request.registry_password, &caller)?;
            let start = move |desk: &mut Desk, now| order.start(desk, &cluster.name, now);
            let operation = Some(self.start_operation(ticket, start).await?);
            return Ok(v1::BootstrapClusterResponse { operation, objects: Vec::new() });
        }
        let profile = self.profile(profile)?;
        let password = match password(request.registry_password)? {
            Some(given) => Some(given),
            None => self.store.secret(cluster.id.0, PASSWORD_PURPOSE).await?,
        };
        let password = password.map_or_else(berth_bootstrap::generate_password, Ok);
        let password = password.map_err(|error| Error::new(Reason::Internal, error.to_string()))?;
        let client = self.connect(&cluster).await?;
        let plan = Bootstrap { client: &client, profile, password: &password }.dry_run().await;
        let objects = plan.map_err(refusal)?.into_iter().map(planned).collect();
        Ok(v1::BootstrapClusterResponse { operation: None, objects })
    }

    pub(super) async fn unbootstrap(
        &self,
        request: v1::UnbootstrapClusterRequest,
        caller: Caller,
    ) -> Result<v1::Operation, Error> {
        let ticket = parse::ticket("UnbootstrapCluster", &request.request_id, &request)?;
        let task = Task::on_cluster(OperationKind::Unbootstrap, request.name.parse().at("name")?);
        let data = if request.delete_data {
            berth_bootstrap::Data::Delete
        } else {
            berth_bootstrap::Data::Keep
        };
        let (task, origin) =
            (Task { input: berth_operations::input(&data), ..task }, caller.origin());
        self.start_operation(ticket, move |desk, now| desk.start(task, origin, None, now)).await
    }

    pub(super) async fn record_bootstrap(
        &self,
        spec: OperationSpec,
        outcome: BootstrapOutcome,
    ) -> Result<(), Error> {
        let record = move |desk: &mut Desk, _| {
            if let Some(name) = cluster_of(desk, &spec) {
                desk.ledger.end_bootstrap(name, spec.id, outcome);
            }
            Ok(())
        };
        self.leader.call(record).await
    }

    /// No worker reports on an operation that was cancelled before it began.
    pub(super) async fn note_cancelled_bootstrap(
        &self,
        operation: &Operation,
    ) -> Result<(), Error> {
        let kind = operation.spec.task.kind;
        let is_preparation = matches!(kind, OperationKind::Bootstrap | OperationKind::Unbootstrap);
        if !is_preparation || operation.state != OperationState::Cancelled {
            return Ok(());
        }
        let outcome = BootstrapOutcome::Failed("it was cancelled".into());
        self.record_bootstrap(operation.spec.clone(), outcome).await
    }
}
