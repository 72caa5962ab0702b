//! The watches of allocations.

use std::sync::{Arc, OnceLock};

use berth_control::{Audience, Result};
use berth_model::allocation::Allocation;
use berth_proto::v1;
use berth_store::{Filter, Store};

use super::rows::{Row, Versions};
use super::{Watch, Watches};
use crate::api::render;

/// It is rendered once, for all who watch it.
pub(super) struct AllocationRow(Allocation, OnceLock<v1::Allocation>);

impl Row for AllocationRow {
    type Response = v1::WatchAllocationsResponse;

    async fn latest_version(store: &Store) -> Result<i64> {
        Ok(store.latest_version().await?)
    }

    async fn changed(
        store: &Store,
        filter: &Filter,
        range: Versions,
        limit: u64,
    ) -> Result<Vec<(i64, Self)>> {
        let page = store.changed_allocations(filter, range.after, range.up_to, limit).await?;
        Ok(page
            .items
            .into_iter()
            .map(|(version, it)| (version, Self(it, OnceLock::new())))
            .collect())
    }

    fn matches(&self, filter: &Filter) -> bool {
        filter.matches(&self.0)
    }

    fn response(row: Option<&Self>, _: &Audience, resume_token: String) -> Self::Response {
        let allocation =
            row.map(|Self(it, rendered)| rendered.get_or_init(|| render::allocation(it)).clone());
        v1::WatchAllocationsResponse { allocation, resume_token }
    }
}

impl Watches {
    pub(crate) async fn allocations(
        self: &Arc<Self>,
        filter: Filter,
        resume_token: &str,
    ) -> Result<Watch<v1::WatchAllocationsResponse>> {
        self.rows(&self.allocations, filter, Audience::Unknown, resume_token).await
    }
}
