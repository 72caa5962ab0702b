//! A placement's clusters, as flux-operator asks an external service for inputs. It prunes whatever
//! a reply leaves out, and keeps what it has after an error.

use std::sync::Arc;

use berth_model::{Error, Reason};
use berth_proto::v1;
use http::{Method, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use percent_encoding::percent_decode_str;
use prost::Message;
use serde_json::{Value, json};
use tonic::Status;
use tonic::body::Body;

use super::{as_grpc, call_unary, errors, respond_json};
use crate::api::middleware::{BareMessage, Middleware, Request, Response};
use crate::api::status::status;

pub(super) const PATH: &str = "/flux/v1/placements/";

/// The path ends with `tenant/name`, or with the name alone.
fn named_by(path: &str) -> v1::GetPlacementRequest {
    let key = path.strip_prefix(PATH).unwrap_or_default().trim_end_matches('/');
    let (tenant, name) = key.split_once('/').unwrap_or(("", key));
    let [tenant, name] = [tenant, name].map(|it| percent_decode_str(it).decode_utf8_lossy().into());
    v1::GetPlacementRequest { tenant, name, ..Default::default() }
}

pub(super) async fn serve(middleware: &Arc<Middleware>, request: Request) -> Response {
    if request.method() != Method::GET {
        return errors::only(&Method::GET);
    }
    let message = named_by(request.uri().path()).encode_to_vec();
    let mut request = as_grpc(request.map(|_| Body::new(Full::from(message))));
    *request.uri_mut() = Uri::from_static("/berth.v1.PlacementService/GetPlacement");
    let inputs = async {
        let body = call_unary(middleware, BareMessage::Protobuf, request).await?;
        let reply = v1::GetPlacementResponse::decode(body.collect().await?.to_bytes());
        inputs(reply.map_err(|error| Status::internal(error.to_string()))?).map_err(status)
    };
    match inputs.await {
        Ok(inputs) => respond_json(StatusCode::OK, inputs.to_string()),
        Err(status) => errors::response(&status),
    }
}

fn inputs(reply: v1::GetPlacementResponse) -> Result<Value, Error> {
    if reply.unconfirmed {
        let problem = "the placement may be from a backup: its operator has not confirmed it to the present leader";
        return Err(Error::new(Reason::NoFreshObservation, problem));
    }
    let placement = reply.placement.unwrap_or_default();
    let has_lost_them =
        !placement.lost_cluster.is_empty() || placement.state() == v1::PlacementState::Finished;
    // It may be one that was deleted and made again, or is from a backup, and its pods may run.
    if placement.clusters.is_empty() && !has_lost_them {
        let problem = format!("the placement has no cluster yet: {}", placement.message);
        return Err(Error::new(Reason::NothingFits, problem));
    }
    let mut inputs = berth_proto::deploy_targets(&placement);
    for (input, cluster) in inputs.iter_mut().zip(placement.clusters) {
        input.insert("id".into(), cluster);
    }
    Ok(json!({"inputs": inputs}))
}
