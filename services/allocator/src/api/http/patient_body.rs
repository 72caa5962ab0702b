//! The body of an HTTP/1 request, which is read to its end even if the call is refused first.
//! hyper would close the connection instead, and a caller that is still sending would see no reply.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use berth_model::Error;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, Limited};
use prost::bytes::Bytes;
use tonic::Status;
use tonic::body::Body;

use crate::api::MAX_REQUEST_BYTES;
use crate::api::status::status;

const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct PatientBody(pub(super) Body);

impl http_body::Body for PatientBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let cut_short =
            |_| status(Error::invalid("request", "was cut short, or has a malformed chunk"));
        Pin::new(&mut self.0).poll_frame(context).map_err(cut_short)
    }
}

impl Drop for PatientBody {
    fn drop(&mut self) {
        if !self.0.is_end_stream() {
            let mut rest = Limited::new(std::mem::take(&mut self.0), 2 * MAX_REQUEST_BYTES);
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            tokio::spawn(tokio::time::timeout(PATIENCE, discard));
        }
    }
}
