//! Passes the calls that need the ledger on to the replica that leads, as they came, and only once.

use std::future::{pending, ready};
use std::task::{Context, Poll};

use berth_control::{Caller, Leader, Peer};
use berth_model::{Error, Reason};
use berth_peer::Errand;
use berth_store::Store;
use futures::future::{BoxFuture, Either};
use futures::{StreamExt, stream};
use http::HeaderValue;
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service, ServiceExt};

use crate::api::access::Identity;
use crate::api::status::{status, trailers};

type Request = http::Request<Body>;
type Response = http::Response<Body>;

#[derive(Clone)]
pub(crate) struct ForwardLayer {
    pub(crate) leader: Leader,
    pub(crate) store: Store,
}

impl<S> Layer<S> for ForwardLayer {
    type Service = Forward<S>;

    fn layer(&self, inner: S) -> Forward<S> {
        Forward { inner, replica: self.clone().into() }
    }
}

#[derive(Clone)]
pub(crate) struct Forward<S> {
    inner: S,
    replica: std::sync::Arc<ForwardLayer>,
}

impl<S> Service<Request> for Forward<S>
where
    S: Service<Request, Response = Response, Future: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        if self.replica.leader.is_here()
            || request.headers().contains_key(berth_peer::HEADER)
            || berth_access::rpc(request.uri().path()).is_none_or(|rpc| !rpc.needs_leader())
        {
            return Either::Left(self.inner.call(request));
        }
        let (inner, replica) = (self.inner.clone(), self.replica.clone());
        Either::Right(Box::pin(async move {
            match replica.leader.elsewhere().await {
                Ok(None) => inner.oneshot(request).await,
                Ok(Some(peer)) => Ok(replica.pass_on(request, &peer).await.unwrap_or_else(refuse)),
                Err(error) => Ok(refuse(error)),
            }
        }))
    }
}

fn refuse(error: Error) -> Response {
    status(error).into_http()
}

impl ForwardLayer {
    async fn pass_on(&self, mut request: Request, peer: &Peer) -> Result<Response, Error> {
        let caller = request.extensions().get::<Caller>().copied().unwrap_or_default();
        let token = request.extensions().get().and_then(Identity::token_id);
        let errand = Errand::Forward { caller: caller.to_string(), token };
        let sealed = errand.seal(&self.store, request.uri().path());
        let mut sealed = (sealed.and_then(|sealed| HeaderValue::try_from(sealed).ok()))
            .ok_or_else(|| Error::new(Reason::Internal, "cannot seal the caller's name"))?;
        sealed.set_sensitive(true);
        request.headers_mut().insert(berth_peer::HEADER, sealed);
        let is_watch = berth_access::rpc(request.uri().path()).is_some_and(|rpc| rpc.is_watch());

        let response = tokio::select! {
            response = peer.channel.clone().oneshot(request) => response.ok(),
            () = self.leader.succeeded(peer) => None,
        };
        let response = response.ok_or_else(|| unanswered(peer))?;
        if response.headers().contains_key(Status::GRPC_STATUS) {
            return Ok(response);
        }
        if !is_watch {
            return Ok(response.map(|body| relay(body, pending(), unanswered(peer))));
        }
        let problem =
            format!("the stream from the leader at {} has ended: resume it", peer.address);
        let (leader, peer) = (self.leader.clone(), peer.clone());
        let is_over = async move {
            leader.stopped().run_until_cancelled(leader.succeeded(&peer)).await;
        };
        Ok(response.map(|body| relay(body, is_over, Error::new(Reason::NoLeader, problem))))
    }
}

fn unanswered(peer: &Peer) -> Error {
    let problem = format!(
        "the leader at {} did not answer, and the call may or may not have taken effect: \
         retry with the same request_id",
        peer.address,
    );
    Error::new(Reason::NoLeader, problem)
}

/// Passes a reply on until `end`. One that is cut short ends with `error`, where a broken stream
/// would not tell the caller to retry.
fn relay(body: Body, end: impl Future<Output = ()> + Send + 'static, error: Error) -> Body {
    let frames = BodyStream::new(body).take_until(end).take_while(|frame| ready(frame.is_ok()));
    // A body ends at its first trailers, so these count only where the leader sent none.
    let trailers = stream::once(async { Ok(Frame::trailers(trailers(error))) });
    Body::new(StreamBody::new(frames.chain(trailers)))
}
