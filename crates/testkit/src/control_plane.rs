//! A real kube-apiserver on an etcd of its own.

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{self, Handle};

use crate::programs::component;
use crate::{NodeSpec, PodSpec, Port, Server, Signal, output_of, tool};

/// Whom a kubeconfig signs in as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// An administrator, by token.
    Admin,
    /// By token, with the roles in deploy/rbac and no others.
    Berth,
    /// An administrator, by client certificate.
    Certificate,
    /// The user `guest`, by token, with no role until a test binds one.
    Guest,
}

/// A cluster with no kubelets, no scheduler and no controllers.
pub struct ControlPlane {
    api_server: Server,
    pub(crate) etcd: Server,
    pub(crate) port: Port,
    pub(crate) etcd_ports: [Port; 2],
    pub(crate) token: String,
    pub(crate) folder: TempDir,
    /// A client belongs to one runtime, and a control plane outlives several.
    admin: Mutex<Option<(runtime::Id, kube::Client)>>,
}

/// Starting one takes seconds, so tests pass them on.
static SPARE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

/// A control plane that goes to another test afterwards. Only its nodes and pods are reset.
pub struct Borrowed(Option<ControlPlane>);

impl Deref for Borrowed {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.0.as_ref().unwrap_or_else(|| unreachable!("it is taken only on drop"))
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        SPARE.lock().unwrap_or_else(PoisonError::into_inner).extend(self.0.take());
    }
}

fn openssl(folder: &Path, arguments: &str) -> Result<String> {
    output_of(tool("openssl")?.current_dir(folder).args(arguments.split(' ')))
}

fn start_etcd(folder: &Path, [clients, peers]: &[Port; 2]) -> Result<Server> {
    let mut command = component("etcd")?;
    command.current_dir(folder).args([
        format!("--listen-client-urls=http://{clients}"),
        format!("--advertise-client-urls=http://{clients}"),
        format!("--listen-peer-urls=http://{peers}"),
        format!("--initial-advertise-peer-urls=http://{peers}"),
        format!("--initial-cluster=default=http://{peers}"),
    ]);
    command.args(["--data-dir=etcd", "--unsafe-no-fsync"]);
    Server::start(&mut command, &folder.join("etcd.log"))
}

fn start_api_server(
    folder: &Path,
    port: &Port,
    etcd: &Port,
    token: &str,
    disabled_plugins: &str,
) -> Result<Server> {
    let users = format!(
        "{token}-admin,admin,admin,system:masters\n{token}-guest,guest,guest\n{token}-berth,berth,berth\n"
    );
    fs::write(folder.join("tokens.csv"), users)?;
    openssl(folder, "ecparam -name prime256v1 -genkey -noout -out accounts.key")?;
    // The client's certificate is its own authority.
    openssl(
        folder,
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -keyout client.key -out client.crt -subj /O=system:masters/CN=admin",
    )?;

    let mut command = component("kube-apiserver")?;
    command.current_dir(folder).args([
        &format!("--etcd-servers=http://{etcd}"),
        &format!("--secure-port={}", port.number()),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--client-ca-file=client.crt",
        "--authorization-mode=RBAC",
        "--service-account-issuer=berth-testkit",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--allow-privileged",
        "--enable-admission-plugins=ExtendedResourceToleration,PodNodeSelector",
        &format!("--disable-admission-plugins={disabled_plugins}"),
    ]);
    Server::start(&mut command, &folder.join("api-server.log"))
}

impl ControlPlane {
    /// Starts a control plane with these nodes.
    pub async fn start(nodes: impl IntoIterator<Item = NodeSpec>) -> Result<Self> {
        // Both rely on controllers, and none runs.
        Self::start_without("ServiceAccount,TaintNodesByCondition", nodes).await
    }

    /// One that refuses a pod whose ServiceAccount does not exist.
    pub async fn start_checking_accounts(nodes: Vec<NodeSpec>) -> Result<Self> {
        Self::start_without("TaintNodesByCondition", nodes).await
    }

    async fn start_without(
        plugins: &str,
        nodes: impl IntoIterator<Item = NodeSpec>,
    ) -> Result<Self> {
        let (folder, port) = (TempDir::with_prefix("control-plane-")?, Port::free()?);
        let etcd_ports = [Port::free()?, Port::free()?];
        let token = format!("token-{:016x}", getrandom::u64()?);
        let etcd = start_etcd(folder.path(), &etcd_ports)?;
        let mut api_server =
            start_api_server(folder.path(), &port, &etcd_ports[0], &token, plugins)?;
        let is_ready = async || {
            let credentials = json!({"token": format!("{token}-admin")});
            let admin = client(kubeconfig(folder.path(), &port, credentials)?)?;
            for path in ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"]
            {
                send(&admin, Method::GET, path, &Value::Null).await?;
            }
            Ok(())
        };
        api_server.until(is_ready).await?;
        let plane =
            Self { api_server, etcd, port, etcd_ports, token, folder, admin: Mutex::default() };
        plane.grant_shipped_roles().await?;
        plane.add_nodes(nodes).await?;
        Ok(plane)
    }

    /// A control plane with these nodes and no pods, which other tests may have used.
    pub async fn borrow(nodes: impl IntoIterator<Item = NodeSpec>) -> Result<Borrowed> {
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let Some(plane) = spare else { return Ok(Borrowed(Some(Self::start(nodes).await?))) };
        let pods = plane.request(Method::GET, "/api/v1/pods", Value::Null).await?;
        for pod in pods["items"].as_array().into_iter().flatten() {
            plane.delete_pods(pod["metadata"]["namespace"].as_str().unwrap_or_default()).await?;
        }
        plane.request(Method::DELETE, "/api/v1/nodes", Value::Null).await?;
        plane.add_nodes(nodes).await?;
        Ok(Borrowed(Some(plane)))
    }

