//! Stored environments and revisions, as the API's messages.

use berth_model::environment::{Environment, EnvironmentKey, EnvironmentState, Revision};
use berth_model::{AtField, ClusterName, Error};
use berth_proto::{timestamp, v1};
use berth_store::environments::EnvironmentFilter;

use crate::api::paging::Page;
use crate::api::status::Refusal;
use crate::api::{Api, parse};

pub(super) fn key(tenant: &str, name: &str) -> Result<EnvironmentKey, Error> {
    Ok(EnvironmentKey { tenant: tenant.parse().at("tenant")?, name: name.parse().at("name")? })
}

pub(super) fn render(environment: &Environment) -> v1::Environment {
    let state = match environment.state {
        EnvironmentState::Pending => v1::EnvironmentState::Pending,
        EnvironmentState::Deploying => v1::EnvironmentState::Deploying,
        EnvironmentState::Running => v1::EnvironmentState::Running,
        EnvironmentState::Pausing => v1::EnvironmentState::Pausing,
        EnvironmentState::Paused => v1::EnvironmentState::Paused,
        EnvironmentState::Resuming => v1::EnvironmentState::Resuming,
        EnvironmentState::Deleting => v1::EnvironmentState::Deleting,
        EnvironmentState::Failed => v1::EnvironmentState::Failed,
    };
    v1::Environment {
        tenant: environment.key.tenant.to_string(),
        name: environment.key.name.to_string(),
        state: state.into(),
        message: environment.message.clone(),
        cluster: environment.cluster.to_string(),
        namespace: environment.namespace.to_string(),
        allocation_id: environment.allocation.to_string(),
        revision: environment.current().unwrap_or(0),
        operation_id: environment.operation.to_string(),
        create_time: Some(timestamp(environment.create_time)),
    }
}

fn revision(revision: &Revision, current: Option<u32>) -> v1::Revision {
    let (state, message) = match &revision.outcome {
        None => (v1::RevisionState::Deploying, ""),
        Some(Ok(())) if current == Some(revision.number) => (v1::RevisionState::Current, ""),
        Some(Ok(())) => (v1::RevisionState::Superseded, ""),
        Some(Err(why)) => (v1::RevisionState::Failed, why.as_str()),
    };
    v1::Revision {
        number: revision.number,
        state: state.into(),
        message: message.into(),
        operation_id: revision.operation.to_string(),
        restores: revision.restores.unwrap_or(0),
        create_time: Some(timestamp(revision.create_time)),
    }
}

impl Api {
    pub(super) async fn stored_environment(
        &self,
        tenant: &str,
        name: &str,
    ) -> Result<Environment, Refusal> {
        let key = key(tenant, name)?;
        Ok(self.store.environment(&key).await?.ok_or_else(|| key.not_found())?)
    }

    /// All of a cluster's.
    pub(in crate::api) async fn environments_on(
        &self,
        cluster: ClusterName,
    ) -> Result<Vec<v1::Environment>, Refusal> {
        let filter = EnvironmentFilter { cluster: Some(cluster), ..Default::default() };
        Ok(self.store.environments(&filter, None, None).await?.iter().map(render).collect())
    }

    pub(super) async fn stored_environments(
        &self,
        request: v1::ListEnvironmentsRequest,
    ) -> Result<v1::ListEnvironmentsResponse, Refusal> {
        let filter = EnvironmentFilter {
            tenant: parse::optional(&request.tenant, "tenant")?,
            cluster: parse::optional(&request.cluster, "cluster")?,
            only_pending: false,
        };
        let query =
            v1::ListEnvironmentsRequest { page_size: 0, page_token: String::new(), ..request };
        let page = Page::parse(request.page_size, &request.page_token, &query)?;
        let stored =
            self.store.environments(&filter, page.after.as_ref(), Some(page.limit())).await?;
        let (environments, next_page_token) =
            page.fill(stored.iter().map(render), |e| format!("{}/{}", e.tenant, e.name));
        Ok(v1::ListEnvironmentsResponse { environments, next_page_token })
    }

    pub(super) async fn stored_revisions(
        &self,
        request: v1::ListRevisionsRequest,
    ) -> Result<v1::ListRevisionsResponse, Refusal> {
        let environment = self.stored_environment(&request.tenant, &request.name).await?;
        let query = v1::ListRevisionsRequest { page_size: 0, page_token: String::new(), ..request };
        let page = Page::<u32>::parse(request.page_size, &request.page_token, &query)?;
        let older = environment
            .revisions
            .iter()
            .rev()
            .filter(|r| page.after.is_none_or(|after| r.number < after));
        let (revisions, next_page_token) =
            page.fill(older.map(|r| revision(r, environment.current())), |r| r.number.to_string());
        Ok(v1::ListRevisionsResponse { revisions, next_page_token })
    }
}
