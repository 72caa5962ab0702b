//! Names what affects scheduling and is not modelled: one short line for each concern.

use std::collections::BTreeMap;

use berth_model::decision::{Concern, Warning};

use crate::Object;

const NAMES_SHOWN: usize = 3;
const NAME_LENGTH: usize = 80;

/// The objects that raise each concern.
#[derive(Default)]
pub(crate) struct Warnings<'a>(BTreeMap<Concern, Vec<&'a Object>>);

impl<'a> Warnings<'a> {
    pub(crate) fn add(&mut self, concern: Concern, object: &'a Object) {
        let objects = self.0.entry(concern).or_default();
        if !objects.last().is_some_and(|last| std::ptr::eq(*last, object)) {
            objects.push(object);
        }
    }

    pub(crate) fn add_if(&mut self, applies: bool, concern: Concern, object: &'a Object) {
        if applies {
            self.add(concern, object);
        }
    }

    pub(crate) fn finish(self) -> impl Iterator<Item = Warning> {
        self.0.into_iter().map(|(concern, all)| {
            let objects: Vec<_> = all.iter().take(NAMES_SHOWN).map(|o| title(o)).collect();
            Warning::Manifest { concern, more: all.len() - objects.len(), objects }
        })
    }
}

fn title(object: &Object) -> String {
    let title = format!("{}/{}", object.kind, object.stem());
    title.chars().filter(|c| !c.is_control()).take(NAME_LENGTH).collect()
}
