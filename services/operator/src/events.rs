//! The events that tell of a change of status.

use berth_model::listed;

use crate::object::{State, Status};
use crate::status::SYNCED;

/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone, Copy, strum::Display)]
pub(crate) enum EventType {
    Normal,
    Warning,
}

pub(crate) struct Event {
    pub(crate) kind: EventType,
    pub(crate) reason: String,
    pub(crate) note: String,
}

fn event(kind: EventType, reason: &str, note: &str) -> Event {
    Event {
        kind,
        reason: reason.into(),
        note: note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into(),
    }
}

pub(crate) fn warning(reason: &str, note: &str) -> Event {
    event(EventType::Warning, reason, note)
}

fn only_in(one: &Status, other: &Status) -> String {
    listed(one.names().filter(|name| other.names().all(|it| it != *name)))
}

pub(crate) fn between(old: &Status, new: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    let why = Some(&new.message)
        .filter(|it| !it.is_empty())
        .map(|it| format!(": {it}"))
        .unwrap_or_default();
    for (reason, verb, clusters) in
        [("Placed", "Placed on", only_in(new, old)), ("Left", "Left", only_in(old, new))]
    {
        if !clusters.is_empty() {
            events.push(event(EventType::Normal, reason, &format!("{verb} {clusters}{why}")));
        }
    }
    let resized = new.clusters.iter().filter_map(|entry| {
        let before = old.clusters.iter().find(|it| it.get("name") == entry.get("name"))?;
        let (name, had, has) =
            (entry.get("name")?, before.get("replicas")?, entry.get("replicas")?);
        (had != has).then(|| format!("from {had} to {has} on {name}"))
    });
    if let Some(resized) = Some(listed(resized)).filter(|it| !it.is_empty()) {
        events.push(event(EventType::Normal, "Scaled", &format!("Scaled {resized}")));
    }
    events.extend(new.state.filter(|it| old.state != Some(*it)).and_then(|state| match state {
        State::Waiting | State::Finished => {
            Some(event(EventType::Normal, &state.to_string(), &new.message))
        }
        State::Degraded | State::Expired => Some(warning(&state.to_string(), &new.message)),
        State::Placed | State::Unknown => None,
    }));
    let [before, after] =
        [old, new].map(|it| it.condition(SYNCED).filter(|it| it.status != "True"));
    if let Some(after) = after.filter(|it| before.is_none_or(|old| old.message != it.message)) {
        events.push(warning(&after.reason, &after.message));
    }
    events
}
