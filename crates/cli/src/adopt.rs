//! `berth adopt`: records what already runs on a cluster, an application to a namespace.

use anyhow::{Result, ensure};
use berth_kube::system_namespaces::is_infrastructure;
use berth_proto::v1;
use serde_json::{Value, json};
use tonic::Code;

use crate::exit::Exit;
use crate::output::{Output, Table, bytes, canonical, cores, counted, note, sentence};
use crate::session::{Session, is_outage, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Each namespace with pods of no live allocation becomes an application of its name. Nothing in the \
cluster changes, and it is safe to repeat. System namespaces are kube-*, openshift-*, gke-*, \
cattle-* and *-system. Exits with 5 if some namespace failed.

Examples:
  berth adopt eu-1 --dry-run
  berth adopt eu-2 --prefix eu-2-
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
    /// Put before each application's name, where clusters have namespaces alike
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
            let named = || self.prefix.clone().unwrap_or_default() + &namespace;
            let request = v1::AdoptAllocationRequest {
                cluster: self.cluster.clone(),
                application: self.application.clone().unwrap_or_else(named),
                tenant: self.tenant.clone().unwrap_or_default(),
                namespace: namespace.clone(),
                pod_selector: self.pod_selector.clone().unwrap_or_default(),
                request_id: new_request_id()?,
                dry_run: self.dry_run,
                storage: self.storage.clone().unwrap_or_default(),
            };
            match berth.attempt(request.clone(), rpc!(allocator.adopt_allocation)).await {
                Ok(reply) => Outcome::Adopted(reply.into()),
                Err(status) if is_outage(&status) => return Err(berth.explain(&status)),
                Err(_) if is_recorded(berth, &request).await? => {
                    Outcome::Skipped("already adopted")
                }
                Err(status) if status.code() == Code::AlreadyExists => {
                    Outcome::Failed(format!("{}; try --prefix or --tenant", status.message()))
                }
                Err(status) => Outcome::Failed(status.message().into()),
            }
        };
        Ok(Entry { namespace, taken, outcome })
    }

    fn report(&self, entries: &[Entry], out: Output) -> Result<Exit> {
        let count = |is: fn(&Outcome) -> bool| entries.iter().filter(|e| is(&e.outcome)).count();
        let adopted = count(|outcome| matches!(outcome, Outcome::Adopted(_)));
        let failed = count(|outcome| matches!(outcome, Outcome::Failed(_)));
        for entry in entries {
            for warning in entry.reply().iter().flat_map(|reply| &reply.warnings) {
                note(&format!("warning: {}: {warning}", entry.namespace));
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
            Outcome::Adopted(_) if self.dry_run => "would be adopted".into(),
            Outcome::Adopted(reply) => reply.allocation.clone().unwrap_or_default().id,
            Outcome::Skipped(why) => format!("skipped: {why}"),
            Outcome::Failed(why) => format!("failed: {why}"),
        };
        table.folded("ALLOCATION", result).render()
    }
}

/// Whether an earlier run made this very allocation.
async fn is_recorded(berth: &Session, wanted: &v1::AdoptAllocationRequest) -> Result<bool> {
    let request = v1::ListAllocationsRequest {
        cluster: wanted.cluster.clone(),
        application: wanted.application.clone(),
        states: crate::allocation::LIVE.map(Into::into).into(),
        ..Default::default()
    };
    let live = berth.call(request, rpc!(allocator.list_allocations)).await?.allocations;
    Ok(live.iter().any(|a| {
        (&a.tenant, &a.namespace, &a.pod_selector)
            == (&wanted.tenant, &wanted.namespace, &wanted.pod_selector)
    }))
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
