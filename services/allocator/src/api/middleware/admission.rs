//! Sheds load before a request is read, so that memory stays bounded however many callers come.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use berth_model::{Error, Reason};
use http_body::{Frame, SizeHint};
use prost::bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::body::Body;

use crate::api::status::status;

/// Of all the requests that are being served, beyond the allowance of each.
const MAX_BYTES: usize = 128 << 20;
/// So that large requests cannot crowd out ordinary ones.
const ALLOWANCE: usize = 16 << 10;

/// Counts the calls in progress, and their bytes.
pub(crate) struct Admission {
    calls: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

/// What one call takes, until it is answered.
pub(crate) struct Permit {
    _call: OwnedSemaphorePermit,
    bytes: Mutex<Vec<OwnedSemaphorePermit>>,
}

fn overloaded(problem: &str) -> Status {
    status(Error::new(Reason::Overloaded, problem))
}

impl Admission {
    pub(crate) fn new(max_calls: usize) -> Self {
        Self {
            calls: Arc::new(Semaphore::new(max_calls)),
            bytes: Arc::new(Semaphore::new(MAX_BYTES)),
        }
    }

    /// Lets a request in, and meters its body from here on.
    pub(crate) fn admit(&self, request: &mut http::Request<Body>) -> Result<Arc<Permit>, Status> {
        let call = Arc::clone(&self.calls).try_acquire_owned();
        let call = call.map_err(|_| overloaded("too many calls are in progress"))?;
        let permit = Arc::new(Permit { _call: call, bytes: Mutex::default() });
        self.meter(request, &permit);
        Ok(permit)
    }

    /// Charges the call for the bytes of the body that it has now.
    pub(crate) fn meter(&self, request: &mut http::Request<Body>, permit: &Arc<Permit>) {
        let (body, budget) = (std::mem::take(request.body_mut()), Arc::clone(&self.bytes));
        *request.body_mut() =
            Body::new(Metered { body, read: 0, budget, permit: Arc::clone(permit) });
    }
}

struct Metered {
    body: Body,
    read: usize,
    budget: Arc<Semaphore>,
    permit: Arc<Permit>,
}

impl Metered {
    fn charge(&mut self, bytes: usize) -> Result<(), Status> {
        self.read += bytes;
        if self.read > ALLOWANCE {
            let permit = Arc::clone(&self.budget)
                .try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
            let permit =
                permit.map_err(|_| overloaded("too many large requests are in progress"))?;
            let mut permits = self.permit.bytes.lock().unwrap_or_else(PoisonError::into_inner);
            match permits.first_mut() {
                Some(earlier) => earlier.merge(permit),
                None => permits.push(permit),
            }
        }
        Ok(())
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            let frame = frame?;
            self.charge(frame.data_ref().map_or(0, Bytes::len)).map(|()| frame)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
