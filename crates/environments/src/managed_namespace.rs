//! A namespace that Berth has made for one allocation, and its identity.

use std::time::Duration;

use berth_kube::objects::{
    DynamicObject, ObjectError, ObjectExt, ObjectRef, Objects, Pending, ResourceExt, Wait, Write,
};
use berth_kube::{Dialer, Kubeconfig};
use berth_model::environment::{
    DEPLOYER, DEPLOYER_BINDINGS, ENVIRONMENT_LABEL, Environment, LEFT_BEHIND_LABEL, LIMITS_NAME,
    OWNER_LABEL, RBAC,
};
use berth_model::tenant::{SUSPENSION_QUOTA, TENANT_LABEL};
use berth_model::{AllocationId, EnvironmentName, Namespace, Reason, TenantName};
use berth_operations::Failure;
use k8s_openapi::api::core::v1 as core;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::PodSecurity;
use super::permissions::DEPLOYER_RULES;
use super::roles::RBAC_GROUP;

/// A namespace, and whose it is meant to be.
#[derive(Clone, Debug)]
pub struct ManagedNamespace {
    pub namespace: Namespace,
    /// The allocation that it is made for.
    pub owner: AllocationId,
    pub tenant: Option<TenantName>,
    /// `None` where its owner deploys by itself.
    pub environment: Option<EnvironmentName>,
}

/// A token of a namespace's deployer.
pub struct Token {
    pub secret: SecretString,
    /// When it stops working, in RFC 3339.
    pub expiry: String,
}

impl ManagedNamespace {
    pub fn of(Environment { key, namespace, owner, .. }: &Environment) -> Self {
        let (tenant, environment) = (Some(key.tenant.clone()), Some(key.name.clone()));
        Self { namespace: namespace.clone(), owner: *owner, tenant, environment }
    }

    pub(super) fn object(&self, api_version: &str, kind: &str, name: &str) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn reference(&self, api_version: &str, kind: &str, name: &str) -> ObjectRef {
        ObjectRef::new(api_version, kind, Some(self.namespace.as_str()), name)
    }

    pub(super) fn itself(&self) -> ObjectRef {
        ObjectRef::new("v1", "Namespace", None, self.namespace.as_str())
    }

    fn is(&self, live: &DynamicObject) -> bool {
        live.label(OWNER_LABEL) == Some(&self.owner.to_string())
    }

    /// The namespace, unless there is none or it is someone else's.
    pub async fn find(&self, objects: &Objects) -> Result<Option<DynamicObject>, ObjectError> {
        Ok(objects.get(&self.itself()).await?.filter(|live| self.is(live)))
    }

    /// The other allocation of this tenant's that the namespace was made for, if there is one and
    /// it was of the same environment, or of none.
    pub async fn earlier_owner(
        &self,
        objects: &Objects,
    ) -> Result<Option<AllocationId>, ObjectError> {
        let tenant = self.tenant.as_ref().map(TenantName::as_str);
        let is_same_tenants = |live: &DynamicObject| {
            !self.is(live)
                && live.label(TENANT_LABEL) == tenant
                && live.label(ENVIRONMENT_LABEL)
                    == self.environment.as_ref().map(EnvironmentName::as_str)
        };
        let live = objects.get(&self.itself()).await?.filter(is_same_tenants);
        Ok(live.and_then(|live| live.label(OWNER_LABEL)?.parse().ok()))
    }

