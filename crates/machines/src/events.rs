//! The events of a group's MachineDeployment, its MachineSets and its Machines.

use std::str::FromStr;

use berth_kube::dynamic::text;
use berth_model::{Invalid, Timestamp, quote};
use serde_json::Value;

use crate::credentials::Literals;
use crate::json::{count, name_of, time};
use crate::{Group, MachineApi, MachineError};

/// One of the two types of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// Something went as it should.
    Normal,
    /// Something did not.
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
    /// The Event's own name.
    pub name: String,
    /// When it last happened.
    pub time: Timestamp,
    /// How often it has.
    pub count: i32,
    /// `Normal` or `Warning`.
    pub r#type: String,
    /// The kind of the object that it is about.
    pub object_kind: String,
    /// That object's name.
    pub object_name: String,
    /// For programs.
    pub reason: String,
    /// For people.
    pub message: String,
}

impl Event {
    /// The two event APIs keep the time and the count in different fields.
    fn new(event: &Value, literals: &Literals) -> Self {
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
            &event["firstTimestamp"],
            &event["metadata"]["creationTimestamp"],
        ];
        Self {
            name: name_of(event).into(),
            time: times.into_iter().find_map(time).unwrap_or_default(),
            count: count(&event["series"]["count"]).or(count(&event["count"])).unwrap_or(1),
            r#type: text(&event["type"]).into(),
            object_kind: text(&event["involvedObject"]["kind"]).into(),
            object_name: text(&event["involvedObject"]["name"]).into(),
            reason: text(&event["reason"]).into(),
            message: literals.scrub(text(&event["message"])),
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
        let (family, literals) = (self.family(group).await?, group.literals());
        let objects: Vec<_> =
            [&group.object].into_iter().chain(&family.sets).chain(&family.machines).collect();
        // The UID tells an object's events from those of an earlier one of its name.
        let is_ours = |event: &&Value| {
            let about = &event["involvedObject"];
            let field = if about["uid"].is_string() { "uid" } else { "name" };
            objects
                .iter()
                .any(|it| it["kind"] == about["kind"] && it["metadata"][field] == about[field])
        };
        let all = self.objects.list("v1", "Event", Some(&self.namespace), "").await?;
        let mut events: Vec<_> =
            all.iter().filter(is_ours).map(|event| Event::new(event, &literals)).collect();
        events.retain(|event| only.is_none_or(|only| event.r#type.parse() == Ok(only)));
        events.sort_by(|a, b| (a.time, &a.name).cmp(&(b.time, &b.name)));
        Ok(events)
    }
}
