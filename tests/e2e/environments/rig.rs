//! A cluster in which workloads become ready, and short forms of the calls on environments.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_proto::Channel;
use berth_proto::v1::environment_service_client::EnvironmentServiceClient;
use berth_proto::v1::*;
use berth_testkit::kubelet::Kubelet;
use berth_testkit::{ControlPlane, NodeSpec, Server, User, eventually, tool};
use http::Method;
use serde_json::{Value, json};
use tonic::Status;

use super::samples::object;
use crate::deployment::Berth;

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// For a stage that is meant to succeed, and for one that is not.
pub const LONG: u64 = 80;
pub const SHORT: u64 = 6;

/// One node of 8 cores.
pub struct Site {
    pub kubelet: Kubelet,
    _components: [Server; 2],
    pub plane: ControlPlane,
}

/// What kubectl printed, as an error if it failed.
pub fn kubectl(kubeconfig: &str, line: &str, input: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("config"), kubeconfig)?;
    let mut command = tool("kubectl")?;
    command
        .current_dir(&folder)
        .args(["--kubeconfig=config", "--cache-dir=cache"])
        .args(line.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "kubectl {line}: {}", String::from_utf8(output.stderr)?);
    Ok(String::from_utf8(output.stdout)?)
}

impl Site {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start(NodeSpec::several(1, "8", "16Gi")).await?;
        let _components = [plane.start_scheduler()?, plane.start_controllers()?];
        let site = Self { kubelet: plane.start_kubelet()?, _components, plane };
        site.grant(|_| ())?;
        Ok(site)
    }

    /// Gives the guest what placing, environments and suspension need, after `edit` has had each rule.
    pub fn grant(&self, edit: impl Fn(&mut Value)) -> Result<()> {
        let mut rules = berth_testkit::shipped_rules(&["placement", "environments", "tenants"])?;
        rules.iter_mut().for_each(edit);
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "berth"}, "subjects": [{"kind": "User", "name": "guest"}]});
        self.apply(&[
            object(RBAC, "ClusterRole", "berth", json!({"rules": rules})),
            object(RBAC, "ClusterRoleBinding", "berth", binding),
        ])
    }

    pub async fn join(&self, berth: &Berth, cluster: Cluster) -> Result<()> {
        let kubeconfig = self.plane.kubeconfig(User::Guest)?.to_string();
        eventually(async || Ok(berth.register_with(cluster.clone(), kubeconfig.clone()).await?))
            .await?;
        eventually(async || berth.resources(&cluster.name).await).await.map(drop)
    }

    /// As an administrator.
    pub fn kubectl(&self, line: &str, input: &str) -> Result<String> {
        kubectl(&self.plane.kubeconfig(User::Admin)?.to_string(), line, input)
    }

    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        self.kubectl("apply --server-side --validate=false -f -", &super::samples::text(objects))
            .map(drop)
    }

    /// Null if there is none.
    pub async fn get(&self, path: &str) -> Result<Value> {
        match self.plane.request(Method::GET, path, Value::Null).await {
            Err(error) if format!("{error:?}").contains("NotFound") => Ok(Value::Null),
            found => found,
        }
    }

    /// `resource` is such as `pods`, `pods/web` or `apps:deployments`.
    pub async fn read(&self, namespace: &str, resource: &str) -> Result<Value> {
        self.get(&match resource.split_once(':') {
            Some((group, resource)) => {
                format!("/apis/{group}/v1/namespaces/{namespace}/{resource}")
            }
            None => format!("/api/v1/namespaces/{namespace}/{resource}"),
        })
        .await
    }

    pub async fn names(&self, namespace: &str, resource: &str) -> Result<Vec<String>> {
        let list = self.read(namespace, resource).await?;
        let items = list["items"].as_array().context("no list")?;
        Ok(items.iter().map(|item| item["metadata"]["name"].as_str().unwrap().into()).collect())
    }

    /// The image of each pod, sorted, with a `!` after it unless the pod is ready.
    pub async fn images(&self, namespace: &str) -> Result<Vec<String>> {
        let pods = self.read(namespace, "pods").await?;
        let image = |pod: &Value| {
            let mark = if is_ready(pod) { "" } else { "!" };
            format!("{}{mark}", pod["spec"]["containers"][0]["image"].as_str().unwrap())
        };
        let mut images: Vec<_> = pods["items"].as_array().unwrap().iter().map(image).collect();
        images.sort();
        Ok(images)
    }

    pub async fn comes_to_run(&self, namespace: &str, expected: &[&str]) -> Result<()> {
        eventually(async || {
            let images = self.images(namespace).await?;
            ensure!(images == expected, "{namespace} runs {images:?}, not {expected:?}");
            Ok(())
        })
        .await
    }

    /// What the namespace's main quota allows.
    pub async fn hard(&self, namespace: &str) -> Result<Value> {
        Ok(self.read(namespace, "resourcequotas/berth").await?["spec"]["hard"].take())
    }

    pub async fn has_namespace(&self, name: &str) -> Result<bool> {
        Ok(!self.get(&format!("/api/v1/namespaces/{name}")).await?.is_null())
    }

    /// A place in the history of pods.
    pub async fn mark(&self) -> Result<String> {
        Ok(self.get("/api/v1/pods").await?["metadata"]["resourceVersion"].as_str().unwrap().into())
    }

    /// Each change to a pod since `mark`, in order, as in `db made`, `db ready` and `web gone`.
    pub fn history(&self, mark: &str) -> Result<Vec<String>> {
        let watch =
            format!("get --raw /api/v1/pods?watch=1&resourceVersion={mark}&timeoutSeconds=1");
        let word = |line: &str| {
            let event: Value = serde_json::from_str(line).unwrap();
            let (pod, metadata) = (&event["object"], &event["object"]["metadata"]);
            let what = match event["type"].as_str().unwrap() {
                "ADDED" => "made",
                "DELETED" => "gone",
                _ if metadata["deletionTimestamp"].is_string() => "stopping",
                _ if pod["status"]["phase"] == "Succeeded" => "done",
                _ if is_ready(pod) => "ready",
                _ => "changed",
            };
            format!("{} {what}", metadata["labels"]["app"].as_str().unwrap_or_default())
        };
        Ok(self.kubectl(&watch, "")?.lines().map(word).collect())
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub fn seconds(count: u64) -> Option<prost_types::Duration> {
    Some(berth_proto::duration(Duration::from_secs(count)))
}

/// For the tenant `acme`.
pub fn deployment(name: &str, manifests: String, timeout: u64) -> DeployEnvironmentRequest {
    DeployEnvironmentRequest {
        tenant: "acme".into(),
        name: name.into(),
        manifests,
        timeout: seconds(timeout),
        ..Default::default()
    }
}

#[track_caller]
pub fn assert_failed(operation: &Operation, step: &str, reason: &str, words: &[&str]) {
    let error = operation.error.clone().unwrap_or_default();
    let has_words = words.iter().all(|words| error.message.contains(words));
    assert!((&*error.step, &*error.reason) == (step, reason) && has_words, "{operation:#?}");
}

/// The environments of the tenant `acme`.
pub struct Acme<'a>(pub &'a Berth);