    /// A token or, for [`User::Certificate`], a private key: what must never be seen elsewhere.
    pub fn secret(&self, user: User) -> Result<String> {
        Ok(match user {
            User::Admin => format!("{}-admin", self.token),
            User::Berth => format!("{}-berth", self.token),
            User::Guest => format!("{}-guest", self.token),
            User::Certificate => fs::read_to_string(self.folder.path().join("client.key"))?,
        })
    }

    /// A kubeconfig with one context, and everything embedded.
    pub fn kubeconfig(&self, user: User) -> Result<Value> {
        let secret = self.secret(user)?;
        let credentials = match user {
            User::Admin | User::Berth | User::Guest => json!({"token": secret}),
            User::Certificate => json!({
                "client-certificate-data": STANDARD.encode(fs::read(self.folder.path().join("client.crt"))?),
                "client-key-data": STANDARD.encode(secret),
            }),
        };
        kubeconfig(self.folder.path(), &self.port, credentials)
    }

    /// An administrator's certificate and key as k3s makes them: an EC key in SEC1 form, and the
    /// certificate followed by its authority's.
    pub fn k3s_identity(&self) -> Result<[String; 2]> {
        let [certificate, key] = self.issue(
            "ecparam -name prime256v1 -genkey -noout",
            "-addext extendedKeyUsage=clientAuth",
        )?;
        Ok([certificate + &fs::read_to_string(self.folder.path().join("client.crt"))?, key])
    }

    /// The same as MicroK8s makes them: an X.509 version 1 certificate, and an RSA key in PKCS #1.
    pub fn microk8s_identity(&self) -> Result<[String; 2]> {
        self.issue("genrsa -traditional", "-x509v1")
    }

    fn issue(&self, make_key: &str, options: &str) -> Result<[String; 2]> {
        let key = openssl(self.folder.path(), make_key)?;
        fs::write(self.folder.path().join("issued.key"), &key)?;
        let sign = format!(
            "req -new -config /dev/null -key issued.key -subj /O=system:masters/CN=issued \
             -CA client.crt -CAkey client.key {options}"
        );
        Ok([openssl(self.folder.path(), &sign)?, key])
    }

    /// Calls the API as an administrator. A PATCH is a JSON merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        Ok(serde_json::from_str(&send(&self.admin_client()?, method, path, &body).await?)?)
    }

    /// For the current runtime.
    pub(crate) fn admin_client(&self) -> Result<kube::Client> {
        let mut admin = self.admin.lock().unwrap_or_else(PoisonError::into_inner);
        let here = Handle::current().id();
        let client = match admin.take() {
            Some((runtime, client)) if runtime == here => client,
            _ => client(self.kubeconfig(User::Admin)?)?,
        };
        *admin = Some((here, client.clone()));
        Ok(client)
    }

    pub async fn add_nodes(&self, nodes: impl IntoIterator<Item = NodeSpec>) -> Result<()> {
        for node in nodes {
            self.request(Method::POST, "/api/v1/nodes", node.0).await?;
        }
        Ok(())
    }

    /// As a cloud's clusters have. Nothing provisions its volumes.
    pub async fn ensure_default_storage_class(&self) -> Result<()> {
        let path = "/apis/storage.k8s.io/v1/storageclasses";
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        let class = json!({
            "metadata": {"name": "standard", "annotations": annotations},
            "provisioner": "stand-in.berth.dev",
            "volumeBindingMode": "WaitForFirstConsumer",
        });
        if self.request(Method::GET, &format!("{path}/standard"), Value::Null).await.is_err() {
            self.request(Method::POST, path, class).await?;
        }
        Ok(())
    }

    pub async fn add_pod(&self, pod: PodSpec) -> Result<()> {
        let namespace =
            pod.0["metadata"]["namespace"].as_str().context("the pod has no namespace")?;
        self.request(Method::POST, &format!("/api/v1/namespaces/{namespace}/pods"), pod.0)
            .await
            .map(drop)
    }

    /// Changes an object, or its status, by a merge patch.
    pub async fn patch(&self, path: &str, patch: Value) -> Result<()> {
        self.request(Method::PATCH, path, patch).await.map(drop)
    }

    /// Removes a namespace's pods at once, since no kubelet would finish the job.
    pub async fn delete_pods(&self, namespace: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0");
        self.request(Method::DELETE, &path, Value::Null).await.map(drop)
    }

    /// Signals the API server: to freeze it, thaw it or kill it.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.api_server.signal(signal)
    }
}

fn kubeconfig(folder: &Path, port: &Port, credentials: Value) -> Result<Value> {
    let authority = STANDARD.encode(fs::read(folder.join("apiserver.crt"))?);
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        "clusters": [{"name": "local", "cluster": {"server": format!("https://{port}"), "certificate-authority-data": authority}}],
        "users": [{"name": "local", "user": credentials}],
    }))
}

pub(crate) fn client(kubeconfig: Value) -> Result<kube::Client> {
    let kubeconfig = serde_json::from_value::<kube::config::Kubeconfig>(kubeconfig)?;
    let mut config = kube::Config::try_from(kubeconfig)?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config.try_into()?)
}

pub(crate) async fn send(
    client: &kube::Client,
    method: Method,
    path: &str,
    body: &Value,
) -> Result<String> {
    let kind =
        if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", kind)
        .body(body)?;
    Ok(client.request_text(request).await?)
}
