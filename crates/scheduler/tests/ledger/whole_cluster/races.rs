//! Two fits that were made side by side, and cannot both be kept though each node has the room.

use berth_model::objects::ResourceQuota;

use super::pods::{listening, with_term};
use super::*;
use crate::outside::{Call, Outside};

/// Where the second is held, if the first is granted after its rehearsal.
fn overtaken(mut fleet: Fleet, first: &Value, second: &Value) -> Option<String> {
    let mut outside = Outside::of(&mut fleet);
    let mut late = Call::allocate(app(std::slice::from_ref(second)));
    assert_eq!(late.attempt(&mut fleet), None);
    let early = outside.allocate(&mut fleet, app(std::slice::from_ref(first))).unwrap();
    assert_eq!(fleet.assignments(early, 0), "n0:1");
    outside.complete(&mut fleet, &mut late).decision.allocation.map(|id| fleet.assignments(id, 0))
}

#[test]
fn a_rehearsal_yields_to_the_ports_and_rules_of_a_hold_that_came_first() {
    let spread = json!({"topologyKey": "zone", "maxSkew": 1, "labelSelector": {"matchLabels": {"app": "db"}}});
    let avoiding = with_term("db", 1, "podAntiAffinity", "web");
    for (first, second, expected) in [
        (plain("db", 1, 1), plain("web", 1, 1), "n0:1"),
        (listening("one", 1), listening("other", 1), "n1:1"),
        (avoiding.clone(), plain("web", 1, 1), "n1:1"),
        (plain("web", 1, 1), avoiding, "n1:1"),
        (
            plain("db", 1, 1),
            having("db", 1, json!({"topologySpreadConstraints": [spread]})),
            "n1:1",
        ),
    ] {
        assert_eq!(overtaken(cluster(&[64, 2]), &first, &second).unwrap(), expected, "{second}");
    }
}

#[test]
fn a_rehearsal_yields_to_a_hold_that_has_used_up_the_namespaces_quota() {
    let mut fleet = cluster(&[64]);
    fleet.put::<ResourceQuota>(
        "one-pod",
        json!({"spec": {"hard": {"pods": "1"}}, "status": {"used": {"pods": "0"}}}),
    );
    assert_eq!(overtaken(fleet, &plain("db", 1, 1), &plain("web", 1, 1)), None);
}
