//! Asks one API server about a request's workloads, then about the pods and claims that those
//! would make as it has changed them, and then about the other objects.

use std::collections::BTreeMap;

use berth_kube::objects::{Objects, Rehearsed};
use berth_manifest::{Draft, Drafts, Offspring, PodDraft};
use berth_model::allocation::Workload;
use berth_model::demand::Component;
use berth_scheduler::{Acceptance, Answer};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::confinement::Confinement;
use super::findings::{self, Finding};
use super::request::{DEADLINE, Server, Setback, not_asked};

const AT_ONCE: usize = 4;

/// The error ends the dry run.
type Judged<T> = Result<(Finding, Option<T>), Answer>;

pub(super) struct DryRun<'a> {
    server: Server<'a>,
    workload: &'a Workload,
}

async fn all<T>(
    calls: Vec<impl Future<Output = Judged<T>>>,
) -> Result<(Vec<Finding>, Vec<Option<T>>), Answer> {
    stream::iter(calls).buffered(AT_ONCE).try_collect().await
}

impl<'a> DryRun<'a> {
    pub(super) fn new(
        objects: &'a Objects,
        confinement: Confinement,
        workload: &'a Workload,
    ) -> Self {
        Self { server: Server { objects, confinement, end: Instant::now() + DEADLINE }, workload }
    }

    pub(super) async fn of(&self, drafts: &Drafts) -> Answer {
        self.judge(drafts).await.map_or_else(|answer| answer, Answer::Accepted)
    }

    async fn judge(&self, drafts: &Drafts) -> Result<Acceptance, Answer> {
        let workloads = drafts.workloads.iter().map(|it| self.judge_object(it));
        let (mut findings, answers) = all(workloads.collect()).await?;
        let Offspring { mut components, pods, claims, built_by_operators } =
            drafts.offspring_of(&answers).unwrap_or_else(|| {
                findings.push(Finding::gap("the workloads", "what came back cannot be read"));
                drafts.offspring.clone()
            });

        let (mut of_pods, admitted) =
            all(pods.iter().map(|it| self.judge_pod(it, &components[it.component])).collect())
                .await?;
        let mut unasked_pods = BTreeMap::new();
        for ((pod, finding), admitted) in pods.iter().zip(&of_pods).zip(admitted) {
            match admitted {
                Some(admitted) => components[pod.component] = admitted,
                None => drop(unasked_pods.insert(pod.component, finding.gaps.concat())),
            }
        }
        findings.append(&mut of_pods);
        for (index, name) in built_by_operators {
            let why = "its operator builds it";
            unasked_pods.insert(index, why.into());
            findings.push(Finding::gap(format!("a pod of {name}"), why));
        }

        let others = claims.iter().chain(&drafts.others).map(|draft| async move {
            self.judge_object(draft).await.map(|(finding, _)| (finding, None::<()>))
        });
        findings.extend(all(others.collect()).await?.0);
        if findings.is_empty() {
            findings.push(Finding::gap("the components", "only manifests can be verified"));
        }
        Ok(findings::acceptance(&self.workload.demand, &components, &findings, unasked_pods))
    }

    /// Returns the object as the server would have stored it.
    async fn judge_object(&self, draft: &Draft) -> Judged<String> {
        let Draft { api_version, kind, title, json, .. } = draft;
        let namespace = self.namespace(draft.namespace.as_deref());
        let send = |name| self.server.send((api_version, kind), namespace, name, || json.to_vec());
        let name = draft.name_to_change.as_deref();
        let name = name.filter(|_| self.server.confinement.may_list(namespace));
        let answer = match (send(None).await, name) {
            (Err(Setback::Exists), _) if draft.is_never_changed => {
                return Ok((Finding::default(), None));
            }
            // Tools merge a change in different ways, so this one's refusal is not the last word.
            (Err(Setback::Exists), Some(name)) => send(Some(name)).await.map_err(|it| match it {
                Setback::Refused(why) => {
                    let why = self.server.confinement.censor(why, namespace);
                    Setback::NotAsked(format!(
                        "it exists already, and a server-side apply to it is refused: {why}"
                    ))
                }
                Setback::NotAsked(_) => Setback::Exists,
                other => other,
            }),
            // As a second one, it may be refused for the quota or the port that the first one has.
            (Err(refusal @ Setback::Refused(_)), Some(name)) => {
                send(Some(name)).await.or(Err(refusal))
            }
            (answer, _) => answer,
        };
        match answer {
            Ok(Rehearsed { json, warnings }) => {
                let censor = |text| self.server.confinement.censor(text, namespace);
                let warnings = warnings.into_iter().map(censor).collect();
                Ok((Finding { title: title.clone(), gaps: Vec::new(), warnings }, Some(json)))
            }
            Err(Setback::UnknownKind | Setback::Refused(_)) if draft.brings_definition => {
                Ok((Finding::gap(title, "the CRD of the manifests is not installed yet"), None))
            }
            Err(setback) => Ok((self.finding(title, namespace, setback)?, None)),
        }
    }

    /// `sent` is the component that the pod is of.
    async fn judge_pod(&self, draft: &PodDraft, sent: &Component) -> Judged<Component> {
        let (mut pod, mut gaps) = (draft.clone(), Vec::new());
        let title = format!("a pod of {}", draft.title);
        let namespace = self.namespace(draft.namespace.as_deref());
        let written = &self.workload.demand.components()[draft.component];
        loop {
            let answer = self.server.send(("v1", "Pod"), namespace, None, || pod.to_json()).await;
            let setback = match answer.map(|answer| pod.admitted(written, sent, &answer.json)) {
                // Its workload has had the same warnings.
                Ok(Some(it)) => {
                    return Ok((Finding { title, gaps, warnings: Vec::new() }, Some(it)));
                }
                Ok(None) => not_asked("what came back cannot be read"),
                Err(Setback::Refused(why)) if let Some(kind) = pod.do_without(&why) => {
                    gaps.push(format!("tried without its {kind}, which has to be created first"));
                    continue;
                }
                Err(setback) => setback,
            };
            return Ok((self.finding(&title, namespace, setback)?, None));
        }
    }

    fn namespace<'s>(&'s self, own: Option<&'s str>) -> Option<&'s str> {
        own.or(self.workload.pods.as_ref().map(|scope| scope.namespace.as_str()))
    }

    fn finding(
        &self,
        title: &str,
        namespace: Option<&str>,
        setback: Setback,
    ) -> Result<Finding, Answer> {
        let confinement = &self.server.confinement;
        let censored = |why| confinement.censor(why, namespace);
        match setback {
            Setback::NotAsked(why) => Ok(Finding::gap(title, &why)),
            Setback::Exists if !confinement.may_list(namespace) => Ok(Finding::default()),
            Setback::Exists => {
                Ok(Finding::gap(title, "it exists already, and was judged as a new one"))
            }
            Setback::UnknownKind => Err(Answer::Refused(format!("it has no kind for {title}"))),
            Setback::Refused(why) => {
                Err(Answer::Refused(format!("it refuses {title}: {}", censored(why))))
            }
            Setback::Failed(why) => Err(Answer::Failed(format!("{title}: {}", censored(why)))),
        }
    }
}
