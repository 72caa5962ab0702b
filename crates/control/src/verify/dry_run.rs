//! Asks one API server about a request's objects and pods, and sums up what it says.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_kube::objects::{ObjectError, Objects};
use berth_manifest::{Draft, Drafts, PodDraft};
use berth_model::allocation::Workload;
use berth_model::decision::{Subject, Warning};
use berth_model::demand::Component;
use berth_model::{Namespace, listed};
use berth_scheduler::{Acceptance, Answer};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout};

use super::confinement::Confinement;

/// For each request. After as long, no further one is begun.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 4;
const MAX_WARNINGS: usize = 10;
const NAMES_SHOWN: usize = 3;

/// Refusals that say nothing of what would happen to the object itself, each with its meaning.
const NO_VERDICTS: [(&str, &str); 4] = [
    ("does not support dry run", "a webhook takes no dry runs"),
    ("attempting to grant RBAC permissions", "it grants rights that Berth lacks"),
    ("must have cluster-admin privileges", "it grants rights that Berth lacks"),
    ("serviceaccount \"default\" not found", "the namespace has no default ServiceAccount yet"),
];

pub(super) async fn in_time<T>(
    call: impl Future<Output = Result<T, ObjectError>>,
) -> Result<T, ObjectError> {
    let silence = |_| ObjectError::Unavailable(format!("no answer in {} s", DEADLINE.as_secs()));
    timeout(DEADLINE, call).await.map_err(silence)?
}

/// Why an object did not come back.
enum Setback {
    NotAsked(String),
    Exists,
    UnknownKind,
    Refused(String),
    Failed(String),
}

/// What a request that was not refused has shown.
#[derive(Default)]
struct Finding {
    /// With its place in the demand.
    admitted: Option<(usize, Component)>,
    /// What could not be asked, and why.
    gaps: Vec<(String, String)>,
}

pub(super) struct DryRun<'a> {
    pub(super) objects: &'a Objects,
    pub(super) confinement: Confinement,
    pub(super) workload: &'a Workload,
}

