//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use berth_store::Store;
use berth_telemetry::Scrape;
use tokio::sync::watch;

/// Whether Redis takes writes, and whether this process is of any use while it does not.
#[derive(Clone)]
pub(crate) struct RedisState {
    pub(crate) takes_writes: watch::Receiver<bool>,
    pub(crate) is_vital: bool,
}

/// The process is ready when each of `parts` is.
pub(crate) fn routes(
    scrape: Scrape,
    parts: Vec<(&'static str, watch::Receiver<bool>)>,
    redis: Option<RedisState>,
    store: Store,
) -> Router {
    let metrics = move || async move {
        // A large fleet has tens of thousands of series, which must not hold up calls.
        let text = async { tokio::task::spawn_blocking(move || scrape.text()).await? };
        text.await
            .map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
            .map_err(|error: anyhow::Error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let readiness = move || async move {
        let unready = |problem| (StatusCode::SERVICE_UNAVAILABLE, problem);
        let part = parts.iter().find(|(_, is_ready)| !*is_ready.borrow());
        match (part, redis.filter(|redis| !*redis.takes_writes.borrow())) {
            (Some((name, _)), _) => {
                let cause = store.refuses_writes().map(|cause| format!(": {cause}"));
                unready(format!("the {name} is not ready{}\n", cause.unwrap_or_default()))
            }
            (None, Some(redis)) if redis.is_vital => unready("Redis takes no writes\n".into()),
            (None, Some(_)) => (StatusCode::OK, "ready, but Redis takes no writes\n".into()),
            (None, None) => (StatusCode::OK, "ok\n".into()),
        }
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness))
}
