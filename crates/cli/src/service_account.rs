//! Makes a ServiceAccount for Berth, with the person's own login.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use berth_kube::rbac::Feature;
use berth_kube::{Call, ClusterClient, ClusterError, Kubeconfig};
use http::Method;
use secrecy::SecretString;
use serde_json::{Value, json};

use crate::output::note;

const NAMESPACE: &str = "kube-system";
/// Of the account, and of its token's Secret.
const NAME: &str = "berth";

/// For a controller, or an API server's cache, to catch up.
const PATIENCE: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(120);

/// A kubeconfig for the same cluster as `own`, with the account's token. A repeat brings the
/// objects up to date, and gets the same token.
pub(crate) async fn create(own: &Kubeconfig, features: &BTreeSet<Feature>) -> Result<Kubeconfig> {
    let issue = async {
        let cluster = own.sign_in().await?;
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount"});
        apply(&cluster, &core_path("serviceaccounts"), NAME, account).await?;
        for object in features.iter().flat_map(|feature| feature.objects()) {
            grant(&cluster, object).await?;
        }
        token(&cluster).await
    };
    let token = issue.await.context("cannot make the ServiceAccount")?;
    let kubeconfig = own.with_token(NAME, &token);

    let client = kubeconfig.sign_in().await?;
    let is_early = |error: &ClusterError| matches!(error, ClusterError::Permission(_));
    let inspection = (|| client.inspect()).retry(PATIENCE).when(is_early).await;
    inspection
        .context("the ServiceAccount was made, but its token does not work at this server")?;
    note(&format!("The ServiceAccount {NAMESPACE}/{NAME} is ready."));
    Ok(kubeconfig)
}

fn core_path(resource: &str) -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/{resource}")
}

/// Server-side apply, which creates or updates.
async fn apply(cluster: &ClusterClient, path: &str, name: &str, mut object: Value) -> Result<()> {
    object["metadata"]["name"] = name.into();
    object["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "berth"});
    let action = format!("apply the {} {name}", object["kind"].as_str().unwrap_or_default());
    let call = Call {
        method: Method::PATCH,
        body: Some(("application/apply-patch+yaml", object.to_string().into())),
        ..Call::get(format!("{path}/{name}?fieldManager=berth&force=true"), action)
    };
    cluster.call(call).await?.ok()?;
    Ok(())
}

async fn grant(cluster: &ClusterClient, object: Value) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (name, version) = (text(&object["metadata"]["name"]), text(&object["apiVersion"]));
    let place = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
    let path = format!(
        "/apis/{version}/{}{}s",
        place.unwrap_or_default(),
        text(&object["kind"]).to_lowercase()
    );
    apply(cluster, &path, &name, object).await
}

/// From a Secret, since a TokenRequest's expires: on EKS within a day.
async fn token(cluster: &ClusterClient) -> Result<SecretString> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": NAME}},
    });
    apply(cluster, &core_path("secrets"), NAME, secret).await?;
    let read = async || {
        let path = format!("{}/{NAME}", core_path("secrets"));
        let reply = cluster.call(Call::get(path, format!("get the Secret {NAME}"))).await?;
        let secret: Value = reply.json()?;
        let token = secret["data"]["token"].as_str();
        let token = token.context("the cluster's token controller did not fill in the Secret")?;
        anyhow::Ok(String::from_utf8(STANDARD.decode(token)?)?.into())
    };
    read.retry(PATIENCE).when(|error| !error.is::<ClusterError>()).await
}
