//! Names what affects scheduling and is not modelled: one short line for each concern.

use std::collections::BTreeMap;

use berth_model::decision::{Concern, Warning};

use crate::Source;

const NAMES_SHOWN: usize = 3;

/// The objects that raise each concern.
#[derive(Default)]
pub(crate) struct Warnings<'a>(BTreeMap<Concern, Vec<&'a Source>>);

impl<'a> Warnings<'a> {
    pub(crate) fn add(&mut self, concern: Concern, object: &'a Source) {
        let objects = self.0.entry(concern).or_default();
        if !objects.last().is_some_and(|last| std::ptr::eq(*last, object)) {
            objects.push(object);
        }
    }

    pub(crate) fn add_if(&mut self, applies: bool, concern: Concern, object: &'a Source) {
        if applies {
            self.add(concern, object);
        }
    }

    pub(crate) fn finish(self) -> impl Iterator<Item = Warning> {
        self.0.into_iter().map(|(concern, all)| {
            let objects: Vec<_> = all.iter().take(NAMES_SHOWN).map(|it| it.title()).collect();
            Warning::Manifest { concern, more: all.len() - objects.len(), objects }
        })
    }
}
