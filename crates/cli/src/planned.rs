//! What a dry run would do to each object.

use berth_proto::v1::{self, ObjectChange};

use crate::output::{ApiEnum, Output, Table, counted, sentence};

fn path(object: &v1::PlannedObject) -> String {
    match &*object.namespace {
        "" => object.name.clone(),
        namespace => format!("{namespace}/{}", object.name),
    }
}

pub(crate) fn names(objects: &[v1::PlannedObject]) -> impl Iterator<Item = String> {
    objects.iter().map(|object| format!("{}/{}", object.kind, path(object)))
}

pub(crate) fn count(objects: &[v1::PlannedObject], change: ObjectChange) -> usize {
    objects.iter().filter(|object| object.change() == change).count()
}

/// A table, the fields that would change, and a sentence on what `subject` would do in all.
pub(crate) fn described(objects: &[v1::PlannedObject], subject: &str, out: Output) -> Vec<String> {
    let table = Table::of(objects, out)
        .column("CHANGE", |object| object.change().text())
        .column("KIND", |object| &object.kind)
        .column("NAME", path)
        .spare("STEP", |object| &object.step);
    let mut parts = vec![table.render()];
    for object in objects.iter().filter(|object| !object.fields.is_empty()) {
        let mut lines = vec![sentence(format!("{} {}", object.kind, path(object)))];
        for field in &object.fields {
            lines.push(sentence(format!("  {}: {} -> {}", field.path, field.before, field.after)));
        }
        parts.push(lines.join("\n"));
    }
    let new = counted(count(objects, ObjectChange::Create), "object");
    let [changed, gone] = [ObjectChange::Update, ObjectChange::Delete].map(|it| count(objects, it));
    parts.push(sentence(format!(
        "{subject} would create {new}, change {changed} and delete {gone}."
    )));
    parts
}
