//! Reads a list's pages into one reply.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::Client;
use tonic::{Response, Status};

use super::Session;

const LARGEST_PAGE: usize = 1000;

/// A request for a page of a list.
pub(crate) trait Paged: Clone {
    type Reply: Default;

    /// Asks for what follows `so_far`.
    fn turn(&mut self, so_far: &Self::Reply, size: i32);

    /// Returns how many items there now are, unless that was the last page.
    fn append(so_far: &mut Self::Reply, page: Self::Reply) -> Option<usize>;
}

macro_rules! paged {
    ($($request:ident => $reply:ident.$items:ident,)*) => {$(
        impl $crate::session::Paged for berth_proto::v1::$request {
            type Reply = berth_proto::v1::$reply;

            fn turn(&mut self, so_far: &Self::Reply, size: i32) {
                (self.page_token, self.page_size) = (so_far.next_page_token.clone(), size);
            }

            fn append(so_far: &mut Self::Reply, page: Self::Reply) -> Option<usize> {
                so_far.$items.extend(page.$items);
                so_far.next_page_token = page.next_page_token;
                (!so_far.next_page_token.is_empty()).then_some(so_far.$items.len())
            }
        }
    )*};
}
pub(crate) use paged;

paged! {
    ListAllocationsRequest => ListAllocationsResponse.allocations,
    ListClustersRequest => ListClustersResponse.clusters,
    ListDecisionsRequest => ListDecisionsResponse.decisions,
    ListHealthHistoryRequest => ListHealthHistoryResponse.records,
    ListNamespacesRequest => ListNamespacesResponse.namespaces,
    ListPoolsRequest => ListPoolsResponse.pools,
}

impl Session {
    /// The whole list or, where `limit` cuts it short, its start with a `next_page_token`.
    pub(crate) async fn list<R: Paged>(
        &self,
        mut request: R,
        limit: Option<NonZeroUsize>,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<R::Reply>, Status>,
    ) -> Result<R::Reply> {
        let limit = limit.map_or(usize::MAX, NonZeroUsize::get);
        let (mut reply, mut count) = (R::Reply::default(), Some(0));
        while let Some(wanted) = count.filter(|count| *count < limit).map(|count| limit - count) {
            request.turn(&reply, wanted.min(LARGEST_PAGE).try_into()?);
            count = R::append(&mut reply, self.call(request.clone(), &rpc).await?);
        }
        Ok(reply)
    }
}
