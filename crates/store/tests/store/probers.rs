//! How probers share the clusters.

use std::collections::BTreeMap;

use super::*;

on_both! {
    each_cluster_has_one_prober_and_a_rising_epoch
    probers_share_evenly_and_take_over_from_one_that_falls_silent
}

async fn each_cluster_has_one_prober_and_a_rising_epoch(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    register(&mut ledger, "idle");
    let inactive = ClusterPatch { state: Some(ClusterState::Inactive), ..Default::default() };
    ledger.update_cluster(&name("idle"), "", inactive, None, NOW).unwrap();
    store.commit(lease, batch(&mut ledger)).await.unwrap();

    let claim = async |prober| {
        let assignments = store.claim_clusters(&holder(prober)).await.unwrap();
        assignments.iter().map(|a| format!("{}@{}", a.name, a.epoch)).collect::<String>()
    };
    assert_eq!(
        [claim("first").await, claim("second").await, claim("first").await],
        ["a@1", "", "a@1"]
    );
    store.release_leases(&holder("first")).await.unwrap();
    assert_eq!([claim("second").await, claim("first").await], ["a@2", ""]);
}

/// Each cluster's epoch.
async fn claim(store: &Store, prober: &str) -> BTreeMap<ClusterId, i64> {
    let assignments = store.claim_clusters(&holder(prober)).await.unwrap();
    assignments.iter().map(|assignment| (assignment.cluster, assignment.epoch)).collect()
}

async fn probers_share_evenly_and_take_over_from_one_that_falls_silent(database: Database) {
    let ((store, lease), (mut ledger, _)) = (database.lead().await, new_ledger());
    for number in 1..9 {
        register(&mut ledger, &format!("c{number}"));
    }
    store.commit(lease, batch(&mut ledger)).await.unwrap();
    let first = claim(&store, "x").await;
    assert_eq!(first.len(), 9);

    let are_even = async || {
        let shares = tokio::join!(claim(&store, "x"), claim(&store, "y"), claim(&store, "z"));
        let shares = <[_; 3]>::from(shares);
        let all: BTreeMap<_, _> = shares.iter().flatten().collect();
        anyhow::ensure!(
            all.len() == 9 && shares.iter().all(|share| share.len() == 3),
            "{shares:?}"
        );
        Ok(shares)
    };
    let [x, y, z] = eventually(are_even).await.unwrap();
    assert!(
        x.iter().all(|(cluster, epoch)| first[cluster] == *epoch),
        "what stays is not restarted"
    );
    assert!(y.iter().chain(&z).all(|(cluster, epoch)| first[cluster] < *epoch));

    database.execute("UPDATE leases SET expire_time = 1 WHERE holder = 'z'").await;
    let mut after = claim(&store, "x").await;
    after.extend(claim(&store, "y").await);
    assert_eq!(after.len(), 9);
    assert!(z.iter().all(|(cluster, epoch)| after[cluster] > *epoch));
    assert_eq!(database.count("leases WHERE holder = 'z'").await, 0);
    assert!(claim(&store, "z").await.is_empty(), "one that comes back has lost its clusters");
}
