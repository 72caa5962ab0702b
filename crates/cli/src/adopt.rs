//! `berth adopt`: records what already runs on a cluster, an application to a namespace.

use anyhow::{Result, ensure};
use berth_client::{canonical, is_outage};
use berth_kube::system_namespaces::is_infrastructure;
use berth_proto::v1;
use serde_json::{Value, json};
use tonic::Code;

use crate::exit::Exit;
use crate::output::{Output, Table, bytes, cores, counted, note, sentence};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Each namespace with pods of no live allocation becomes an application of its name, or of \
NAME-CLUSTER where another cluster has that application. Nothing in the \
cluster changes, and it is safe to repeat. System namespaces are kube-*, openshift-*, gke-*, \
cattle-* and *-system. Exits with 5 if some namespace failed.

Examples:
  berth adopt eu-1 --dry-run
  berth adopt eu-2 --tenant-from-namespace --storage-from-claims --pool eu
  berth adopt eu-1 -n shop -n blog --tenant acme
  berth adopt eu-1 -n shared --pod-selector app=wiki --application wiki";

#[derive(clap::Args, Debug)]
pub struct Adopt {
    /// The cluster's name
    cluster: String,
    /// Only this namespace; may be repeated
    #[arg(long = "namespace", short, value_delimiter = ',', value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    /// The system namespaces too
    #[arg(long, conflicts_with = "namespaces")]
    include_system: bool,
    /// Whose the applications are
    #[arg(long)]
    tenant: Option<String>,
    /// Take each one's tenant from its namespace's berth.dev/tenant label, where it has one
    #[arg(long)]
    tenant_from_namespace: bool,
    /// Take each one's storage from its bound claims
    #[arg(long, conflicts_with = "storage")]
    storage_from_claims: bool,
    /// The pool within which a drain moves them [default: the default pool, else the whole fleet]
    #[arg(long)]
    pool: Option<String>,
    /// The clusters to which a drain may move them, as in region=eu
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Put before each application's name
    #[arg(long, value_name = "TEXT", conflicts_with = "application")]
    prefix: Option<String>,
    /// Show what would be recorded, and record nothing
    #[arg(long)]
    dry_run: bool,
    /// The application's name [default: the namespace's]
    #[arg(long, help_heading = "With one namespace")]
    application: Option<String>,
    /// Only the pods that match, as in app=shop
    #[arg(long, value_name = "SELECTOR", help_heading = "With one namespace")]
    pod_selector: Option<String>,
    /// Its persistent storage in all, which pods do not show
    #[arg(long, value_name = "QUANTITY", help_heading = "With one namespace")]
    storage: Option<String>,
}

enum Outcome {
    Adopted(Box<v1::AdoptAllocationResponse>),
    Skipped(&'static str),
    Failed(String),
}

struct Entry {
    namespace: String,
    /// By its pods of no live allocation.
    taken: v1::Resources,
    outcome: Outcome,
}

impl Adopt {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let is_for_one =
            [&self.application, &self.pod_selector, &self.storage].map(Option::is_some);
        ensure!(
            self.namespaces.len() == 1 || !is_for_one.contains(&true),
            "--application, --pod-selector and --storage need exactly one --namespace"
        );
        let request =
            v1::ListNamespacesRequest { cluster: self.cluster.clone(), ..Default::default() };
        let mut found = berth.list(request, None, rpc!(clusters.list_namespaces)).await?.namespaces;
        found.retain(|usage| self.namespaces.is_empty() || self.namespaces.contains(&usage.name));
        let missing = self.namespaces.iter().filter(|name| found.iter().all(|u| u.name != **name));
        let mut entries: Vec<_> = missing
            .map(|name| Entry {
                namespace: name.clone(),
                taken: v1::Resources::default(),
                outcome: Outcome::Failed("it has no pods".into()),
            })
            .collect();
        for usage in found {
            match self.adopt(berth, usage).await {
                Ok(entry) => entries.push(entry),
                // An outage would fail each of the rest too, slowly.
                Err(outage) => return self.report(&entries, out).and(Err(outage)),
            }
        }
        entries.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        self.report(&entries, out)
    }

    async fn adopt(&self, berth: &Session, usage: v1::NamespaceUsage) -> Result<Entry> {
        let (namespace, taken) = (usage.name, usage.unallocated.unwrap_or_default());
        let outcome = if taken.pods == 0 {
            Outcome::Skipped("its pods have an allocation")
        } else if self.namespaces.is_empty()
            && !self.include_system
            && is_infrastructure(&namespace)
        {
            Outcome::Skipped("a system namespace")
        } else {
            self.record(berth, &namespace).await?
        };
        Ok(Entry { namespace, taken, outcome })
    }

