//! Calls on Berth, over a connection that is made anew after a failure.

use std::sync::{PoisonError, RwLock};

use anyhow::Result;
use berth_client::{Connection, Target, is_outage};
use berth_proto::{Client, v1};
use tonic::{Code, Response, Status, Streaming};
use tonic_types::StatusExt;

use crate::failure::{Failure, Refusal};
use crate::spec::in_camel_case;

const PAGE: i32 = 500;

pub(crate) struct Link {
    connection: Connection,
    present: RwLock<(Target, Client)>,
}

fn connect(connection: &Connection) -> Result<(Target, Client)> {
    connection.target().map(|target| (target.clone(), target.client()))
}

/// As `OwnedByAnother` for `OWNED_BY_ANOTHER`.
fn reason_of(status: &Status) -> Option<String> {
    let capitalised = |word: &str| {
        let (first, rest) = word.split_at_checked(1).unwrap_or_default();
        format!("{first}{}", rest.to_lowercase())
    };
    Some(status.get_details_error_info()?.reason.split('_').map(capitalised).collect())
}

impl Link {
    pub(crate) fn new(connection: Connection) -> Result<Self> {
        Ok(Self { present: connect(&connection)?.into(), connection })
    }

    /// It reads the token and the certificates again, since they may have been renewed.
    pub(crate) fn reconnect(&self) -> Result<()> {
        *self.present.write().unwrap_or_else(PoisonError::into_inner) = connect(&self.connection)?;
        Ok(())
    }

    fn client(&self) -> Client {
        self.present.read().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// Only a status with one of Berth's reasons is about the placement. A proxy's is not.
    pub(crate) fn failure(&self, status: &Status) -> Failure {
        let is_answer =
            !is_outage(status) && !matches!(status.code(), Code::DeadlineExceeded | Code::Internal);
        let explained = || {
            let present = self.present.read().unwrap_or_else(PoisonError::into_inner);
            present.0.explain(status).to_string().replace('\n', ". ")
        };
        match reason_of(status) {
            Some(reason) if status.code() == Code::Unauthenticated => {
                Failure::BerthUnavailable(Refusal { reason, message: explained() })
            }
            Some(_) if status.code() == Code::Aborted => Failure::Outdated,
            Some(reason) if is_answer => Failure::refused(&reason, in_camel_case(status.message())),
            Some(_) => Failure::unavailable(format!("Berth is unavailable: {}", status.message())),
            None => Failure::unavailable(explained()),
        }
    }

    fn answer<T>(&self, reply: Result<Response<T>, Status>) -> Result<T, Failure> {
        reply.map(Response::into_inner).map_err(|status| self.failure(&status))
    }

    /// The reply has no placement if there is none, or could be none of that name.
    pub(crate) async fn get(
        &self,
        request: v1::GetPlacementRequest,
    ) -> Result<v1::GetPlacementResponse, Failure> {
        match self.answer(self.client().placements().get_placement(request).await) {
            Err(Failure::Refused(it))
                if matches!(&*it.reason, "PlacementNotFound" | "InvalidField") =>
            {
                Ok(v1::GetPlacementResponse::default())
            }
            answer => answer,
        }
    }

    pub(crate) async fn apply(
        &self,
        request: v1::ApplyPlacementRequest,
    ) -> Result<v1::ApplyPlacementResponse, Failure> {
        self.answer(self.client().placements().apply_placement(request).await)
    }

    /// Only while it has the owner that it has here.
    pub(crate) async fn delete(&self, placement: &v1::Placement) -> Result<(), Failure> {
        let v1::Placement { tenant, name, owner, .. } = placement.clone();
        let request = v1::DeletePlacementRequest { tenant, name, owner, ..Default::default() };
        self.answer(self.client().placements().delete_placement(request).await).map(drop)
    }

    pub(crate) async fn list(
        &self,
        owner_prefix: &str,
        page_token: String,
    ) -> Result<v1::ListPlacementsResponse, Failure> {
        let request = v1::ListPlacementsRequest {
            page_size: PAGE,
            page_token,
            owner_prefix: owner_prefix.into(),
            ..Default::default()
        };
        self.answer(self.client().placements().list_placements(request).await)
    }

    pub(crate) async fn watch(&self) -> Result<Streaming<v1::WatchPlacementsResponse>, Failure> {
        let request = v1::WatchPlacementsRequest { until_next_leader: true, ..Default::default() };
        self.answer(self.client().placements().watch_placements(request).await)
    }

    /// `None` if it is no longer kept.
    pub(crate) async fn decision(&self, id: &str) -> Result<Option<v1::Decision>, Failure> {
        let request = v1::GetDecisionRequest { id: id.into() };
        match self.answer(self.client().allocator().get_decision(request).await) {
            Err(Failure::Refused(_)) => Ok(None),
            answer => Ok(answer?.decision),
        }
    }
}
