//! What one operation needs of an environment: its record, its namespace and its manifests.

use std::time::Duration;

use berth_kube::objects::{Objects, Pending, ResourceExt, Wait, WaitError};
use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState};
use berth_model::{Error, Namespace, Reason};
use berth_operations::{Failure, Run};
use berth_proto::Channel;
use berth_proto::internal::environment_work_service_client::EnvironmentWorkServiceClient;
use secrecy::{ExposeSecret, SecretString};

use crate::deployer::Deployer;
use crate::workloads::{RootOwner, Workloads};
use crate::{EnvironmentInput, ManagedNamespace, Manifests, Policy};

/// Beyond a stage's two waits, for its calls. Each step asks for a token of its own.
const TOKEN_MARGIN: Duration = Duration::from_mins(30);
/// For what the control plane does by itself, however short a stage's timeout is.
pub(super) const CONTROL_PLANE: Duration = Duration::from_mins(1);
const MAX_MESSAGE_BYTES: usize = 1000;
const PODS_NAMED: usize = 3;

pub(super) struct EnvironmentContext<'a> {
    pub(super) run: &'a Run,
    pub(super) input: &'a EnvironmentInput,
    /// The environment as the operation found it.
    pub(super) before: Environment,
    pub(super) managed: ManagedNamespace,
    pub(super) timeout: Duration,
    on_wait: Box<dyn Fn(&str) + Send + Sync + 'a>,
}

pub(super) fn forbidden(key: &EnvironmentKey, problem: &str) -> Failure {
    Error::new(Reason::ForbiddenTransition, format!("the environment {key} {problem}")).into()
}