    async fn record(&self, berth: &Session, namespace: &str) -> Result<Outcome> {
        let usual = self.prefix.clone().unwrap_or_default() + namespace;
        let mut names = match &self.application {
            Some(name) => vec![name.clone()],
            None => vec![format!("{usual}-{}", self.cluster), usual],
        };
        loop {
            let request = v1::AdoptAllocationRequest {
                cluster: self.cluster.clone(),
                application: names.pop().unwrap_or_default(),
                tenant: self.tenant.clone().unwrap_or_default(),
                namespace: namespace.into(),
                pod_selector: self.pod_selector.clone().unwrap_or_default(),
                request_id: new_request_id()?,
                dry_run: self.dry_run,
                storage: self.storage.clone().unwrap_or_default(),
                tenant_from_namespace: self.tenant_from_namespace,
                storage_from_claims: self.storage_from_claims,
                pool: self.pool.clone().unwrap_or_default(),
                cluster_selector: self.selector.clone().unwrap_or_default(),
            };
            let status =
                match berth.attempt(request.clone(), rpc!(allocator.adopt_allocation)).await {
                    Ok(reply) => return Ok(Outcome::Adopted(reply.into())),
                    Err(status) if is_outage(&status) => return Err(berth.explain(&status)),
                    Err(status) => status,
                };
            let (is_taken, here) =
                (status.code() == Code::AlreadyExists, namesakes(berth, &request).await?);
            let scope = (&request.namespace, &request.pod_selector);
            if here.iter().any(|it| (&it.namespace, &it.pod_selector) == scope) {
                return Ok(Outcome::Skipped("already adopted"));
            }
            if !is_taken || !here.is_empty() || names.is_empty() {
                let advice = if is_taken { "; try --prefix or --tenant" } else { "" };
                return Ok(Outcome::Failed(format!("{}{advice}", with_flags(status.message()))));
            }
        }
    }

    fn report(&self, entries: &[Entry], out: Output) -> Result<Exit> {
        let count = |is: fn(&Outcome) -> bool| entries.iter().filter(|e| is(&e.outcome)).count();
        let adopted = count(|outcome| matches!(outcome, Outcome::Adopted(_)));
        let failed = count(|outcome| matches!(outcome, Outcome::Failed(_)));
        for entry in entries {
            for warning in entry.reply().iter().flat_map(|reply| &reply.warnings) {
                note(&format!("warning: {}: {}", entry.namespace, with_flags(warning)));
            }
        }
        let value = || {
            let namespaces = entries.iter().map(Entry::to_json).collect::<Result<Vec<_>>>()?;
            Ok(json!({"namespaces": namespaces}))
        };
        let ids = entries.iter().filter_map(|entry| Some(&entry.reply()?.allocation.as_ref()?.id));
        out.show_value(value, ids, || {
            let verb = if self.dry_run { "Would adopt" } else { "Adopted" };
            let (applications, cluster) = (counted(adopted, "application"), &self.cluster);
            let failures = if failed > 0 { format!("; {failed} failed") } else { String::new() };
            vec![
                self.table(entries, out),
                sentence(format!("{verb} {applications} on {cluster}{failures}.")),
            ]
        })?;
        Ok(if failed > 0 { Exit::PartialFailure } else { Exit::Done })
    }

    fn table(&self, entries: &[Entry], out: Output) -> String {
        let mut table = Table::of(entries, out).column("NAMESPACE", |entry| &entry.namespace);
        // The figures are the whole namespace's.
        if self.pod_selector.is_none() {
            table = table
                .spare("PODS", |entry| entry.taken.pods)
                .spare("CPU", |entry| cores(entry.taken.cpu_millicores))
                .spare("MEMORY", |entry| bytes(entry.taken.memory_bytes));
        }
        let result = |entry: &Entry| match &entry.outcome {
            Outcome::Adopted(reply) => {
                let v1::Allocation { id, application, .. } =
                    reply.allocation.clone().unwrap_or_default();
                let result = if self.dry_run { "would be adopted".into() } else { id };
                let is_renamed =
                    self.application.is_none() && !application.ends_with(&entry.namespace);
                if is_renamed { format!("{result} as {application}") } else { result }
            }
            Outcome::Skipped(why) => format!("skipped: {why}"),
            Outcome::Failed(why) => format!("failed: {why}"),
        };
        table.folded("ALLOCATION", result).render()
    }
}

/// The server names the request's fields, and this command's user needs its flags.
fn with_flags(text: &str) -> String {
    text.replace("tenant_from_namespace", "--tenant-from-namespace")
        .replace("storage_from_claims", "--storage-from-claims")
}

/// The live allocations on its cluster that have the wanted one's name.
async fn namesakes(
    berth: &Session,
    wanted: &v1::AdoptAllocationRequest,
) -> Result<Vec<v1::Allocation>> {
    let request = v1::ListAllocationsRequest {
        cluster: wanted.cluster.clone(),
        application: wanted.application.clone(),
        states: crate::allocation::LIVE.map(Into::into).into(),
        ..Default::default()
    };
    let mut live = berth.call(request, rpc!(allocator.list_allocations)).await?.allocations;
    live.retain(|it| wanted.tenant_from_namespace || it.tenant == wanted.tenant);
    Ok(live)
}

impl Entry {
    fn reply(&self) -> Option<&v1::AdoptAllocationResponse> {
        match &self.outcome {
            Outcome::Adopted(reply) => Some(reply),
            Outcome::Skipped(_) | Outcome::Failed(_) => None,
        }
    }

    fn to_json(&self) -> Result<Value> {
        let mut value = match &self.outcome {
            Outcome::Adopted(reply) => canonical(&**reply)?,
            Outcome::Skipped(why) => json!({"skipped": why}),
            Outcome::Failed(why) => json!({"error": why}),
        };
        value["namespace"] = self.namespace.as_str().into();
        Ok(value)
    }
}