impl DryRun<'_> {
    pub(super) async fn of(&self, drafts: &Drafts) -> Answer {
        // The pods go first, since only they can change the fit, should time run out.
        let end = Instant::now() + DEADLINE;
        let pods = drafts.pods.iter().map(|pod| self.judge_pod(pod, end).boxed());
        let objects = drafts.objects.iter().map(|object| self.judge_object(object, end).boxed());
        let all: Vec<_> = pods.chain(objects).collect();
        match stream::iter(all).buffered(AT_ONCE).try_collect().await {
            Ok(findings) => Answer::Accepted(self.sum_up(findings, drafts)),
            Err(answer) => answer,
        }
    }

    async fn judge_object(&self, draft: &Draft, end: Instant) -> Result<Finding, Answer> {
        let Draft { api_version, kind, namespace, title, brings_definition, json, .. } = draft;
        let namespace = self.namespace(namespace.as_deref());
        let send = |name| self.send((api_version, kind), namespace, name, || json.clone(), end);
        let mut answer = send(None).await;
        // As a second one, it may be refused for the quota or the port that the first one has.
        if let (Err(Setback::Exists | Setback::Refused(_)), Some(name)) =
            (&answer, &draft.name_to_change)
            && self.confinement.may_list(namespace)
        {
            match (send(Some(name)).await, &answer) {
                (Err(Setback::NotAsked(_)), _)
                | (Err(Setback::Refused(_)), Err(Setback::Refused(_))) => {}
                (as_a_change, _) => answer = as_a_change,
            }
        }
        let setback = match answer {
            Ok(_) => return Ok(Finding::default()),
            Err(Setback::Exists) if kind == "Namespace" => return Ok(Finding::default()),
            Err(Setback::UnknownKind | Setback::Refused(_)) if *brings_definition => {
                Setback::NotAsked("the CRD of the manifests is not installed yet".into())
            }
            Err(setback) => setback,
        };
        Ok(Finding { admitted: None, gaps: Vec::from_iter(self.gap(title, namespace, setback)?) })
    }

    async fn judge_pod(&self, draft: &PodDraft, end: Instant) -> Result<Finding, Answer> {
        let (mut pod, mut finding) = (draft.clone(), Finding::default());
        let title = format!("a pod of {}", draft.title);
        let namespace = self.namespace(draft.namespace.as_deref());
        let declared = &self.workload.demand.components()[draft.component];
        loop {
            let answer = self.send(("v1", "Pod"), namespace, None, || pod.to_json(), end).await;
            let setback = match answer.map(|answer| pod.admitted(declared, &answer)) {
                Ok(Some(component)) => {
                    return Ok(Finding { admitted: Some((draft.component, component)), ..finding });
                }
                Ok(None) => Setback::NotAsked("the pod that came back cannot be read".into()),
                Err(Setback::Refused(why)) if let Some(kind) = pod.do_without(&why) => {
                    let why = format!("tried without its {kind}, which does not exist yet");
                    finding.gaps.push((title.clone(), why));
                    continue;
                }
                Err(setback) => setback,
            };
            let gaps = Vec::from_iter(self.gap(&title, namespace, setback)?);
            return Ok(Finding { admitted: None, gaps });
        }
    }

    fn namespace<'s>(&'s self, own: Option<&'s str>) -> Option<&'s str> {
        own.or(self.workload.pods.as_ref().map(|scope| scope.namespace.as_str()))
    }

    /// Creates an object or, given its name, changes it. Returns it as it would have been stored.
    async fn send(
        &self,
        (api_version, kind): (&str, &str),
        namespace: Option<&str>,
        name: Option<&str>,
        json: impl FnOnce() -> Vec<u8>,
        end: Instant,
    ) -> Result<String, Setback> {
        let not_asked = |why: &str| Setback::NotAsked(why.into());
        if Instant::now() >= end {
            return Err(not_asked("the time for the dry run ran out"));
        }
        let found = in_time(self.objects.kind(api_version, kind)).await;
        let kind =
            found.map_err(|it| Setback::Failed(it.to_string()))?.ok_or(Setback::UnknownKind)?;
        // One that is not stored is a command, which may be carried out whatever `dryRun` says.
        if !["create", "patch"].iter().all(|verb| kind.verbs.iter().any(|it| it == verb)) {
            return Err(not_asked("the kind is not one that is stored"));
        }
        let namespace = match namespace {
            _ if !kind.namespaced => None,
            None => return Err(not_asked("the request names no namespace")),
            Some(name) => {
                Some(name.parse::<Namespace>().map_err(|it| Setback::Refused(it.to_string()))?)
            }
        };
        self.confinement.check(namespace.as_ref().map(Namespace::as_str)).map_err(not_asked)?;
        let created = in_time(self.objects.rehearse(kind, namespace.as_ref(), name, json())).await;
        created.map_err(|error| match (error, namespace) {
            (ObjectError::Forbidden { .. }, _) => not_asked(
                "Berth may not create the kind; deploy/rbac/verify.yaml grants the usual ones",
            ),
            (ObjectError::Conflict(_), _) => Setback::Exists,
            (ObjectError::NotFound(what), Some(name)) if what.starts_with("Namespace ") => {
                Setback::NotAsked(format!("namespace {name} does not exist yet"))
            }
            (ObjectError::NotFound(_), _) => {
                not_asked("an object that it names does not exist yet")
            }
            (ObjectError::Invalid { reason, .. }, _) => {
                let known = NO_VERDICTS.iter().find(|(words, _)| reason.contains(words));
                known.map_or(Setback::Refused(reason), |(_, meaning)| not_asked(meaning))
            }
            (other, _) => Setback::Failed(other.to_string()),
        })
    }

    /// What the caller is to be told was not asked. The error ends the dry run.
    fn gap(
        &self,
        title: &str,
        namespace: Option<&str>,
        setback: Setback,
    ) -> Result<Option<(String, String)>, Answer> {
        let censored = |why| self.confinement.censor(why, namespace);
        match setback {
            Setback::NotAsked(why) => Ok(Some((title.into(), why))),
            Setback::Exists if !self.confinement.may_list(namespace) => Ok(None),
            Setback::Exists => {
                Ok(Some((title.into(), "it exists already, and was judged as a new one".into())))
            }
            Setback::UnknownKind => Err(Answer::Refused(format!("it has no kind for {title}"))),
            Setback::Refused(why) => {
                Err(Answer::Refused(format!("it refuses {title}: {}", censored(why))))
            }
            Setback::Failed(why) => Err(Answer::Failed(format!("{title}: {}", censored(why)))),
        }
    }

    fn sum_up(&self, findings: Vec<Finding>, drafts: &Drafts) -> Acceptance {
        let (mut demand, mut changed) = (self.workload.demand.clone(), Vec::new());
        let mut gaps = BTreeMap::<String, Vec<String>>::new();
        for name in &drafts.built_by_operators {
            gaps.entry("its operator builds it".into())
                .or_default()
                .push(format!("a pod of {name}"));
        }
        for finding in findings {
            finding
                .gaps
                .into_iter()
                .for_each(|(what, why)| gaps.entry(why).or_default().push(what));
            if let Some((index, new)) = finding.admitted {
                let old = demand.component_mut(index);
                if (&old.requests, &old.rules, old.pod_rules())
                    != (&new.requests, &new.rules, new.pod_rules())
                {
                    changed.push((new.name.clone(), new.requests.clone()));
                }
                *old = new;
            }
        }
        demand.resolve_peers_anywhere();

        if drafts.objects.is_empty() {
            gaps.insert("only manifests can be verified".into(), vec!["the components".into()]);
        }
        while gaps.len() > MAX_WARNINGS
            && let Some((_, all)) = gaps.pop_last()
        {
            gaps.entry("for further reasons".into()).or_default().extend(all);
        }
        let warning = |(why, all): (String, Vec<String>)| {
            let more = all.len().saturating_sub(NAMES_SHOWN);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let why = format!("{}{more}: {why}", listed(all.iter().take(NAMES_SHOWN)));
            Warning::NotChecked { what: Subject::Admission, why }
        };
        let changed = (!changed.is_empty()).then_some(Warning::PodsChanged(changed));
        let warnings = changed.into_iter().chain(gaps.into_iter().map(warning));
        Acceptance { demand, warnings: warnings.collect() }
    }
}