impl Acme<'_> {
    pub fn api(&self) -> EnvironmentServiceClient<Channel> {
        EnvironmentServiceClient::new(self.0.client.channel())
    }

    pub async fn submit(&self, request: DeployEnvironmentRequest) -> Result<Operation, Status> {
        Ok(self.api().deploy_environment(request).await?.into_inner().operation.unwrap())
    }

    pub async fn until(
        &self,
        operation: &Operation,
        holds: impl Fn(&Operation) -> bool,
    ) -> Result<Operation> {
        self.0.operation_when(&operation.id, holds).await
    }

    pub async fn until_waiting(&self, operation: &Operation, words: &str) -> Result<Operation> {
        self.until(operation, |now| now.steps.iter().any(|step| step.message.contains(words))).await
    }

    pub async fn end_of(&self, operation: &Operation) -> Result<Operation> {
        self.0.operation_ended(&operation.id).await
    }

    pub async fn success_of(&self, operation: &Operation) -> Result<Operation> {
        let ended = self.end_of(operation).await?;
        ensure!(ended.state() == OperationState::Succeeded, "{ended:#?}");
        Ok(ended)
    }

    pub async fn cancel(&self, operation: &Operation) -> Result<Operation> {
        let request = CancelOperationRequest { id: operation.id.clone(), ..Default::default() };
        self.0.client.operations().cancel_operation(request).await?;
        self.end_of(operation).await
    }

    pub async fn retry(&self, operation: &Operation) -> Result<Operation> {
        let request = RetryOperationRequest { id: operation.id.clone(), ..Default::default() };
        Ok(self
            .0
            .client
            .operations()
            .retry_operation(request)
            .await?
            .into_inner()
            .operation
            .unwrap())
    }

    pub async fn deploy(&self, name: &str, manifests: String) -> Result<Operation> {
        self.success_of(&self.submit(deployment(name, manifests, LONG)).await?).await
    }

    pub async fn get(&self, name: &str) -> Result<Environment, Status> {
        let request = GetEnvironmentRequest { tenant: "acme".into(), name: name.into() };
        Ok(self.api().get_environment(request).await?.into_inner().environment.unwrap())
    }

    /// The exit code of `berth`, and all that it printed.
    pub fn cli(&self, line: &str) -> Result<(i32, String)> {
        run(self.0.command("berth")?, line)
    }

    #[track_caller]
    pub fn says(&self, line: &str, code: i32, words: &[&str]) -> String {
        says(self.0.command("berth").unwrap(), line, code, words)
    }

    /// For `-f app.yaml`.
    pub fn save(&self, manifests: &str) -> Result<()> {
        Ok(std::fs::write(self.0.folder.path().join("app.yaml"), manifests)?)
    }

    /// Waits until the tenant is charged so much of a resource.
    pub async fn comes_to_use(&self, resource: &str, amount: &str) -> Result<()> {
        let mut tenants = tenant_service_client::TenantServiceClient::new(self.0.client.channel());
        eventually(async || {
            let reply = tenants.get_tenant(GetTenantRequest { name: "acme".into() }).await?;
            let used = reply.into_inner().tenant.unwrap().used;
            ensure!(used.get(resource).map_or("0", |it| it) == amount, "{used:?}, not {amount}");
            Ok(())
        })
        .await
    }
}

