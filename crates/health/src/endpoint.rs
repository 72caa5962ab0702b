//! Asks an API server's health endpoints, and names the checks that fail.

use std::collections::BTreeSet;
use std::time::Duration;

use berth_kube::{Call, ClusterClient, ClusterError, Reply};
use berth_model::checks::Finding;
use berth_model::listed;

use crate::read::{printable, unknown};

/// A server that has lost etcd waits for it, in more than one check, before it says so.
const DEADLINE: Duration = Duration::from_secs(10);

/// Asks `path`, or `/healthz` where that is missing or forbidden.
pub(crate) async fn ask(client: &ClusterClient, path: &str) -> Result<Finding, ClusterError> {
    let get = |path: &str| {
        client.call(Call { deadline: DEADLINE, ..Call::get(path, format!("get {path}")) })
    };
    let reply = get(path).await?;
    if matches!(reply.status, 403 | 404) {
        let older = get("/healthz").await?;
        if reply.status == 404 || !matches!(older.status, 403 | 404) {
            return judge("/healthz", older);
        }
    }
    judge(path, reply)
}

/// Whether the server that the kubeconfig names is ready.
pub(crate) async fn api_server(client: &ClusterClient) -> Finding {
    ask(client, "/readyz").await.unwrap_or_else(|error| unknown(&error))
}

fn judge(path: &str, reply: Reply) -> Result<Finding, ClusterError> {
    // A refusal or a throttled request says nothing of the server's health.
    if matches!(reply.status, 200..300 | 401 | 403 | 429) {
        return reply.ok().map(|_| Finding::healthy(format!("{path} passes")));
    }
    let failing = failing_checks(&String::from_utf8_lossy(&reply.body));
    Ok(Finding::unhealthy(if failing.is_empty() {
        format!("{path} answers with status {}", reply.status)
    } else {
        format!("{path} fails {}", listed(failing))
    }))
}

/// A failing endpoint lists its checks even without `?verbose`.
fn failing_checks(body: &str) -> BTreeSet<String> {
    let name = |line: &str| line.strip_prefix("[-]")?.split_whitespace().next().map(printable);
    body.lines().filter_map(name).collect()
}
