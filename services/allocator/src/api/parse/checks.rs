//! A cluster's add-ons and member addresses, as a request gives them.

use std::collections::BTreeMap;

use berth_model::checks::{Addon, CheckSettings, MemberAddresses};
use berth_model::{AtField, Error, check_count};
use berth_proto::v1;

use super::optional;

pub(super) fn read_addons(given: Vec<v1::Addon>, field: &str) -> Result<Vec<Addon>, Error> {
    check_count(given.len(), CheckSettings::MAX_ADDONS).at(field)?;
    let read = |(index, given): (usize, v1::Addon)| {
        let at = |name: &str| format!("{field}[{index}].{name}");
        Ok(Addon {
            name: given.name.parse().at(at("name"))?,
            category: optional(&given.category, &at("category"))?,
            required: given.required,
            target: optional(&given.check, &at("check"))?,
        })
    };
    given.into_iter().enumerate().map(read).collect()
}

pub(super) fn read_members(
    given: BTreeMap<String, String>,
    field: &str,
) -> Result<MemberAddresses, Error> {
    check_count(given.len(), CheckSettings::MAX_MEMBERS).at(field)?;
    let read = |(name, address): (String, String)| {
        let name = name.parse().map_err(|problem| format!("a member's name {problem}"));
        Ok((name.at(field)?, address.parse().at(field)?))
    };
    given.into_iter().map(read).collect()
}