    /// Makes the namespace. One that exists must be this one's already, or `predecessor`'s.
    pub async fn claim(
        &self,
        objects: &Objects,
        level: PodSecurity,
        predecessor: Option<AllocationId>,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let mut labels = json!({
            OWNER_LABEL: self.owner,
            TENANT_LABEL: self.tenant,
            ENVIRONMENT_LABEL: self.environment,
            "pod-security.kubernetes.io/enforce": level,
        });
        labels.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
        match objects.get(&self.itself()).await? {
            Some(live) if live.is_terminating() => wait.until_gone(objects, &live).await?,
            Some(live) => {
                if !self.is(&live) {
                    let earlier = predecessor.map(|owner| Self { owner, ..self.clone() });
                    earlier
                        .filter(|earlier| earlier.is(&live))
                        .ok_or_else(|| self.taken())?
                        .revoke(objects)
                        .await?;
                }
                labels[LEFT_BEHIND_LABEL] = Value::Null;
                let version = live.resource_version();
                let patch = json!({"metadata": {"resourceVersion": version, "labels": labels}});
                return Ok(objects.merge_patch(&self.itself(), &patch).await.map(drop)?);
            }
            None => {}
        }
        // An apply would also succeed on a namespace that someone has made since the read.
        let metadata = json!({"name": self.namespace, "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        Ok(objects.create(&namespace, Write::Commit).await.map(drop)?)
    }

    fn taken(&self) -> Failure {
        let name = &self.namespace;
        let message =
            format!("the namespace {name} exists, and Berth did not make it for this allocation");
        berth_model::Error::new(Reason::NameTaken, message).into()
    }

    /// Refuses a namespace that is suspended by its annotation, or that a resume has yet to reach.
    /// Its workloads are at zero, and their counts are not this environment's to remember.
    pub async fn require_open(&self, objects: &Objects) -> Result<(), Failure> {
        let zero_quota = self.reference("v1", "ResourceQuota", SUSPENSION_QUOTA);
        let problem = format!("the namespace {} is suspended", self.namespace);
        match objects.get(&zero_quota).await? {
            Some(_) => Err(berth_model::Error::new(Reason::TenantSuspended, problem).into()),
            None => Ok(()),
        }
    }

    /// Makes the deployer, and gives it its rights.
    pub async fn admit(&self, objects: &Objects) -> Result<(), ObjectError> {
        let binding = |name, role_kind| {
            let mut binding = self.object(RBAC, "RoleBinding", name);
            binding["roleRef"] =
                json!({"apiGroup": RBAC_GROUP, "kind": role_kind, "name": DEPLOYER});
            binding["subjects"] =
                json!([{"kind": "ServiceAccount", "name": DEPLOYER, "namespace": self.namespace}]);
            binding
        };
        let mut role = self.object(RBAC, "Role", DEPLOYER);
        role["rules"] = json!(DEPLOYER_RULES);
        let extra = objects.get(&ObjectRef::new(RBAC, "ClusterRole", None, DEPLOYER)).await?;
        let extra = extra.map(|_| binding(DEPLOYER_BINDINGS[1], "ClusterRole"));
        let account = self.object("v1", "ServiceAccount", DEPLOYER);
        for object in [account, role].into_iter().chain(extra).chain([binding(DEPLOYER, "Role")]) {
            objects.apply(&object, Write::Commit).await?;
        }
        Ok(())
    }

    /// A new token of the deployer's, and the cluster as its holder sees it. `own` is Berth's kubeconfig.
    pub async fn sign_in(
        &self,
        objects: &Objects,
        (dialer, own): (&Dialer, &Kubeconfig),
        lifetime: Duration,
    ) -> Result<(Token, Objects), ObjectError> {
        let account = self.reference("v1", "ServiceAccount", DEPLOYER);
        let issued = objects.request_token(&account, lifetime).await?;
        let token = Token {
            secret: issued.token.into(),
            expiry: issued.expiration_timestamp.0.to_string(),
        };
        let client = dialer.connect(&own.with_token("deployer", &token.secret)).await?;
        Ok((token, client.objects()))
    }

    /// Waits until the API server's authorizer has heard of the deployer's role.
    pub async fn until_admitted(
        &self,
        as_deployer: &Objects,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let look = || async {
            match self.quota(as_deployer, LIMITS_NAME).await {
                Err(ObjectError::Forbidden { .. }) => Ok(Some(Pending::new("the deployer's role"))),
                read => Ok(read.map(|_| None)?),
            }
        };
        Ok(wait.until(look).await?)
    }

    /// Voids every token of the deployer's. The bindings go first, since a server remembers a good
    /// token for some seconds.
    pub async fn revoke(&self, objects: &Objects) -> Result<(), ObjectError> {
        if self.find(objects).await?.is_none() {
            return Ok(());
        }
        let bindings = DEPLOYER_BINDINGS.map(|name| self.reference(RBAC, "RoleBinding", name));
        for object in bindings.into_iter().chain([self.reference("v1", "ServiceAccount", DEPLOYER)])
        {
            if let Some(live) = objects.get(&object).await? {
                objects.delete_live(&live).await?;
            }
        }
        Ok(())
    }

    /// Starts to delete the namespace, with all that is in it.
    pub async fn remove(&self, objects: &Objects) -> Result<(), ObjectError> {
        if let Some(live) = self.find(objects).await?.filter(|live| !live.is_terminating()) {
            objects.delete_live(&live).await?;
        }
        Ok(())
    }

    pub(super) async fn until_removed(
        &self,
        objects: &Objects,
        wait: Wait<'_>,
    ) -> Result<(), Failure> {
        let look = || async {
            Ok(self.find(objects).await?.map(|live| {
                let status = live.try_parse().ok().and_then(|live: core::Namespace| live.status);
                let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
                let troubles = conditions.into_iter().filter(|it| it.status == "True");
                let why: String =
                    troubles.map(|it| format!("; {}", it.message.unwrap_or_default())).collect();
                Pending::new(format!("{} to be deleted{why}", self.itself()))
            }))
        };
        Ok(wait.until(look).await?)
    }
}
