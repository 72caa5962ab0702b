//! How the API's values read in a table or a sentence.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use berth_model::{Bytes, Millicores};
use prost_types::Timestamp;

const BAR_CELLS: u8 = 5;

/// One of the API's enums.
pub(crate) trait ApiEnum: TryFrom<i32> + Copy + Send + Sync + 'static {
    /// Its name without the type's prefix, in lower case. UNSPECIFIED is empty.
    fn text(self) -> String;

    fn all() -> impl Iterator<Item = Self> {
        (1..).map_while(|number| Self::try_from(number).ok())
    }
}

macro_rules! api_enums {
    ($($name:ident),* $(,)?) => {$(
        impl ApiEnum for berth_proto::v1::$name {
            fn text(self) -> String {
                let prefix = Self::Unspecified.as_str_name().trim_end_matches("UNSPECIFIED");
                let name = self.as_str_name().trim_start_matches(prefix);
                name.trim_end_matches("UNSPECIFIED").to_lowercase().replace('_', "-")
            }
        }
    )*};
}

api_enums! {
    Action, AllocationState, BootstrapState, CheckStatus, ClusterState, ComponentKind,
    EnvironmentState, Expiry, HealthStatus, MoveReason, NodeGroupPhase, ObjectChange, OperationState, Outcome,
    PlacementState, PodDeletionOutcome, RejectionReason, RevisionState, Role, StepState, Strategy, TenantState,
    UpgradeStep, UsageGrouping, WaitReason,
}

/// A share from 0 to 1, drawn and in figures.
pub(crate) fn bar(share: Option<f32>) -> String {
    let Some(share) = share else { return String::new() };
    let filled = (share * f32::from(BAR_CELLS)).round();
    let cells = (0..BAR_CELLS).map(|cell| if f32::from(cell) < filled { '█' } else { '░' });
    format!("{} {:>3.0}%", cells.collect::<String>(), share * 100.0)
}

pub(crate) fn cores(millicores: i64) -> String {
    Millicores(millicores).to_string()
}

pub(crate) fn bytes(count: i64) -> String {
    Bytes(count).readable()
}

/// For nouns whose plural ends in s.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

pub(crate) fn pairs(map: &BTreeMap<String, impl Display>) -> String {
    map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn time(time: Option<Timestamp>) -> String {
    time.map(|time| Timestamp { nanos: 0, ..time }.to_string()).unwrap_or_default()
}

/// In its largest unit that counts at least two.
pub(crate) fn age(since: Option<Timestamp>) -> String {
    let Some(since) = since.and_then(|time| SystemTime::try_from(time).ok()) else {
        return String::new();
    };
    let seconds = since.elapsed().unwrap_or_default().as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

pub(crate) fn qualified(tenant: &str, name: &str) -> String {
    if tenant.is_empty() { name.into() } else { format!("{tenant}/{name}") }
}

/// Its application or, where it has none, its id.
pub(crate) fn allocation_label(id: &str, tenant: &str, application: &str) -> String {
    if application.is_empty() { id.into() } else { qualified(tenant, application) }
}
