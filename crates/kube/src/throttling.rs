//! Waits out a 429. kube's own retries would also repeat a write that failed with 503 or 504, and
//! may have been carried out.

use std::time::Duration;

use http::{Request, Response, StatusCode, header};
use kube::client::Body;
use tokio::time::{Instant, sleep};

use crate::ClusterError;

/// Where a 429 does not say, or says 0.
pub(crate) const USUAL_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_mins(2);
/// How long a probe, a list or a watch waits in all, before its cluster counts as failing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// For a request whose deadline, of 5 s or more, includes the waiting.
const BRIEF_PATIENCE: Duration = Duration::from_secs(3);

/// `None` unless it is a 429 that says how long to wait.
pub(crate) fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (response.status() == StatusCode::TOO_MANY_REQUESTS)
        .then(|| Duration::from_secs(seconds).clamp(USUAL_WAIT, LONGEST_WAIT))
}

/// Makes `attempt` again for as long as `wait_of` its result gives a time, and there is patience.
async fn repeat<T, F: Future<Output = T>>(
    patience: Duration,
    attempt: impl Fn() -> F,
    wait_of: impl Fn(&T) -> Option<Duration>,
) -> T {
    let end = Instant::now() + patience;
    loop {
        let result = attempt().await;
        let Some(wait) = wait_of(&result).filter(|wait| Instant::now() + *wait <= end) else {
            return result;
        };
        drop(result);
        sleep(wait).await;
    }
}

/// For a read that has a deadline for each attempt.
pub(crate) async fn read<T, F: Future<Output = Result<T, ClusterError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, ClusterError> {
    let end = Instant::now() + PATIENCE;
    match repeat(PATIENCE, attempt, |result| result.as_ref().err()?.retry_after()).await {
        Err(error) => Err(wait_until(end, error).await),
        read => read,
    }
}

/// A 429 whose wait goes beyond `end` is a failure only from then on. Returns it with the rest of
/// its wait, and any other error at once.
pub(crate) async fn wait_until(end: Instant, mut error: ClusterError) -> ClusterError {
    if let ClusterError::Throttled { wait, .. } = &mut error {
        let patience = end.saturating_duration_since(Instant::now());
        sleep(patience).await;
        *wait = wait.saturating_sub(patience);
    }
    error
}

/// A write is safe to repeat too, since a server throttles a request before it looks at it.
pub(crate) async fn send(
    client: &kube::Client,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let attempt = || client.send(Request::from_parts(head.clone(), body.clone().into()));
    repeat(BRIEF_PATIENCE, attempt, |result| retry_after(result.as_ref().ok()?)).await
}
