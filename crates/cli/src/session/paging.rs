//! Reads a list's pages into one reply.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::{Client, v1};
use tonic::{Response, Status};

use super::Session;

const LARGEST_PAGE: usize = 1000;

/// A request for a page of a list.
pub(crate) trait PageRequest: Clone {
    type Reply: Page;

    fn set_page(&mut self, token: &str, size: i32);
}

pub(crate) trait Page: prost::Message + Default {
    type Item;

    fn items(&self) -> &[Self::Item];
    fn items_mut(&mut self) -> &mut Vec<Self::Item>;
    fn next_page_token(&self) -> &str;
}

macro_rules! paged {
    ($($request:ident => $reply:ident.$items:ident: $item:ident,)*) => {$(
        impl PageRequest for v1::$request {
            type Reply = v1::$reply;

            fn set_page(&mut self, token: &str, size: i32) {
                (self.page_token, self.page_size) = (token.into(), size);
            }
        }

        impl Page for v1::$reply {
            type Item = v1::$item;

            fn items(&self) -> &[Self::Item] {
                &self.$items
            }

            fn items_mut(&mut self) -> &mut Vec<Self::Item> {
                &mut self.$items
            }

            fn next_page_token(&self) -> &str {
                &self.next_page_token
            }
        }
    )*};
}

paged! {
    GetUsageRequest => GetUsageResponse.rows: UsageRow,
    ListAllocationsRequest => ListAllocationsResponse.allocations: Allocation,
    ListAuditEventsRequest => ListAuditEventsResponse.events: AuditEvent,
    ListCertificatesRequest => ListCertificatesResponse.certificates: ClusterCertificate,
    ListClustersRequest => ListClustersResponse.clusters: Cluster,
    ListCrashLoopsRequest => ListCrashLoopsResponse.pods: CrashLoop,
    ListDecisionsRequest => ListDecisionsResponse.decisions: Decision,
    ListEnvironmentsRequest => ListEnvironmentsResponse.environments: Environment,
    ListHealthHistoryRequest => ListHealthHistoryResponse.records: HealthRecord,
    ListNamespacesRequest => ListNamespacesResponse.namespaces: NamespaceUsage,
    ListNodeGroupEventsRequest => ListNodeGroupEventsResponse.events: NodeGroupEvent,
    ListNodeGroupMetricsRequest => ListNodeGroupMetricsResponse.metrics: NodeGroupMetric,
    ListNodeGroupNodesRequest => ListNodeGroupNodesResponse.nodes: NodeGroupNode,
    ListNodeGroupsRequest => ListNodeGroupsResponse.node_groups: NodeGroup,
    ListNodesRequest => ListNodesResponse.nodes: Node,
    ListOperationsRequest => ListOperationsResponse.operations: Operation,
    ListPlacementsRequest => ListPlacementsResponse.placements: Placement,
    ListPoolsRequest => ListPoolsResponse.pools: Pool,
    ListRevisionsRequest => ListRevisionsResponse.revisions: Revision,
    ListTenantsRequest => ListTenantsResponse.tenants: Tenant,
    ListTokensRequest => ListTokensResponse.tokens: Token,
}

impl Session {
    /// The whole list or, where `limit` cuts it short, its start with a `next_page_token`.
    pub(crate) async fn list<R: PageRequest>(
        &self,
        mut request: R,
        limit: Option<NonZeroUsize>,
        rpc: impl AsyncFn(&Client, R) -> Result<Response<R::Reply>, Status>,
    ) -> Result<R::Reply> {
        let limit = limit.map_or(usize::MAX, NonZeroUsize::get);
        let (mut reply, mut items) = (R::Reply::default(), Vec::new());
        loop {
            let size = (limit - items.len()).min(LARGEST_PAGE);
            request.set_page(reply.next_page_token(), size.try_into()?);
            reply = self.call(request.clone(), &rpc).await?;
            items.append(reply.items_mut());
            if reply.next_page_token().is_empty() || items.len() >= limit {
                *reply.items_mut() = items;
                return Ok(reply);
            }
        }
    }
}
