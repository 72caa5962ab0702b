//! Makes a ServiceAccount for Berth, with the person's own login.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use backon::{ConstantBuilder, Retryable};
use berth_kube::objects::{ObjectError, ObjectExt, ObjectRef, Objects, Write};
use berth_kube::rbac::{ACCOUNT, Feature, USUAL_NAMESPACE};
use berth_kube::{ClusterError, Kubeconfig, ListParams};
use berth_model::tenant::TENANT_LABEL;
use berth_model::{Namespace, listed};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use secrecy::SecretString;
use serde_json::{Value, json};

use crate::output::note;

/// For a cluster that keeps `kube-system` to itself, as GKE Autopilot does. No tenant can be given a
/// name that starts with `berth-`.
const FALLBACK_NAMESPACE: &str = "berth-system";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// For a controller, or an API server's cache, to catch up.
const PATIENCE: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(120);

pub(crate) struct Wanted<'a> {
    pub(crate) features: BTreeSet<Feature>,
    pub(crate) namespace: Option<&'a Namespace>,
    /// Whether Berth has the cluster already, and so must not lose the roles of an earlier account.
    pub(crate) is_registered: bool,
}

/// A kubeconfig for the same cluster as `own`, with the account's token. A repeat brings the
/// objects up to date, and gets the same token.
pub(crate) async fn create(own: &Kubeconfig, wanted: Wanted<'_>) -> Result<Kubeconfig> {
    let issued = issue(own, wanted).await;
    let (namespace, token) = issued.context("cannot make the ServiceAccount")?;
    let kubeconfig = own.with_token(ACCOUNT, &token);

    let client = kubeconfig.sign_in().await?;
    let is_early = |error: &ClusterError| matches!(error, ClusterError::Permission(_));
    let inspection = (|| client.inspect()).retry(PATIENCE).when(is_early).await;
    inspection
        .context("the ServiceAccount was made, but its token does not work at this server")?;
    note(&format!("The ServiceAccount {namespace}/{ACCOUNT} is ready."));
    Ok(kubeconfig)
}

async fn issue(own: &Kubeconfig, mut wanted: Wanted<'_>) -> Result<(String, SecretString)> {
    let objects = own.sign_in().await?.objects();
    let mut earlier = earlier_accounts(&objects).await?;
    let namespace = match (wanted.namespace, &Vec::from_iter(earlier.keys())[..]) {
        (Some(given), _) => given.to_string(),
        (None, []) => first_namespace(&objects).await?.into(),
        (None, [only]) => (*only).clone(),
        (None, several) => bail!(
            "there is one in each of {}: choose with --service-account-namespace",
            listed(several)
        ),
    };
    let is_new = earlier.remove(&namespace).is_none();
    let account = Account { objects: &objects, namespace: &namespace };
    if namespace != USUAL_NAMESPACE {
        account.ensure_namespace().await?;
    }
    account.apply(Write::Commit).await?;
    if wanted.is_registered && is_new {
        for (other, features) in earlier {
            note(&format!("{other}/{ACCOUNT} stays. Once nothing uses it, delete it."));
            wanted.features.extend(features);
        }
    }
    for object in wanted.features.iter().flat_map(|feature| feature.granted_in(&namespace)) {
        objects.apply(&object, Write::Commit).await?;
    }
    let token = account.token().await?;
    Ok((namespace, token))
}

/// The features of each account that was made before and is still there, by its namespace.
async fn earlier_accounts(objects: &Objects) -> Result<BTreeMap<String, BTreeSet<Feature>>> {
    let berths = ListParams::default().labels(&format!("{MANAGED_BY}=berth"));
    let bindings = match objects.list_as::<ClusterRoleBinding>(None, berths).await {
        Err(ObjectError::Forbidden { .. }) => Vec::new(),
        listed => listed?,
    };
    let mut bound = BTreeMap::<String, BTreeSet<Feature>>::new();
    for ClusterRoleBinding { role_ref, subjects, .. } in bindings {
        let accounts = subjects.into_iter().flatten().filter(|subject| subject.name == ACCOUNT);
        for namespace in accounts.filter_map(|subject| subject.namespace) {
            bound.entry(namespace).or_default().extend(Feature::of_role(&role_ref.name));
        }
    }
    let mut accounts = BTreeMap::new();
    for (namespace, features) in bound {
        let account = ObjectRef::new("v1", "ServiceAccount", Some(&namespace), ACCOUNT);
        if objects.get(&account).await?.is_some() {
            accounts.insert(namespace, features);
        }
    }
    Ok(accounts)
}

async fn first_namespace(objects: &Objects) -> Result<&'static str> {
    let usual = Account { objects, namespace: USUAL_NAMESPACE };
    let refusal = match usual.apply(Write::DryRun).await {
        Err(refusal @ (ObjectError::Forbidden { .. } | ObjectError::Invalid { .. })) => refusal,
        tried => return Ok(tried.map(|()| USUAL_NAMESPACE)?),
    };
    // Someone who may do nothing here is better told of the first thing that was refused.
    let fallback = Account { objects, namespace: FALLBACK_NAMESPACE };
    let namespace = fallback.namespace_object();
    ensure!(objects.apply(&namespace, Write::DryRun).await.is_ok(), refusal);
    note(&format!(
        "The cluster refuses the account in {USUAL_NAMESPACE}, so it goes in \
         {FALLBACK_NAMESPACE} ({refusal})."
    ));
    Ok(FALLBACK_NAMESPACE)
}

struct Account<'a> {
    objects: &'a Objects,
    namespace: &'a str,
}

impl Account<'_> {
    /// Elsewhere, the Helm chart's own Secret may have the account's name.
    fn secret_name(&self) -> &'static str {
        if self.namespace == USUAL_NAMESPACE { ACCOUNT } else { "berth-token" }
    }

    fn namespace_object(&self) -> Value {
        object("Namespace", None, self.namespace)
    }

    async fn ensure_namespace(&self) -> Result<()> {
        let namespace = self.namespace_object();
        match self.objects.get(&ObjectRef::of(&namespace)?).await? {
            Some(live) => ensure!(
                live.label(TENANT_LABEL).is_none(),
                "the namespace {} is a tenant's, who could read the token",
                self.namespace
            ),
            None => drop(self.objects.create(&namespace, Write::Commit).await?),
        }
        Ok(())
    }

    /// The token is a Secret's, since a TokenRequest's expires: on EKS within a day.
    async fn apply(&self, write: Write) -> Result<(), ObjectError> {
        let mut secret = object("Secret", Some(self.namespace), self.secret_name());
        secret["type"] = "kubernetes.io/service-account-token".into();
        secret["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": ACCOUNT});
        for object in [object("ServiceAccount", Some(self.namespace), ACCOUNT), secret] {
            self.objects.apply(&object, write).await?;
        }
        Ok(())
    }

    async fn token(&self) -> Result<SecretString> {
        let read = async || {
            let secret = self.objects.get_as::<Secret>(Some(self.namespace), self.secret_name());
            let token = secret.await?.and_then(|secret| secret.data?.remove("token"));
            let token =
                token.context("the cluster's token controller did not fill in the Secret")?;
            anyhow::Ok(String::from_utf8(token.0)?.into())
        };
        read.retry(PATIENCE).when(|error| !error.is::<ObjectError>()).await
    }
}

fn object(kind: &str, namespace: Option<&str>, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {MANAGED_BY: "berth"}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}
