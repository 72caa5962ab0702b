//! A placement as the API shows it, in the model's terms.

use std::collections::BTreeMap;
use std::time::SystemTime;

use berth_model::{AllocationId, Timestamp};
use berth_proto::v1::{self, MoveReason, PlacementState};

use super::spec::{COMPONENTS, Spec};

/// By the placements' numbers.
pub type Listing = BTreeMap<usize, Shown>;

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Debug)]
#[debug("c{cluster}={web}+{side}")]
pub struct Part {
    pub cluster: usize,
    pub id: AllocationId,
    pub web: usize,
    pub side: usize,
}

impl Part {
    pub fn replicas(&self) -> [usize; 2] {
        [self.web, self.side]
    }

    pub fn cores(&self) -> usize {
        self.web + self.side
    }
}

#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("{reason:?} c{from} {}{to:?}", if start.is_some() { "to " } else { "waits " })]
pub struct Move {
    pub from: usize,
    pub to: Vec<usize>,
    pub reason: MoveReason,
    pub start: Option<Timestamp>,
    pub give_up: Option<Timestamp>,
}

#[derive(Clone, Default, PartialEq, Eq, derive_more::Debug)]
#[debug("{state:?} {parts:?}, moves {moves:?}, saved on {saved_on:?}")]
pub struct Shown {
    pub state: PlacementState,
    pub generation: u64,
    pub parts: Vec<Part>,
    pub moves: Vec<Move>,
    pub saved_on: Vec<usize>,
}

pub fn number_in(name: &str) -> usize {
    name[1..].parse().unwrap()
}

impl Shown {
    pub fn of(placement: &v1::Placement) -> Self {
        let clusters = placement.allocations.iter().map(|it| &it.cluster);
        assert_eq!(Vec::from_iter(clusters), Vec::from_iter(&placement.clusters));
        let part = |allocation: &v1::Allocation| {
            let [web, side] = COMPONENTS.map(|name| {
                let component = allocation.components.iter().find(|it| it.name == name);
                component.map_or(0, |it| it.replicas() as usize)
            });
            let (cluster, id) = (number_in(&allocation.cluster), allocation.id.parse().unwrap());
            Part { cluster, id, web, side }
        };
        let time = |time| Timestamp::from(SystemTime::try_from(time).unwrap());
        let a_move = |it: &v1::Move| Move {
            from: number_in(&it.from_cluster),
            to: it.to_clusters.iter().map(|it| number_in(it)).collect(),
            reason: it.reason(),
            start: it.start_time.map(time),
            give_up: it.give_up_time.map(time),
        };
        Self {
            state: placement.state(),
            generation: placement.generation,
            parts: placement.allocations.iter().map(part).collect(),
            moves: placement.moves.iter().map(a_move).collect(),
            saved_on: placement.saved_room.iter().map(|it| number_in(&it.cluster)).collect(),
        }
    }

    pub fn on(&self, cluster: usize) -> Option<&Part> {
        self.parts.iter().find(|it| it.cluster == cluster)
    }

    pub fn has(&self, part: &Part) -> bool {
        self.parts.iter().any(|it| it.id == part.id)
    }

    pub fn move_from(&self, cluster: usize) -> Option<&Move> {
        self.moves.iter().find(|it| it.from == cluster)
    }

    pub fn under_way(&self) -> impl Iterator<Item = &Move> {
        self.moves.iter().filter(|it| it.start.is_some())
    }

    pub fn is_leaving(&self, cluster: usize) -> bool {
        self.under_way().any(|it| it.from == cluster)
    }

    /// The parts that count towards its spec.
    pub fn members(&self) -> Vec<Part> {
        self.parts.iter().filter(|it| !self.is_leaving(it.cluster)).copied().collect()
    }

    pub fn member_cores(&self) -> usize {
        self.members().iter().map(Part::cores).sum()
    }

    /// Whether its members are a whole set, of the size that the spec asks.
    pub fn meets(&self, spec: &Spec) -> bool {
        let members = self.members();
        let has_share = |it: &Part| if spec.is_divided { it.web > 0 } else { it.web == spec.web };
        (spec.min..=spec.most()).contains(&members.len())
            && members.iter().all(|it| has_share(it) && it.side == spec.side)
            && self.member_cores() == spec.cores_on(members.len())
    }
}
