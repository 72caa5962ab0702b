//! Berth's answer for a whole cluster and a whole application, judged by a real control plane.

mod admission;
mod concurrency;
mod confinement;
mod generated;
mod generator;
mod roles;
mod rollouts;
mod verify;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, anyhow};
use berth_proto::v1::*;
use berth_testkit::Judge;
use regex::Regex;
use serde_json::{Value, json};
use tonic::Code;

use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

/// So that only the cluster limits what fits.
const NO_THRESHOLDS: [(&str, &str); 3] =
    [("BERTH_CPU_THRESHOLD", "1"), ("BERTH_MEMORY_THRESHOLD", "1"), ("BERTH_POD_THRESHOLD", "1")];

/// As tests/cases/README.md describes it.
#[derive(Clone, Default)]
struct Case {
    cluster: Vec<Value>,
    app: Vec<Value>,
    template: Option<NodeTemplate>,
    /// The nodes that an autoscaler adds: as many as Berth expects, or all if it refuses. Or the
    /// workloads that an operator makes for the application.
    then: Vec<Value>,
}

struct Verdicts {
    decision: Decision,
    /// Under `verify`.
    verified: Decision,
    /// Why the application does not run. It is empty if it does.
    stranded: Vec<String>,
}

impl Verdicts {
    fn fits(&self) -> bool {
        self.decision.outcome() == Outcome::Placed
    }

    fn agree(&self) -> bool {
        self.fits() == self.stranded.is_empty()
    }

    fn agree_when_verified(&self) -> bool {
        (self.verified.outcome() == Outcome::Placed) == self.stranded.is_empty()
    }

    fn describe(&self) -> String {
        let Decision { rejections, warnings, .. } = &self.decision;
        let ours = rejections.first().map_or("fits", |rejection| &rejection.message);
        let Decision { rejections, warnings: gaps, .. } = &self.verified;
        let verified = rejections.first().map_or("fits", |rejection| &rejection.message);
        let real = &self.stranded;
        format!("Berth: {ours} {warnings:?}; verified: {verified} {gaps:?}; Kubernetes: {real:?}")
    }
}

struct Court {
    berth: Berth,
    judge: Judge,
}

impl Court {
    async fn start() -> Result<Self> {
        let (berth, judge) =
            tokio::try_join!(Berth::start_with(Mode::Embedded, &NO_THRESHOLDS), Judge::start())?;
        Ok(Self { berth, judge })
    }

