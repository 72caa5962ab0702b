//! Domain types as the API's messages.

/// Converts between two enums whose variants have the same names.
macro_rules! twin {
    ($value:expr, $from:ident => $to:ident { $($variant:ident),* $(,)? }) => {
        match $value {
            $($from::$variant => v1::$to::$variant,)*
        }
    };
}

mod capacity;
mod checks;
mod clusters;
mod machines;
mod operations;
mod tenants;

pub(crate) use berth_control::messages::{
    allocation, decision, placement, prospect, rehearsed_placement, text, texts, warning_details,
    withhold_victims,
};

pub(crate) use self::capacity::*;
pub(crate) use self::checks::*;
pub(crate) use self::clusters::*;
pub(crate) use self::machines::*;
pub(crate) use self::operations::*;
pub(crate) use self::tenants::*;
