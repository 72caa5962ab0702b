//! Starting a bootstrap or its undoing, and the dry run.

use berth_bootstrap::{Bootstrap, Data, PASSWORD_PURPOSE, Planned, Profile};
use berth_model::cluster::Cluster;
use berth_model::operation::{Operation, OperationKind, Task};
use berth_model::{AtField, ClusterName, Error, Reason, listed, quote};
use secrecy::SecretString;

use crate::leader::LeaderState;
use crate::{Control, Once, Reply, Result};

const DEFAULT_PROFILE: &str = "default";

pub struct BootstrapOptions {
    /// `None` is the cluster's last profile, or else the default one.
    pub profile: Option<String>,
    /// `None` keeps the stored password, or makes one.
    pub registry_password: Option<SecretString>,
}

/// A bootstrap that can be started in the decision loop.
pub(crate) struct CheckedBootstrap {
    profile: String,
    /// The whole profile, so that a worker needs no files, and a resumed run has the same.
    payload: SecretString,
    password: Option<SecretString>,
}

impl CheckedBootstrap {
    pub(crate) fn start(self, state: &mut LeaderState, name: &ClusterName) -> Result<Operation> {
        let id = state.ledger.cluster(name)?.id;
        if let Some(password) = &self.password {
            state.write(state.store.put_secret(id.0, PASSWORD_PURPOSE, password)?);
        }
        let task = Task::on_cluster(OperationKind::Bootstrap, name.clone());
        let task = Task { subject: self.profile, ..task };
        state.start_operation(task, Some(self.payload))
    }
}

impl BootstrapOptions {
    fn on(self, cluster: &Cluster) -> Self {
        Self { profile: self.profile.or_else(|| cluster.preparation.profile.clone()), ..self }
    }
}

impl Control {
    /// The profile that the options name, provided that their password is fit for use too.
    fn profile(&self, options: &BootstrapOptions) -> Result<&Profile> {
        let (all, name) = (&self.settings.profiles, options.profile.as_deref());
        let profile = all.get(name.unwrap_or(DEFAULT_PROFILE)).ok_or_else(|| {
            let (name, known) =
                (quote(name.unwrap_or_default()), listed(all.iter().map(Profile::name)));
            let problem = format!("there is no profile {name}; these exist: {known}");
            Error::new(Reason::ProfileNotFound, problem).at("profile")
        })?;
        let mut password = options.registry_password.iter();
        password.try_for_each(berth_bootstrap::check_password).at("registry_password")?;
        Ok(profile)
    }

    pub(crate) fn check_bootstrap(&self, options: BootstrapOptions) -> Result<CheckedBootstrap> {
        let profile = self.profile(&options)?;
        Ok(CheckedBootstrap {
            profile: profile.name().into(),
            payload: berth_operations::input(profile).into(),
            password: options.registry_password,
        })
    }

    pub async fn bootstrap(
        &self,
        name: ClusterName,
        options: BootstrapOptions,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let bootstrap = self.check_bootstrap(options.on(&self.registered(&name).await?))?;
        self.start(once, move |state| bootstrap.start(state, &name)).await
    }

    /// What a bootstrap would change.
    pub async fn plan_bootstrap(
        &self,
        name: &ClusterName,
        options: BootstrapOptions,
    ) -> Result<Vec<Planned>> {
        let cluster = self.registered(name).await?;
        let options = options.on(&cluster);
        let profile = self.profile(&options)?;
        let password = match options.registry_password {
            Some(given) => Some(given),
            None => self.store.secret(cluster.id.0, PASSWORD_PURPOSE).await?,
        };
        let password = password.map_or_else(berth_bootstrap::generate_password, Ok);
        let password = password.map_err(|error| Error::new(Reason::Internal, error.to_string()))?;
        let client = self.connect(&cluster).await?;
        let plan = Bootstrap { client: &client, profile, password: &password }.dry_run().await;
        plan.map_err(|error| match error.is_transient() {
            true => Error::new(Reason::ClusterUnavailable, error.message),
            false => Error::new(Reason::ClusterRefused, error.message),
        })
    }

    pub async fn unbootstrap(
        &self,
        name: ClusterName,
        data: Data,
        once: Once<Operation>,
    ) -> Result<Reply<Operation>> {
        let task = Task::on_cluster(OperationKind::Unbootstrap, name);
        let task = Task { input: berth_operations::input(&data), ..task };
        self.start(once, move |state| state.start_operation(task, None)).await
    }
}
