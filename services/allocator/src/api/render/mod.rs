//! Domain types as the API's messages.

/// Converts between two enums whose variants have the same names.
macro_rules! twin {
    ($value:expr, $from:ident => $to:ident { $($variant:ident),* $(,)? }) => {
        match $value {
            $($from::$variant => v1::$to::$variant,)*
        }
    };
}

mod checks;
mod clusters;
mod machines;
mod operations;
mod tenants;

pub(crate) use berth_control::messages::{
    allocation, decision, prospect, text, texts, warning_details,
};
use berth_model::decision::Decision;
use berth_proto::v1;
use berth_scheduler::Reassignment;

pub(crate) use self::checks::*;
pub(crate) use self::clusters::*;
pub(crate) use self::machines::*;
pub(crate) use self::operations::*;
pub(crate) use self::tenants::*;

pub(crate) fn reassignment(moved: &Reassignment) -> v1::Reassignment {
    let Reassignment { old, replacement, decision, warnings } = moved;
    let earlier = replacement.as_ref().map(|replacement| replacement.decision);
    let outcome = decision.as_ref().map_or(v1::Outcome::Placed, |decision| decision.outcome.into());
    v1::Reassignment {
        allocation: Some(allocation(old)),
        replacement: replacement.as_deref().map(allocation),
        decision_id: text(decision.as_ref().map_or(earlier, |decision| decision.id)),
        outcome: outcome.into(),
        message: text(decision.as_ref().and_then(Decision::refusal)),
        warning_details: warning_details(warnings),
        warnings: texts(warnings),
    }
}

/// A dry run's replacements and decisions do not exist, so they are shown without ids.
pub(crate) fn planned_reassignment(planned: &Reassignment) -> v1::Reassignment {
    let mut planned = planned.clone();
    let Some(decision) = &mut planned.decision else { return reassignment(&planned) };
    decision.id = None;
    let replacement = prospect(decision);
    let mut shown = v1::Reassignment { replacement, ..reassignment(&planned) };
    shown.allocation.iter_mut().for_each(|old| old.replaced_by.clear());
    shown
}
