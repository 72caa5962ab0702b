//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use berth_telemetry::Scrape;

/// What `/readyz` says. An error is answered with status 503.
pub type Readiness = Result<String, String>;

pub(crate) fn routes(
    scrape: Scrape,
    readiness: impl Fn() -> Readiness + Clone + Send + Sync + 'static,
) -> Router {
    let metrics = move || async move {
        // A large fleet has tens of thousands of series, which must not hold up calls.
        let text = async { tokio::task::spawn_blocking(move || scrape.text()).await? };
        text.await
            .map(|text| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
            .map_err(|error: anyhow::Error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let readiness = move || async move {
        match readiness() {
            Ok(text) => (StatusCode::OK, text + "\n"),
            Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        }
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness))
}
