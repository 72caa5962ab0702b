//! How many replicas a workload has under a HorizontalPodAutoscaler or a KEDA ScaledObject.

use berth_model::decision::Concern;
use berth_model::objects::group_of;

use crate::field::Read;
use crate::object::sources;
use crate::warnings::Warnings;
use crate::{MAX_BYTES, ManifestError, Source};

const PAUSED_AT: &str = "autoscaling.keda.sh/paused-replicas";

/// How few and how many replicas a workload may have, and how many it starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub least: u32,
    pub first: u32,
    pub most: u32,
}

/// A workload whose replica count an autoscaler sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autoscaled {
    pub kind: String,
    pub name: String,
    /// As a demand's `Scaling` names it.
    pub title: String,
    /// Its autoscaler's kind and name.
    pub autoscaler: (String, String),
    pub scale: Scale,
}

/// Those among the objects in `text`.
pub fn autoscaled(text: &str) -> Result<Vec<Autoscaled>, ManifestError> {
    let objects = sources(text, MAX_BYTES)?;
    let mut found = Vec::new();
    for object in objects.iter().filter(|object| is_autoscaler(object)) {
        let Some(autoscaler) = Autoscaler::read(object)? else { continue };
        let Some(workload) = objects.iter().rfind(|it| autoscaler.scales(it)) else { continue };
        let written = workload.root().get("spec.replicas")?.count()?;
        found.push(Autoscaled {
            kind: workload.kind.clone(),
            name: workload.name.clone(),
            title: workload.title(),
            autoscaler: (object.kind.clone(), object.name.clone()),
            scale: Autoscalers(vec![autoscaler]).scale(workload, written),
        });
    }
    Ok(found)
}

impl Scale {
    pub(crate) fn fixed(replicas: u32) -> Self {
        Self { least: replicas, first: replicas, most: replicas }
    }
}

struct Autoscaler<'a> {
    object: &'a Source,
    /// Its target's, where it says.
    group: Option<&'a str>,
    kind: &'a str,
    name: &'a str,
    least: u32,
    most: u32,
}

pub(crate) struct Autoscalers<'a>(Vec<Autoscaler<'a>>);

pub(crate) fn is_autoscaler(object: &Source) -> bool {
    matches!(
        (object.group(), &*object.kind),
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject")
    )
}

impl<'a> Autoscaler<'a> {
    /// `None` if it names no target.
    fn read(object: &'a Source) -> Read<Option<Self>> {
        let (root, is_keda) = (object.root(), object.kind == "ScaledObject");
        let (spec, target) = (root.get("spec")?, root.get("spec.scaleTargetRef")?);
        if !target.is_set() {
            return Ok(None);
        }
        let (least, most) = match is_keda {
            true => (spec.get("minReplicaCount")?, spec.get("maxReplicaCount")?),
            false => (spec.get("minReplicas")?, spec.get("maxReplicas")?),
        };
        let min = least.count()?.unwrap_or(u32::from(!is_keda));
        let max = most.count()?.or(is_keda.then_some(100));
        let max = max.ok_or_else(|| most.refuse("is required"))?;
        if max < min {
            return Err(most.refuse(format_args!("is below the minimum of {min}")));
        }
        let paused = root.get("metadata.annotations")?.entry(PAUSED_AT)?.text()?.parse().ok();
        let (least, most) = paused.filter(|_| is_keda).map_or((min, max), |count| (count, count));
        let given = |path| Read::Ok(Some(target.get(path)?.text()?).filter(|it| !it.is_empty()));
        Ok(Some(Self {
            object,
            group: given("apiVersion")?.map(group_of),
            kind: given("kind")?.unwrap_or("Deployment"),
            name: target.get("name")?.required_text()?,
            least,
            most,
        }))
    }

    fn scales(&self, workload: &Source) -> bool {
        (self.kind, self.name) == (&workload.kind, &workload.name)
            && self.group.is_none_or(|group| group == workload.group())
            && self.object.may_be_beside(workload)
    }
}

impl<'a> Autoscalers<'a> {
    /// Keeps those that scale one of `workloads`, and warns of the others.
    pub(crate) fn read(
        objects: &[&'a Source],
        workloads: &[&Source],
        warnings: &mut Warnings<'a>,
    ) -> Read<Self> {
        let mut all = Vec::new();
        for object in objects {
            let has_target = |it: &Autoscaler<'_>| workloads.iter().any(|target| it.scales(target));
            match Autoscaler::read(object)?.filter(has_target) {
                Some(autoscaler) => all.push(autoscaler),
                None => warnings.add(Concern::Autoscaler, object),
            }
        }
        Ok(Self(all))
    }

    /// `written` is the workload's own count.
    pub(crate) fn scale(&self, workload: &Source, written: Option<u32>) -> Scale {
        let replicas = written.unwrap_or(1);
        // A listing has a ScaledObject and the autoscaler that KEDA made for it.
        let own = self.0.iter().filter(|it| it.scales(workload));
        let Some(Autoscaler { object, least, most, .. }) = own.max_by_key(|it| (it.least, it.most))
        else {
            return Scale::fixed(replicas);
        };
        // Kubernetes' autoscaler leaves alone what has been scaled to zero.
        if replicas == 0 && *least > 0 && object.group() == "autoscaling" {
            return Scale::fixed(0);
        }
        Scale { least: *least, first: replicas.clamp(*least, *most), most: *most }
    }
}
