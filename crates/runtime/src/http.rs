//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use berth_telemetry::Scrape;
use tokio::sync::watch;

/// The process is ready when each of `parts` is.
pub(crate) fn routes(scrape: Scrape, parts: Vec<(&'static str, watch::Receiver<bool>)>) -> Router {
    let metrics = move || async move {
        // A large fleet has tens of thousands of series, which must not hold up calls.
        let text = async { tokio::task::spawn_blocking(move || scrape.text()).await? };
        text.await
            .map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
            .map_err(|error: anyhow::Error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let readiness = move || async move {
        match parts.iter().find(|(_, is_ready)| !*is_ready.borrow()) {
            Some((name, _)) => {
                (StatusCode::SERVICE_UNAVAILABLE, format!("the {name} is not ready\n"))
            }
            None => (StatusCode::OK, "ok\n".to_owned()),
        }
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness))
}
