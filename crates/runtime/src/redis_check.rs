//! Writes to Redis on a timer, so that a fault shows, and its end too, while nothing else is written.

use std::time::Duration;

use berth_bus::Bus;
use tokio::sync::watch;

const EVERY: Duration = Duration::from_secs(2);

pub(crate) async fn keep_checking(bus: Bus, takes_writes: watch::Sender<bool>) {
    let mut last_problem = None;
    loop {
        let problem = bus.check().await.err().map(|error| error.to_string());
        takes_writes.send_replace(problem.is_none());
        match (&problem, &last_problem) {
            (Some(error), last) if Some(error) != last.as_ref() => {
                tracing::warn!(%error, "cannot write to Redis");
            }
            (None, Some(_)) => tracing::info!("writing to Redis again"),
            _ => {}
        }
        last_problem = problem;
        tokio::time::sleep(EVERY).await;
    }
}
