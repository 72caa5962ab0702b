//! A running monitor, and the fixtures that several tests share.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use berth_health::{Monitor, Remote};
use berth_kube::{ClusterClient, Dialer, Kubeconfig};
use berth_model::Timestamp;
use berth_model::checks::{Addon, CheckSettings, Checks, MemberAddresses, Verdict};
use berth_model::health::{Health, HealthStatus};
use berth_testkit::members::end_of_certificate;
use berth_testkit::{ControlPlane, PodSpec, eventually, output_of, tool};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub const INTERVAL: Duration = Duration::from_millis(100);
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn parse(kubeconfig: &Value) -> Result<Kubeconfig> {
    Ok(Kubeconfig::parse(&kubeconfig.to_string().into(), "")?)
}

pub async fn connect(kubeconfig: &Value) -> Result<ClusterClient> {
    Ok(Dialer::default().connect(&parse(kubeconfig)?).await?)
}

pub struct Monitored {
    pub remote: Remote,
    pub results: watch::Receiver<Checks>,
    _task: JoinSet<Infallible>,
}

impl Monitored {
    pub async fn start(kubeconfig: &Value, settings: CheckSettings) -> Result<Self> {
        Self::every(INTERVAL, kubeconfig, settings).await
    }

    pub async fn every(
        interval: Duration,
        kubeconfig: &Value,
        settings: CheckSettings,
    ) -> Result<Self> {
        let (remote, mut task) = (Remote::default(), JoinSet::new());
        remote.follow(settings);
        remote.connect(connect(kubeconfig).await?, &parse(kubeconfig)?, &Dialer::default())?;
        task.spawn(Monitor::new(interval, remote.clone()).run());
        Ok(Self { results: remote.results(), remote, _task: task })
    }

    pub async fn until(&mut self, holds: impl Fn(&Checks) -> bool) -> Result<Checks> {
        eventually(async || {
            let checks = self.results.borrow_and_update().clone();
            ensure!(holds(&checks), "{checks:#?}");
            Ok(checks)
        })
        .await
    }

    pub async fn complete(&mut self) -> Result<Checks> {
        self.until(Checks::is_complete).await
    }
}

pub fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

/// The verdict on a cluster whose probes find nothing wrong.
pub fn verdict(checks: &Checks) -> Verdict {
    checks.verdict(&Health { status: HealthStatus::Healthy, ..Health::default() }, None, now())
}

pub fn addon(name: &str, target: &str) -> Result<Addon> {
    let target = (!target.is_empty()).then(|| target.parse()).transpose()?;
    Ok(Addon { name: name.parse()?, category: None, required: target.is_some(), target })
}

pub fn addresses<const N: usize>(members: [(&str, String); N]) -> Result<MemberAddresses> {
    members.into_iter().map(|(name, address)| Ok((name.parse()?, address.parse()?))).collect()
}

pub async fn create(plane: &ControlPlane, collection: &str, object: Value) -> Result<Value> {
    plane.request(Method::POST, collection, object).await
}

pub async fn set_status(plane: &ControlPlane, object: &str, status: Value) -> Result<()> {
    plane.patch(&format!("{object}/status"), json!({"status": status})).await
}

pub async fn add_crashing_pod(
    plane: &ControlPlane,
    name: &str,
    app: &str,
    restarts: u32,
) -> Result<()> {
    plane.add_pod(PodSpec::new(name, "1m", "1Mi").labels([("app", app)])).await?;
    let container = json!({
        "name": "main",
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
    });
    let pod = format!("/api/v1/namespaces/default/pods/{name}");
    set_status(plane, &pod, json!({"phase": "Running", "containerStatuses": [container]})).await
}

pub fn openssl(folder: &Path, arguments: &str) -> Result<String> {
    output_of(tool("openssl")?.current_dir(folder).args(arguments.split(' ')))
}

/// When openssl says that the first certificate in `file` ends.
pub fn end_of(folder: &Path, file: &str) -> Result<Timestamp> {
    Ok(end_of_certificate(&folder.join(file))?.into())
}

/// Writes `NAME.crt` and `NAME.key`: a certificate that is its own authority.
pub fn self_signed(folder: &Path, name: &str, days: u32, more: &str) -> Result<String> {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout {name}.key \
         -out {name}.crt -subj /CN={name} -days {days} {more}"
    );
    openssl(folder, arguments.trim_end())?;
    Ok(std::fs::read_to_string(folder.join(format!("{name}.crt")))?)
}
