//! `PoolService`.

use berth_model::pool::{Pool, PoolSettings};
use berth_model::{AtField, Error, PoolName, Timestamp};
use berth_proto::v1;
use berth_proto::v1::pool_service_server::PoolService;
use berth_scheduler::Ledger;
use tonic::Request;

use super::paging::Page;
use super::parse::Mask;
use super::status::answer;
use super::{Answer, Api, parse, render};
use crate::leader::Desk;

fn with_members(ledger: &Ledger, pool: &Pool, now: Timestamp) -> v1::Pool {
    let members =
        pool.settings.clusters.iter().filter_map(|name| ledger.cluster_status(name, now).ok());
    render::pool(pool, members.map(|status| render::cluster_brief(&status)).collect())
}

fn describe(ledger: &Ledger, name: &PoolName, now: Timestamp) -> Result<Option<v1::Pool>, Error> {
    Ok(Some(with_members(ledger, ledger.pool(name)?, now)))
}

#[tonic::async_trait]
impl PoolService for Api {
    async fn create_pool(
        &self,
        request: Request<v1::CreatePoolRequest>,
    ) -> Answer<v1::CreatePoolResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("CreatePool", &request.request_id, &request)?;
            let given = request.pool.unwrap_or_default();
            let name: PoolName = given.name.parse().at("pool.name")?;
            let settings = parse::pool_patch(given, Mask::All)?.applied_to(PoolSettings::default());
            let create = move |desk: &mut Desk, now| {
                desk.once(ticket, now, |desk| {
                    desk.ledger.create_pool(name.clone(), settings, now)?;
                    Ok(v1::CreatePoolResponse { pool: describe(&desk.ledger, &name, now)? })
                })
            };
            Ok(self.leader.call(create).await?)
        })
        .await
    }

    async fn get_pool(&self, request: Request<v1::GetPoolRequest>) -> Answer<v1::GetPoolResponse> {
        answer(async {
            let name = request.get_ref().name.parse().at("name")?;
            let pool =
                self.leader.call(move |desk, now| describe(&desk.ledger, &name, now)).await?;
            Ok(v1::GetPoolResponse { pool })
        })
        .await
    }

    async fn list_pools(
        &self,
        request: Request<v1::ListPoolsRequest>,
    ) -> Answer<v1::ListPoolsResponse> {
        let request = request.into_inner();
        answer(async {
            let page = Page::<PoolName>::parse(request.page_size, &request.page_token, &())?;
            let list = move |desk: &mut Desk, now| {
                let rest =
                    desk.ledger.pools().filter(|pool| Some(&pool.name) > page.after.as_ref());
                let rest = rest.map(|pool| with_members(&desk.ledger, pool, now));
                let (pools, next_page_token) = page.fill(rest, |pool| pool.name.clone());
                Ok(v1::ListPoolsResponse { pools, next_page_token })
            };
            Ok(self.leader.call(list).await?)
        })
        .await
    }

    async fn update_pool(
        &self,
        request: Request<v1::UpdatePoolRequest>,
    ) -> Answer<v1::UpdatePoolResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("UpdatePool", &request.request_id, &request)?;
            let given = request.pool.unwrap_or_default();
            let (name, etag): (PoolName, _) =
                (given.name.parse().at("pool.name")?, given.etag.clone());
            let patch = parse::pool_patch(given, request.update_mask.into())?;
            let update = move |desk: &mut Desk, now| {
                desk.once(ticket, now, |desk| {
                    desk.ledger.update_pool(&name, &etag, patch, now)?;
                    Ok(v1::UpdatePoolResponse { pool: describe(&desk.ledger, &name, now)? })
                })
            };
            Ok(self.leader.call(update).await?)
        })
        .await
    }

    async fn delete_pool(
        &self,
        request: Request<v1::DeletePoolRequest>,
    ) -> Answer<v1::DeletePoolResponse> {
        let request = request.into_inner();
        answer(async {
            let ticket = parse::ticket("DeletePool", &request.request_id, &request)?;
            let name = request.name.parse().at("name")?;
            let delete = move |desk: &mut Desk, now| {
                desk.once(ticket, now, |desk| {
                    desk.ledger
                        .delete_pool(&name, &request.etag)
                        .map(|()| v1::DeletePoolResponse {})
                })
            };
            Ok(self.leader.call(delete).await?)
        })
        .await
    }
}
