//! The events of a group's MachineDeployment, its MachineSets and its Machines.

use std::str::FromStr;

use berth_kube::ListParams;
use berth_kube::objects::ObjectRef;
use berth_model::{Invalid, Timestamp, quote};
use k8s_openapi::api::core::v1 as core;

use crate::credentials::Literals;
use crate::{Group, MachineApi, MachineError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Normal,
    Warning,
}

impl FromStr for EventType {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match &*text.to_lowercase() {
            "normal" => Ok(Self::Normal),
            "warning" => Ok(Self::Warning),
            _ => Err(Invalid(format!("{} is neither warning nor normal", quote(text)))),
        }
    }
}

/// Something that happened to a group.
#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    /// When it last happened.
    pub time: Timestamp,
    /// How often it has happened.
    pub count: i32,
    /// `Normal` or `Warning`.
    pub r#type: String,
    pub object_kind: String,
    pub object_name: String,
    pub reason: String,
    pub message: String,
}

impl Event {
    /// The two event APIs keep the time and the count in different fields.
    fn new(event: core::Event, literals: &Literals) -> Self {
        let series = event.series.unwrap_or_default();
        let time = (series.last_observed_time.map(|time| time.0))
            .or(event.last_timestamp.map(|time| time.0))
            .or(event.event_time.map(|time| time.0))
            .or(event.first_timestamp.or(event.metadata.creation_timestamp).map(|time| time.0));
        Self {
            name: event.metadata.name.unwrap_or_default(),
            time: Timestamp(time.map_or(0, |time| time.as_millisecond())),
            count: series.count.or(event.count).unwrap_or(1),
            r#type: event.type_.unwrap_or_default(),
            object_kind: event.involved_object.kind.unwrap_or_default(),
            object_name: event.involved_object.name.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            message: literals.scrub(&event.message.unwrap_or_default()),
        }
    }
}

impl MachineApi {
    /// A group's events of one type or of both, oldest first.
    pub async fn events(
        &self,
        group: &Group,
        only: Option<EventType>,
    ) -> Result<Vec<Event>, MachineError> {
        let (descendants, literals) = (self.descendants(group).await?, group.literals());
        let objects: Vec<_> = [&group.object]
            .into_iter()
            .chain(&descendants.sets)
            .chain(&descendants.machines)
            .collect();
        // The UID tells an object's events from those of an earlier one of its name.
        let is_ours = |core::Event { involved_object: about, .. }: &core::Event| {
            let mut named = objects.iter().filter(|it| match about.uid {
                Some(_) => it.metadata.uid == about.uid,
                None => it.metadata.name == about.name,
            });
            named.any(|it| Some(ObjectRef::of_live(it).kind) == about.kind)
        };
        let all = self.objects.list_as(Some(&self.namespace), ListParams::default()).await?;
        let mut events: Vec<_> =
            all.into_iter().filter(is_ours).map(|event| Event::new(event, &literals)).collect();
        events.retain(|event| only.is_none_or(|only| event.r#type.parse() == Ok(only)));
        events.sort_by(|a, b| (a.time, &a.name).cmp(&(b.time, &b.name)));
        Ok(events)
    }
}
