//! Ends a call at its deadline, with DEADLINE_EXCEEDED. tonic has a timer for the same header, but
//! answers CANCELLED, which a client takes for the outcome whenever its own timer is a little later.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use berth_model::{Error, Reason};
use tokio::time::{Instant, sleep_until};

/// Keeps a caller that never finishes its request from holding a place for ever.
const CALL_LIMIT: Duration = Duration::from_mins(2);
/// tonic looks at its timer a moment after this has, and that cannot be turned off.
const HEAD_START: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    time: Instant,
    is_callers: bool,
}

/// Up to eight digits and a unit. tonic keeps its parser to itself.
fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

impl Deadline {
    /// To be called before tonic starts its timer, so that this one is never the later.
    pub(super) fn of(headers: &http::HeaderMap) -> Self {
        let given = headers.get("grpc-timeout").and_then(|value| parse(value.to_str().ok()?));
        let given = given
            .filter(|given| *given <= CALL_LIMIT)
            .map(|given| given - HEAD_START.min(given / 10));
        Self { time: Instant::now() + given.unwrap_or(CALL_LIMIT), is_callers: given.is_some() }
    }

    pub(super) async fn limit<T>(self, call: impl Future<Output = T>) -> Result<T, Error> {
        let (mut call, mut timer) = (pin!(call), pin!(sleep_until(self.time)));
        // The clock is read after the call has run, since the timer may not have fired yet. Nor
        // is a late answer passed on: a call that was forwarded fails by the same deadline.
        let answer = poll_fn(|context| match call.as_mut().poll(context) {
            _ if Instant::now() >= self.time => Poll::Ready(None),
            Poll::Ready(answer) => Poll::Ready(Some(answer)),
            Poll::Pending => timer.as_mut().poll(context).map(|()| None),
        });
        if let Some(answer) = answer.await {
            return Ok(answer);
        }
        let what = if self.is_callers { "its deadline" } else { "the limit of two minutes" };
        let problem = format!(
            "the call passed {what}, and may or may not have taken effect: retry with the same request_id"
        );
        Err(Error::new(Reason::DeadlineExceeded, problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_ends_at_its_deadline_or_else_at_the_limit() {
        let limit = CALL_LIMIT.as_millis();
        let cases = [
            ("1M", 59_999),
            ("2S", 1999),
            ("30m", 29),
            ("40000u", 39),
            ("50000000n", 49),
            ("0m", 0),
        ];
        let unusable = ["99999999H", "", "S", "5", "-1S", "1.5S"].map(|text| (text, limit));
        for (text, millis) in cases.into_iter().chain(unusable) {
            let header = ("grpc-timeout".parse().unwrap(), text.parse().unwrap());
            let (start, deadline) = (Instant::now(), Deadline::of(&[header].into_iter().collect()));
            let error = deadline.limit(std::future::pending::<()>()).await.unwrap_err();
            assert_eq!(
                (error.reason, start.elapsed().as_millis()),
                (Reason::DeadlineExceeded, millis)
            );
        }
    }
}