fn run(mut berth: Command, line: &str) -> Result<(i32, String)> {
    let output = berth.args(line.split(' ')).output()?;
    Ok((output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

/// Returns what it printed, with single spaces between the words.
#[track_caller]
pub fn says(berth: Command, line: &str, code: i32, words: &[&str]) -> String {
    let (exit, said) = run(berth, line).unwrap();
    let flowing = said.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        exit == code && words.iter().all(|words| flowing.contains(words)),
        "{line}: {exit}\n{said}"
    );
    flowing
}

#[track_caller]
pub fn assert_denied(kubeconfig: &str, line: &str, input: &[Value], words: &str) {
    let said = format!("{:?}", kubectl(kubeconfig, line, &super::samples::text(input)));
    assert!(said.starts_with("Err") && said.contains(words), "{said}");
}

pub async fn until_revoked(kubeconfig: &str) -> Result<()> {
    eventually(async || {
        let said = format!("{:?}", kubectl(kubeconfig, "get pods", ""));
        ensure!(said.contains("Forbidden") || said.contains("must be logged in"), "{said}");
        Ok(())
    })
    .await
}

/// Every `first` is over before any `second`.
#[track_caller]
pub fn assert_order(history: &[String], first: &str, second: &str) {
    let last = history.iter().rposition(|event| event == first);
    let next = history.iter().position(|event| event == second);
    assert!(last.is_some() && last < next, "{first}, then {second}: {history:?}");
}
