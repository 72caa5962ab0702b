//! A cluster's Jobs, as far as they tell whether an allocation's work is done.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use berth_model::demand::NodeRules;
use berth_model::observation::{Job, PodGroup, QUEUE_LABEL};
use berth_model::{Labels, Namespace};
use serde::Deserialize;
use tokio::time::Instant;

use crate::pod::PodObject;
use crate::slim::{Condition, Metadata, Object};
use crate::timestamp;
use crate::watch::Table;

/// `ttlSecondsAfterFinished` may delete a Job before any observation has shown that it finished.
const KEEP_DELETED: Duration = Duration::from_mins(2);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct JobObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
    template: PodObject,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    active: u32,
    succeeded: u32,
    conditions: Vec<Condition>,
}

impl Object for JobObject {
    const API_VERSION: &'static str = "batch/v1";
    const PLURAL: &'static str = "jobs";
    const FIELD_SELECTOR: &'static str = "";

    fn version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl From<&JobObject> for Job {
    fn from(JobObject { metadata, spec, status }: &JobObject) -> Self {
        let is_end =
            |it: &Condition| matches!(&*it.r#type, "Complete" | "Failed") && it.status == "True";
        let is_finished = status.conditions.iter().any(is_end);
        let parallelism = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX));
        let is_suspended = spec.suspend && !metadata.labels.contains_key(QUEUE_LABEL);
        let left = match spec.completions {
            _ if is_finished || is_suspended => 0,
            Some(completions) => completions.saturating_sub(status.succeeded),
            // A work queue starts no further pod once one has succeeded.
            None if status.succeeded > 0 => status.active,
            None => parallelism,
        };
        let mut labels = spec.template.metadata.labels.clone();
        labels.retain(|key, _| !key.ends_with("controller-uid"));
        Self {
            template: PodGroup {
                namespace: Namespace::trusted(metadata.namespace.as_str()),
                labels: Labels::trusted(labels),
                requests: spec.template.clone().defaulted().requests(),
                rules: NodeRules::default(),
                traits: None,
                controller: metadata.name.as_str().into(),
                is_daemon: false,
                is_job: true,
                pods: Vec::new(),
            },
            create_time: metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default(),
            parallelism,
            wanted: left.min(parallelism),
            is_finished,
            is_periodic: metadata.is_controlled_by("CronJob"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Jobs {
    by_uid: HashMap<String, Job>,
    /// Finished ones, with when each was deleted, in that order.
    deleted: VecDeque<(Instant, Job)>,
}

impl Jobs {
    /// Oldest first.
    pub(crate) fn list(&self) -> Vec<Job> {
        let deleted = self.deleted.iter().filter(|(time, _)| time.elapsed() < KEEP_DELETED);
        let mut jobs: Vec<_> = self.by_uid.values().chain(deleted.map(|(_, job)| job)).collect();
        jobs.sort_by_key(|job| {
            (job.create_time, &job.template.namespace, &job.template.controller)
        });
        jobs.into_iter().cloned().collect()
    }
}

impl Table for Jobs {
    type Object = JobObject;

    fn apply(&mut self, object: JobObject) -> bool {
        let job = Job::from(&object);
        let is_changed = self.by_uid.get(&object.metadata.uid) != Some(&job);
        self.by_uid.insert(object.metadata.uid, job);
        is_changed
    }

    fn delete(&mut self, object: &JobObject) -> bool {
        while self.deleted.pop_front_if(|(time, _)| time.elapsed() >= KEEP_DELETED).is_some() {}
        let (known, last) = (self.by_uid.remove(&object.metadata.uid), Job::from(object));
        let is_changed = !last.is_finished || known.as_ref() != Some(&last);
        self.deleted.extend(last.is_finished.then(|| (Instant::now(), last)));
        is_changed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(spec: Value, status: Value) -> JobObject {
        serde_json::from_value(json!({"metadata": {"uid": "1"}, "spec": spec, "status": status}))
            .unwrap()
    }

    fn ended(kind: &str) -> Value {
        json!({"conditions": [{"type": kind, "status": "True"}]})
    }

    #[test]
    fn a_job_wants_fewer_pods_as_its_completions_run_out_and_as_many_between_retries() {
        let six = json!({"parallelism": 4, "completions": 6});
        for (spec, status, expected) in [
            (&six, json!({"failed": 3}), (4, 4, false)),
            (&six, json!({"succeeded": 5}), (4, 1, false)),
            (&six, ended("FailureTarget"), (4, 4, false)),
            (&six, ended("Failed"), (4, 0, true)),
            (&json!({"parallelism": 4, "completions": 2}), ended("Complete"), (2, 0, true)),
            (&json!({"parallelism": 4}), json!({"succeeded": 1, "active": 2}), (4, 2, false)),
            (&json!({"suspend": true}), ended("Suspended"), (1, 0, false)),
        ] {
            let job = Job::from(&object(spec.clone(), status.clone()));
            assert_eq!((job.parallelism, job.wanted, job.is_finished), expected, "{spec} {status}");
        }
    }

    #[test]
    fn a_job_that_waits_in_a_queue_wants_all_its_pods() {
        let mut queued = object(json!({"suspend": true, "parallelism": 4}), ended("Suspended"));
        queued.metadata.labels.insert(QUEUE_LABEL.into(), "team".into());
        assert_eq!(Job::from(&queued).wanted, 4);
    }

    #[test]
    fn a_limit_stands_for_a_missing_request() {
        let resources =
            json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2", "nvidia.com/gpu": "8"}});
        let spec = json!({"template": {"spec": {"containers": [{"resources": resources}]}}});
        let requests = Job::from(&object(spec, json!({}))).template.requests.quantities();
        assert_eq!(json!(requests), json!({"cpu": "1", "nvidia.com/gpu": "8"}));
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_finished_job_is_still_shown_for_a_while_after_its_deletion() {
        let mut jobs = Jobs::default();
        for status in [json!({}), ended("Complete")] {
            jobs.apply(object(json!({}), json!({})));
            assert!(jobs.delete(&object(json!({}), status)));
        }
        assert_eq!(Vec::from_iter(jobs.list().iter().map(|job| job.is_finished)), [true]);
        tokio::time::advance(KEEP_DELETED).await;
        assert_eq!(jobs.list(), []);
    }
}
