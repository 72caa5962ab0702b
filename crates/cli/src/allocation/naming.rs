//! Finds the allocation that an application's name stands for.

use anyhow::{Result, bail};
use berth_model::{AllocationId, quote};
use berth_proto::v1::{self, Allocation, AllocationState};

use super::LIVE;
use crate::output::ApiEnum;
use crate::session::{Session, rpc};

/// What is to be done to it. During a move, that may tell which of the two is meant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Confirm,
    Extend,
    Resume,
    /// It would make sense for either: a release may finish the move, or call it off.
    Other,
}

impl Purpose {
    fn choose<'a>(self, old: &'a Allocation, new: &'a Allocation) -> Option<&'a Allocation> {
        let only = |suits: fn(&Allocation) -> bool| match (suits(old), suits(new)) {
            (true, false) => Some(old),
            (false, true) => Some(new),
            _ => None,
        };
        match self {
            Self::Confirm => (old.state() != AllocationState::Reserved).then_some(new),
            Self::Extend => only(|it| it.state() == AllocationState::Reserved)
                .or_else(|| only(|it| it.hold_expire_time.is_some())),
            Self::Resume => only(|it| it.state() == AllocationState::Paused),
            Self::Other => None,
        }
    }
}

/// The live allocations of an application, oldest first. There are none for an id.
pub(super) async fn live(berth: &Session, name: &str, tenant: &str) -> Result<Vec<Allocation>> {
    // As a filter, an empty name would match every allocation.
    if name.is_empty() || name.parse::<AllocationId>().is_ok() {
        return Ok(Vec::new());
    }
    let request = v1::ListAllocationsRequest {
        application: name.into(),
        tenant: tenant.into(),
        states: LIVE.map(Into::into).into(),
        ..Default::default()
    };
    let mut live = berth.call(request, rpc!(allocator.list_allocations)).await?.allocations;
    if live.is_empty() {
        bail!("{} is not an id, or an application with a live allocation", quote(name));
    }
    live.reverse();
    Ok(live)
}

/// The old one and the new, if that is what they are.
pub(super) fn as_move(live: &[Allocation]) -> Option<[&Allocation; 2]> {
    match live {
        [old, new] if new.replaces == old.id => Some([old, new]),
        _ => None,
    }
}

/// `name` itself if it is an id, else the id of the live allocation that it must mean.
pub(crate) async fn id_of(
    berth: &Session,
    name: &str,
    tenant: &str,
    purpose: Purpose,
) -> Result<String> {
    choose(name, &live(berth, name, tenant).await?, purpose)
}

pub(super) fn choose(name: &str, live: &[Allocation], purpose: Purpose) -> Result<String> {
    let line = |it: &Allocation, remark: &str| {
        format!("\n  {}  {}  {remark}", it.id, it.cluster).trim_end().to_owned()
    };
    match (live, as_move(live)) {
        ([], _) => Ok(name.into()),
        ([only], _) => Ok(only.id.clone()),
        (_, Some([old, new])) => match purpose.choose(old, new) {
            Some(meant) => Ok(meant.id.clone()),
            None => bail!(
                "{} is being moved; give the id of the one that you mean:{}{}",
                quote(name),
                line(old, &format!("the old one, {}", old.state().text())),
                line(new, &format!("the new one, {}", new.state().text())),
            ),
        },
        _ => bail!(
            "{} has several live allocations; give an id:{}",
            quote(name),
            live.iter().rev().map(|it| line(it, &it.tenant)).collect::<String>(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use AllocationState::{Active, Paused, Reserved};

    use super::*;

    #[test]
    fn during_a_move_a_name_means_the_only_one_that_the_command_could_be_for() {
        for (purpose, old, new, meant) in [
            (Purpose::Confirm, Active, Reserved, Some("new")),
            (Purpose::Confirm, Active, Active, Some("new")),
            (Purpose::Confirm, Reserved, Reserved, None),
            (Purpose::Extend, Active, Reserved, Some("new")),
            (Purpose::Extend, Reserved, Reserved, None),
            (Purpose::Resume, Paused, Reserved, Some("old")),
            (Purpose::Other, Active, Reserved, None),
            (Purpose::Other, Active, Active, None),
        ] {
            let one = |id: &str, replaces: &str, state: AllocationState| Allocation {
                id: id.into(),
                replaces: replaces.into(),
                state: state.into(),
                ..Allocation::default()
            };
            let chosen = choose("shop", &[one("old", "", old), one("new", "old", new)], purpose);
            assert_eq!(chosen.ok().as_deref(), meant, "{purpose:?} {old:?} {new:?}");
            let strangers = [one("old", "", old), one("new", "", new)];
            assert!(choose("shop", &strangers, purpose).is_err());
        }
    }
}
