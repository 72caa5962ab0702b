//! Flags and parsers that several commands share.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use prost_types::FieldMask;

use crate::output::ApiEnum;

pub(crate) type Pair = (String, String);

/// Parses `key=value`.
pub(crate) fn pair(text: &str) -> Result<Pair, &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write key=value")
}

/// Parses a value of one of the API's enums, spelled as tables show it or as the API does.
pub(crate) fn api_enum<T: ApiEnum>() -> impl TypedValueParser<Value = T> {
    Spelling(PossibleValuesParser::new(T::all().map(|value| &*value.text().leak())))
        .try_map(|word| T::all().find(|value| value.text() == word).ok_or("is unknown"))
}

/// Takes `LEAST_LOADED` for `least-loaded`.
#[derive(Clone)]
struct Spelling(PossibleValuesParser);

impl TypedValueParser for Spelling {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<String, clap::Error> {
        let word = value.to_string_lossy().to_lowercase().replace('_', "-");
        self.0.parse_ref(command, arg, word.as_ref())
    }

    fn possible_values(
        &self,
    ) -> Option<Box<dyn Iterator<Item = clap::builder::PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

#[derive(clap::Args, Debug)]
pub struct Hold {
    /// How long to hold the room for pods that have not appeared [default: as before, else 15m]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    hold: Option<Duration>,
}

impl Hold {
    pub(crate) fn ttl(&self) -> Option<prost_types::Duration> {
        self.hold.map(berth_proto::duration)
    }
}

/// Narrows a list of allocations or decisions.
#[derive(clap::Args, Debug)]
pub(crate) struct Scope {
    /// Only those on this cluster
    #[arg(long, default_value = "", hide_default_value = true)]
    pub(crate) cluster: String,
    /// Only those placed through this pool
    #[arg(long, default_value = "", hide_default_value = true)]
    pub(crate) pool: String,
    /// Only this tenant's
    #[arg(long, default_value = "", hide_default_value = true)]
    pub(crate) tenant: String,
    /// Only this application's
    #[arg(long, default_value = "", hide_default_value = true)]
    pub(crate) application: String,
}

/// The fields that an update's flags have set.
#[derive(Default)]
pub(crate) struct UpdateMask(Vec<String>);

impl UpdateMask {
    pub(crate) fn set<T>(&mut self, path: &str, field: &mut T, value: Option<T>) {
        if let Some(value) = value {
            *field = value;
            self.0.push(path.into());
        }
    }

    /// Sets an optional field to `value`. With no value, it is cleared if `clear`, and else left.
    pub(crate) fn set_or_clear<T>(
        &mut self,
        path: &str,
        field: &mut Option<T>,
        value: Option<T>,
        clear: bool,
    ) {
        self.set(path, field, (value.is_some() || clear).then_some(value));
    }

    /// `None` if nothing was set.
    pub(crate) fn mask(self) -> Option<FieldMask> {
        (!self.0.is_empty()).then_some(FieldMask { paths: self.0 })
    }
}

/// `old` without those that are `removed` or replaced, and then `added`. `None` if both are empty.
pub(crate) fn merge_by_name<T: Clone>(
    old: &[T],
    added: Vec<T>,
    removed: &[String],
    name: fn(&T) -> &String,
) -> Option<Vec<T>> {
    let gone: Vec<_> = removed.iter().chain(added.iter().map(name)).cloned().collect();
    let kept = old.iter().filter(|item| !gone.contains(name(item))).cloned();
    (!gone.is_empty()).then(|| kept.chain(added).collect())
}
