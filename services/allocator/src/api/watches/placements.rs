//! The watches of placements.

use std::collections::HashMap;
use std::sync::Arc;

use berth_control::{Audience, Result};
use berth_proto::v1;
use berth_scheduler::PlacementStatus;
use berth_store::{Filter, Store};

use super::rows::{Row, Versions};
use super::{Watch, Watches};
use crate::api::render;

impl Row for PlacementStatus {
    type Response = v1::WatchPlacementsResponse;

    async fn latest_version(store: &Store) -> Result<i64> {
        Ok(store.latest_placement_version().await?)
    }

    async fn changed(
        store: &Store,
        filter: &Filter,
        range: Versions,
        limit: u64,
    ) -> Result<Vec<(i64, Self)>> {
        let page = store.changed_placements(filter, range.after, range.up_to, limit).await?;
        let ids: Vec<_> =
            page.iter().flat_map(|(_, it)| &it.parts).map(|part| part.allocation).collect();
        let found = store.allocations_of(&ids).await?.into_iter();
        let mut found: HashMap<_, _> = found.map(|it| (it.id, Arc::new(it))).collect();
        let rows = page.items.into_iter().map(|(version, placement)| {
            let own =
                placement.parts.iter().filter_map(|part| found.remove(&part.allocation)).collect();
            (version, Self::of(placement.into(), own))
        });
        Ok(rows.collect())
    }

    fn matches(&self, Filter { tenant, application, .. }: &Filter) -> bool {
        let key = &self.placement.key;
        (tenant.is_none() || *tenant == key.tenant)
            && application.iter().all(|name| *name == key.name)
    }

    fn response(row: Option<&Self>, audience: &Audience, resume_token: String) -> Self::Response {
        v1::WatchPlacementsResponse {
            placement: row.map(|it| render::placement(it, audience)),
            resume_token,
        }
    }
}

impl Watches {
    pub(crate) async fn placements(
        self: &Arc<Self>,
        filter: Filter,
        audience: Audience,
        resume_token: &str,
    ) -> Result<Watch<v1::WatchPlacementsResponse>> {
        self.rows(&self.placements, filter, audience, resume_token).await
    }
}