pub(super) fn brief(failure: &Failure) -> String {
    failure.message[..failure.message.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}

/// Parsing megabytes would hold up the renewal of every operation's lease.
pub(super) async fn parse(
    (key, namespace): (&EnvironmentKey, &Namespace),
    text: SecretString,
    policy: Option<Policy>,
) -> Result<Manifests, Failure> {
    let (name, namespace) = (key.name.clone(), namespace.clone());
    let read = move || {
        Manifests::read(text.expose_secret(), (&name, &namespace), policy.as_ref(), &mut Vec::new())
    };
    let read = tokio::task::spawn_blocking(read)
        .await
        .map_err(|_| Error::invalid("manifests", "cannot be read"))?;
    Ok(read.map_err(|error| Error::invalid("manifests", error))?)
}

/// Takes the operation to the lane of the environment's cluster, which a fallback or a first
/// allocation may have changed since the request.
pub(super) async fn follow(run: &Run, key: &EnvironmentKey) -> Result<(), Failure> {
    let Some(Environment { cluster, .. }) = run.store().environment(key).await? else {
        return Ok(());
    };
    if run.spec.task.cluster.as_ref() != Some(&cluster)
        && run.store().cluster(&cluster).await?.is_some()
    {
        run.move_to(&cluster).await?;
    }
    Ok(())
}

/// A request for a suspended tenant is refused, but a retry is not.
pub(super) async fn require_unsuspended(run: &Run, key: &EnvironmentKey) -> Result<(), Failure> {
    if run.store().tenant(&key.tenant).await?.is_suspended {
        let problem = format!("tenant {} is suspended", key.tenant);
        return Err(Error::new(Reason::TenantSuspended, problem).into());
    }
    Ok(())
}

/// Reads the environment for an operation that is about to begin.
pub(super) async fn find(run: &Run, key: &EnvironmentKey) -> Result<Environment, Failure> {
    Ok(run.store().environment(key).await?.ok_or_else(|| key.not_found())?)
}

/// Likewise, for one that needs a good revision and a tenant that is not suspended.
pub(super) async fn find_deployed(run: &Run, key: &EnvironmentKey) -> Result<Environment, Failure> {
    let found = find(run, key).await?;
    require_unsuspended(run, key).await?;
    found.current().ok_or_else(|| forbidden(key, "has not been deployed"))?;
    Ok(found)
}

impl<'a> EnvironmentContext<'a> {
    pub(super) fn new(
        run: &'a Run,
        input: &'a EnvironmentInput,
        before: Environment,
        timeout: Duration,
    ) -> Self {
        let managed = ManagedNamespace::of(&before);
        Self { run, input, before, managed, timeout, on_wait: Box::new(|what| run.waiting(what)) }
    }

    /// Begins a pause, a resume or a deletion.
    pub(super) async fn begin(
        run: &'a Run,
        input: &'a EnvironmentInput,
        state: EnvironmentState,
    ) -> Result<Self, Failure> {
        follow(run, &input.key).await?;
        let look = || async {
            match state {
                EnvironmentState::Deleting => find(run, &input.key).await,
                _ => find_deployed(run, &input.key).await,
            }
        };
        let before = run.step("find", look).await?;
        let timeout = input.timeout_for(&before);
        let context = Self::new(run, input, before, timeout);
        run.cleanup("begin", || context.leave_as(state, None)).await?;
        Ok(context)
    }

    /// The environment as it is now.
    pub(super) async fn environment(&self) -> Result<Environment, Failure> {
        let key = &self.input.key;
        let found = self.run.store().environment(key).await?;
        Ok(found.filter(|found| found.id == self.before.id).ok_or_else(|| key.not_found())?)
    }

    pub(super) async fn amend(&self, change: impl FnOnce(&mut Environment)) -> Result<(), Failure> {
        let mut environment = self.environment().await?;
        change(&mut environment);
        self.run.apply(vec![self.run.store().put_environment(&environment)?]).await
    }

    /// Records the environment's state, and the failure that led to it.
    pub(super) async fn leave_as(
        &self,
        state: EnvironmentState,
        failure: Option<&Failure>,
    ) -> Result<(), Failure> {
        let (operation, message) = (self.run.spec.id, failure.map(brief));
        self.amend(|environment| {
            message.iter().for_each(|why| environment.conclude(operation, Err(why.clone())));
            (environment.state, environment.operation) = (state, operation);
            environment.message = message.unwrap_or_default();
        })
        .await
    }

    /// Records how an operation's steps came out, and passes that on.
    pub(super) async fn end(
        &self,
        state: EnvironmentState,
        outcome: Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.run.cleanup("end", || self.leave_as(state, outcome.as_ref().err())).await?;
        outcome
    }

    pub(super) fn wait(&self) -> Wait<'_> {
        self.wait_for(self.timeout)
    }

    /// For what does not depend on how long pods take to start.
    pub(super) fn patient_wait(&self) -> Wait<'_> {
        self.wait_for(CONTROL_PLANE.max(self.timeout))
    }

    pub(super) fn wait_for(&self, timeout: Duration) -> Wait<'_> {
        Wait { timeout, on_wait: &*self.on_wait }
    }

    /// The cluster, as Berth's own user.
    pub(super) async fn objects(&self) -> Result<Objects, Failure> {
        Ok(self.run.connect(&self.before.cluster).await?.objects())
    }

    /// The cluster, as the namespace's identity.
    pub(super) async fn deployer<'b>(&'b self, own: &'b Objects) -> Result<Deployer<'b>, Failure> {
        let cluster = self.run.cluster(&self.before.cluster).await?;
        let kubeconfig =
            berth_operations::kubeconfig::<Failure>(self.run.store(), &cluster).await?;
        let (way_in, lifetime) =
            ((self.run.dialer(), &kubeconfig), self.timeout * 2 + TOKEN_MARGIN);
        let (_, objects) = self.managed.sign_in(own, way_in, lifetime).await?;
        Ok(Deployer { objects, own, managed: &self.managed })
    }

    /// Makes the deployer, which a revocation may have deleted, and waits until it has its rights.
    pub(super) async fn admit(&self, objects: &Objects) -> Result<(), Failure> {
        self.managed.require_open(objects).await?;
        self.managed.admit(objects).await?;
        self.managed
            .until_admitted(&self.deployer(objects).await?.objects, self.patient_wait())
            .await
    }

    pub(super) async fn leader(&self) -> Result<EnvironmentWorkServiceClient<Channel>, Failure> {
        Ok(EnvironmentWorkServiceClient::new(self.run.berth().await?.channel()))
    }

    pub(super) async fn workloads(&self, objects: &Objects) -> Result<Workloads, Failure> {
        Ok(Workloads::read(objects, &self.managed.namespace).await?)
    }

    /// Waits until no pod runs of whose owner `must_go` is true.
    pub(super) async fn until_stopped(
        &self,
        objects: &Objects,
        timeout: Duration,
        must_go: impl Fn(&RootOwner<'_>) -> bool,
    ) -> Result<(), WaitError> {
        let look = || async {
            let all = Workloads::read(objects, &self.managed.namespace).await?;
            let left = all.running_pods().filter(|(_, owner)| must_go(owner));
            let names: Vec<_> = left.map(|(pod, _)| pod.name_any()).collect();
            let shown = names[..PODS_NAMED.min(names.len())].join(", ");
            Ok(match names.len() {
                0 => None,
                1 => Some(Pending::new(format!("Pod {shown} to end"))),
                count => Some(Pending::new(format!("{count} pods to end, among them {shown}"))),
            })
        };
        self.wait_for(timeout).until(look).await
    }

    /// Allows in `manifests` for the claims that the namespace has.
    pub(super) async fn with_claims(
        &self,
        objects: &Objects,
        manifests: &Manifests,
    ) -> Result<Manifests, Failure> {
        let (claims, mut manifests) = (self.managed.claims(objects).await?, manifests.clone());
        manifests.keep_claims(claims).iter().for_each(|warning| self.run.warn(warning));
        Ok(manifests)
    }

    /// The manifests of the revision that was current when the operation began.
    pub(super) async fn last_good(&self, objects: &Objects) -> Result<Manifests, Failure> {
        self.with_claims(objects, &self.as_written().await?).await
    }

    /// Likewise, with no regard to the claims that exist.
    pub(super) async fn as_written(&self) -> Result<Manifests, Failure> {
        let revision = self.before.current().unwrap_or_default();
        let text = self.run.store().manifests(&self.before, revision).await?;
        let lost = || {
            Error::new(
                Reason::Internal,
                format!("the manifests of revision {revision} are missing"),
            )
        };
        parse((&self.input.key, &self.before.namespace), text.ok_or_else(lost)?, None).await
    }
}
