//! Helm's hooks: the objects that are applied before or after the rest, and what becomes of them.

use berth_kube::objects::{DynamicObject, ObjectExt, text};
use berth_kube::workloads::Workload;
use serde_json::Value;

use super::stage::{is_run_once, rank};

const EVENTS: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const DELETION: &str = "helm.sh/hook-delete-policy";
/// On a hook's Job or Pod, the run that it is of. An earlier run's then counts as changed.
const RUN: &str = "berth.dev/hook-run";

/// Why manifests are applied, if their hooks are to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Occasion {
    /// A first deploy, or a move.
    Install,
    Upgrade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Phase {
    Pre,
    Post,
}

impl Phase {
    pub(super) fn step(self) -> &'static str {
        match self {
            Self::Pre => "pre-hooks",
            Self::Post => "post-hooks",
        }
    }
}

fn lists(list: Option<&str>, word: &str) -> bool {
    list.is_some_and(|list| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(word)))
}

#[derive(Clone)]
pub(super) struct Hook(pub(super) Value);

impl Hook {
    /// Gives back an object that is no hook of an install or an upgrade.
    pub(super) fn of(object: Value) -> Result<Self, Value> {
        let hook = Self(object);
        let is_one = hook.runs_on(Occasion::Install) || hook.runs_on(Occasion::Upgrade);
        if is_one { Ok(hook) } else { Err(hook.0) }
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub(super) fn events(&self) -> String {
        self.annotation(EVENTS).unwrap_or_default().into()
    }

    pub(super) fn runs_at(&self, phase: Phase, occasion: Occasion) -> bool {
        lists(self.annotation(EVENTS), &format!("{phase}-{occasion}"))
    }

    pub(super) fn runs_on(&self, occasion: Occasion) -> bool {
        self.runs_at(Phase::Pre, occasion) || self.runs_at(Phase::Post, occasion)
    }

    pub(super) fn goes_on_success(&self) -> bool {
        lists(self.annotation(DELETION), "hook-succeeded")
    }

    /// Whether an install leaves it for the workloads to use, as it does a generated Secret.
    pub(super) fn is_lasting(&self) -> bool {
        self.runs_on(Occasion::Install) && !is_run_once(&self.0) && !self.goes_on_success()
    }

    /// By weight, as with Helm. Within one, what a Job may need comes before it.
    pub(super) fn order(&self) -> (i64, bool, u8, String) {
        let weight = self.annotation(WEIGHT).and_then(|it| it.trim().parse().ok()).unwrap_or(0);
        (weight, is_run_once(&self.0), rank(&self.0), text(&self.0["metadata"]["name"]).into())
    }

    /// The object to apply for one `run`.
    pub(super) fn for_run(&self, run: &str) -> Value {
        let mut object = self.0.clone();
        if is_run_once(&object) {
            object["metadata"]["annotations"][RUN] = run.into();
            // It could be gone before Berth has seen how it ended.
            object["spec"].as_object_mut().and_then(|spec| spec.remove("ttlSecondsAfterFinished"));
        }
        object
    }
}

pub(super) fn is_hook(live: &DynamicObject) -> bool {
    live.annotation(EVENTS).is_some()
}

/// Whether a rollback keeps a hook's Job or Pod. One that has failed stays for its logs, and one
/// that still runs is stopped. `None` for anything else.
pub(super) fn outlasts_rollback(live: &DynamicObject) -> Option<bool> {
    let run = Workload::of(live.annotation(RUN).map(|_| live.clone())?)?;
    match run.failure() {
        Some(_) => Some(!lists(live.annotation(DELETION), "hook-failed")),
        None => (!run.is_finished()).then_some(false),
    }
}
