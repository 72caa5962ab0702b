//! A placement's clusters, as a deploy tool's templates see them.

use std::collections::BTreeMap;

use crate::v1;

/// One entry for each of its `clusters`, in their order. Every value is text, as Argo CD needs.
///
/// | Key | Value |
/// |---|---|
/// | `name` | The cluster |
/// | `replicas` | Its share of the divided components or, if there are none, all its replicas |
/// | `replicas.<component>` | Those of one component |
/// | `allocation` | The id of its allocation there |
/// | `leaving` | `true` while a move waits for the pods on another, and else `false` |
pub fn deploy_targets(placement: &v1::Placement) -> Vec<BTreeMap<String, String>> {
    let spec = placement.spec.as_ref();
    let (wanted, divided) = spec.map(|it| (&it.components[..], &it.divide[..])).unwrap_or_default();
    let target = |cluster: &String| {
        let allocation = placement.allocations.iter().find(|it| it.cluster == *cluster);
        // That of Jobs which have finished is not kept for ever.
        let components = allocation.map_or(wanted, |it| &it.components);
        let counted =
            components.iter().filter(|it| divided.is_empty() || divided.contains(&it.name));
        let is_leaving =
            placement.moves.iter().any(|it| it.from_cluster == *cluster && it.start_time.is_some());
        let common = [
            ("name", cluster.clone()),
            ("replicas", counted.map(|it| i64::from(it.replicas())).sum::<i64>().to_string()),
            ("allocation", allocation.map(|it| it.id.clone()).unwrap_or_default()),
            ("leaving", is_leaving.to_string()),
        ];
        let each = components
            .iter()
            .map(|it| (format!("replicas.{}", it.name), it.replicas().to_string()));
        common.into_iter().map(|(key, value)| (key.into(), value)).chain(each).collect()
    };
    placement.clusters.iter().map(target).collect()
}
