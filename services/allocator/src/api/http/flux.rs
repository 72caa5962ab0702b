//! A placement's clusters, as flux-operator asks an external service for inputs. It prunes whatever
//! a reply leaves out, and keeps what it has after an error.

use std::sync::Arc;
use std::time::Duration;

use berth_model::{Error, Reason, Timestamp};
use berth_proto::v1;
use http::{Method, StatusCode, Uri};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use prost::Message;
use serde_json::{Value, json};
use tonic::Status;
use tonic::body::Body;

use super::{as_grpc, call_unary, errors, respond_json};
use crate::api::middleware::{Middleware, Request, Response, framed};
use crate::api::status::status;

pub(super) const PATH: &str = "/flux/v1/placements/";
/// A start may follow a restore. The operator has this long to give placements back their clusters.
const OWNERS_TURN: Duration = Duration::from_secs(30);

pub(super) struct Flux {
    start_time: Timestamp,
}

/// The path ends with `tenant/name`, or with the name alone.
fn named_by(path: &str) -> v1::GetPlacementRequest {
    let key = path.strip_prefix(PATH).unwrap_or_default().trim_end_matches('/');
    let (tenant, name) = key.split_once('/').unwrap_or(("", key));
    let [tenant, name] = [tenant, name].map(|it| percent_decode_str(it).decode_utf8_lossy().into());
    v1::GetPlacementRequest { tenant, name, ..Default::default() }
}

impl Flux {
    pub(super) fn new(start_time: Timestamp) -> Self {
        Self { start_time }
    }

    pub(super) async fn serve(&self, middleware: &Arc<Middleware>, request: Request) -> Response {
        if request.method() != Method::GET {
            return errors::only(&Method::GET);
        }
        let message = framed(&named_by(request.uri().path()).encode_to_vec());
        let mut request = as_grpc(request.map(|_| Body::new(Full::new(message))));
        *request.uri_mut() = Uri::from_static("/berth.v1.PlacementService/GetPlacement");
        let inputs = async {
            let reply = v1::GetPlacementResponse::decode(call_unary(middleware, request).await?);
            let reply = reply.map_err(|error| Status::internal(error.to_string()))?;
            self.inputs(&reply.placement.unwrap_or_default(), berth_runtime::now()).map_err(status)
        };
        match inputs.await {
            Ok(inputs) => respond_json(StatusCode::OK, inputs.to_string()),
            Err(status) => errors::response(&status),
        }
    }

    fn inputs(&self, placement: &v1::Placement, now: Timestamp) -> Result<Value, Error> {
        let start = berth_proto::timestamp(self.start_time);
        let is_older = placement
            .create_time
            .is_none_or(|it| (it.seconds, it.nanos) < (start.seconds, start.nanos));
        if is_older && !placement.owner.is_empty() && now.since(self.start_time) < OWNERS_TURN {
            let problem =
                "Berth has just started, and the placement's owner may yet correct what it has";
            return Err(Error::new(Reason::NoLeader, problem));
        }
        let has_lost_them =
            !placement.lost_cluster.is_empty() || placement.state() == v1::PlacementState::Finished;
        // It may be one that was deleted and made again, or is from a backup, and its pods may run.
        if placement.clusters.is_empty() && !has_lost_them {
            let problem = format!("the placement has no cluster yet: {}", placement.message);
            return Err(Error::new(Reason::NothingFits, problem));
        }
        let mut inputs = berth_proto::deploy_targets(placement);
        for (input, cluster) in inputs.iter_mut().zip(&placement.clusters) {
            input.insert("id".into(), cluster.clone());
        }
        Ok(json!({"inputs": inputs}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(1_000_000);

    fn ids(placement: &v1::Placement, seconds: u64) -> Result<String, Reason> {
        let reply = Flux::new(START).inputs(placement, START + Duration::from_secs(seconds));
        let inputs = reply.map_err(|error| error.reason)?["inputs"].take();
        Ok(inputs.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect())
    }

    #[test]
    fn the_list_is_empty_only_once_a_cluster_has_been_taken_away() {
        let waiting =
            v1::Placement { state: v1::PlacementState::Waiting.into(), ..Default::default() };
        assert_eq!(ids(&waiting, 0), Err(Reason::NothingFits));
        assert_eq!(
            ids(&v1::Placement { lost_cluster: "a".into(), ..waiting }, 0),
            Ok(String::new())
        );
    }

    #[test]
    fn a_placement_from_before_the_start_waits_for_its_owner() {
        let made = |time, owner: &str| v1::Placement {
            clusters: vec!["a".into(), "b".into()],
            owner: owner.into(),
            create_time: Some(berth_proto::timestamp(time)),
            ..Default::default()
        };
        assert_eq!(ids(&made(Timestamp(1), "operator"), 29), Err(Reason::NoLeader));
        for (time, owner, seconds) in
            [(Timestamp(1), "operator", 30), (Timestamp(1), "", 0), (START, "operator", 0)]
        {
            assert_eq!(ids(&made(time, owner), seconds), Ok("ab".into()));
        }
    }
}
