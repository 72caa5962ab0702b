//! Whether some replicas can all be given a node, found by trying every way.

use std::cmp::Reverse;

use super::size::Size;

#[derive(Clone, Copy, Debug)]
pub struct Replica {
    pub size: Size,
    /// Set for a daemon's replica, which can run nowhere else.
    pub node: Option<usize>,
}

pub fn can_pack(mut replicas: Vec<Replica>, mut free: Vec<Size>) -> bool {
    replicas.sort_by_key(|replica| Reverse((replica.node, replica.size)));
    pack(&replicas, &mut free)
}

fn pack(replicas: &[Replica], free: &mut [Size]) -> bool {
    let Some((first, rest)) = replicas.split_first() else { return true };
    let needed: Size = replicas.iter().map(|replica| replica.size).sum();
    needed.fits_in(free.iter().copied().sum())
        && (0..free.len()).filter(|node| first.node.is_none_or(|only| only == *node)).any(|node| {
            let before = free[node];
            free[node] = before - first.size;
            let fits = first.size.fits_in(before) && pack(rest, free);
            free[node] = before;
            fits
        })
}

#[test]
fn replicas_that_fit_in_total_must_also_fit_node_by_node() {
    let size = |cpu| Size { cpu, memory: 0 };
    let packs = |replicas: &[(i64, Option<usize>)]| {
        let replicas = replicas.iter().map(|&(cpu, node)| Replica { size: size(cpu), node });
        can_pack(replicas.collect(), vec![size(4), size(3)])
    };
    assert!(packs(&[(3, None), (2, None), (2, None)]));
    assert!(!packs(&[(3, Some(0)), (2, None), (2, None)]));
    assert!(!packs(&[(5, None)]));
}