    /// Makes the case's cluster and registers it. Returns the case, in namespaces that have not
    /// been used before, and the name that `shop` has there.
    async fn set_up(&mut self, case: &Case) -> Result<(Case, String)> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let (number, names) =
            (NEXT.fetch_add(1, Ordering::Relaxed), Regex::new(r#""(shop|other)""#)?);
        let rename = |objects: &[Value]| -> Result<Vec<Value>> {
            let text = json!(objects).to_string();
            Ok(serde_json::from_str(&names.replace_all(&text, format!("\"${{1}}-{number}\"")))?)
        };
        let (given, mut objects): (Vec<_>, Vec<_>) =
            case.cluster.iter().cloned().partition(|object| object["kind"] == "Namespace");
        for name in ["shop", "other"] {
            let bare = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            objects.insert(
                0,
                given.iter().find(|it| it["metadata"]["name"] == name).cloned().unwrap_or(bare),
            );
        }
        let shop = format!("shop-{number}");
        for object in rename(&objects)? {
            self.judge
                .apply(&object, &shop)
                .await?
                .map_err(|refusal| anyhow!("{refusal}: {object}"))?;
        }
        let node_templates = Vec::from_iter(case.template.clone());
        self.berth.register(Cluster { node_templates, ..cluster("a") }, &self.judge.plane).await?;
        Ok((Case { app: rename(&case.app)?, ..case.clone() }, shop))
    }

    async fn tear_down(&mut self) -> Result<()> {
        let request =
            DeleteClusterRequest { name: "a".into(), reassign: true, ..Default::default() };
        self.berth.client.clusters().delete_cluster(request).await?;
        self.judge.empty().await
    }

    /// Invalid manifests count as refused.
    async fn ask(&self, request: AllocateRequest) -> Result<Decision> {
        match self.berth.dry_run(request).await {
            Err(invalid) if invalid.code() == Code::InvalidArgument => {
                let rejection =
                    Rejection { message: invalid.message().into(), ..Default::default() };
                let outcome = Outcome::Refused.into();
                Ok(Decision { outcome, rejections: vec![rejection], ..Default::default() })
            }
            decision => Ok(decision?),
        }
    }

    /// Asks Berth, and then applies the objects one by one, in the order that Berth gives.
    async fn hear(&mut self, case: &Case) -> Result<Verdicts> {
        let (Case { mut app, then, .. }, shop) = self.set_up(case).await?;
        let decision = self.ask(request_of(&app, &shop)).await?;
        let verified =
            self.ask(AllocateRequest { verify: true, ..request_of(&app, &shop) }).await?;
        let (then, made): (Vec<_>, Vec<_>) = then.into_iter().partition(|it| it["kind"] == "Node");
        if let Some(order) =
            decision.warning_details.iter().find(|it| it.reason == "CREATION_ORDER")
        {
            let names: Vec<_> = order.message.rsplit(": ").next().unwrap().split(", ").collect();
            let has_pods = |it: &Value| it["spec"]["template"].is_object() || it["kind"] == "Pod";
            app.sort_by_key(|it| {
                names.iter().position(|name| has_pods(it) && it["metadata"]["name"] == *name)
            });
        }
        let expected = decision.scale_ups.iter().map(|it| it.nodes as usize).sum();
        let added = if decision.outcome() == Outcome::Placed { expected } else { then.len() };
        for node in then.iter().take(added) {
            self.judge.apply(node, &shop).await?.map_err(|refusal| anyhow!(refusal))?;
        }
        if added > 0 {
            self.judge.stranded(0).await?;
        }

        let (mark, mut stranded) = (self.judge.mark(), Vec::new());
        for object in app.iter().chain(&made) {
            stranded.extend(self.judge.apply(object, &shop).await?.err());
        }
        if stranded.is_empty() {
            stranded = self.judge.stranded(mark).await?;
        }
        self.tear_down().await?;
        Ok(Verdicts { decision, verified, stranded })
    }
}

fn request_of(objects: &[Value], namespace: &str) -> AllocateRequest {
    let manifests = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    AllocateRequest { manifests, namespace: namespace.into(), ..Default::default() }
}

fn template_of(text: &str) -> NodeTemplate {
    let mut fields: BTreeMap<_, _> =
        text.trim().split(',').filter_map(|it| it.split_once('=')).collect();
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    NodeTemplate {
        name: fields.remove("name").unwrap().into(),
        max_nodes: fields.remove("max").unwrap().parse().unwrap(),
        labels: fields
            .remove("label")
            .and_then(|it| it.split_once('='))
            .map(owned)
            .into_iter()
            .collect(),
        allocatable: fields.into_iter().map(owned).collect(),
        ..Default::default()
    }
}

#[tokio::test]
async fn each_case_gets_the_answer_that_a_real_control_plane_gives() -> Result<()> {
    let (mut court, mut differences, mut count) = (Court::start().await?, Vec::new(), 0);
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases"))? {
        let folder = entry?.path();
        let read = |file: &str| std::fs::read_to_string(folder.join(file)).ok();
        let objects = |file| serde_saphyr::from_multiple::<Value>(&read(file).unwrap_or_default());
        let Some(expected) = read("expected.txt") else { continue };
        let case = Case {
            cluster: objects("cluster.yaml")?,
            app: objects("app.yaml")?,
            template: read("template.txt").as_deref().map(template_of),
            then: objects("then.yaml")?,
        };
        let verdicts = court.hear(&case).await.with_context(|| folder.display().to_string())?;
        let warnings = &verdicts.decision.warning_details;
        let is_right = match read("warning.txt") {
            Some(reason) => warnings.iter().any(|it| it.reason == reason.trim()),
            None => verdicts.agree() && !warnings.iter().any(|it| it.not_checked),
        };
        println!("{}: {}", folder.display(), verdicts.describe());
        let is_as_expected = verdicts.stranded.is_empty() == expected.starts_with("fits");
        if !(is_right && verdicts.agree_when_verified() && is_as_expected) {
            differences.push(format!("{}: {}", folder.display(), verdicts.describe()));
        }
        count += 1;
    }
    assert!(differences.is_empty() && count > 0, "{differences:#?}");
    Ok(())
}
