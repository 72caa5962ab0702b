use std::sync::Mutex;

use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::json;

use super::*;

/// A cluster with one quota answers 429 to everything for `throttled`, in seconds. Returns the
/// requests by their second, and the seconds at which the quota was not known.
async fn follow(throttled: std::ops::Range<u64>, until: u64) -> (Vec<(u64, String)>, Vec<u64>) {
    let (start, log) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let asked = Arc::clone(&log);
    let serve = move |request: http::Request<Body>| {
        let (second, uri) = (start.elapsed().as_secs(), request.uri().to_string());
        let quota =
            json!({"metadata": {"namespace": "q", "name": "q"}, "spec": {"hard": {"pods": "1"}}});
        let items = Vec::from_iter(uri.contains("resourcequotas").then_some(quota));
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string();
        let is_watch = uri.contains("watch=true");
        let body = futures::stream::once(async move {
            sleep(Duration::from_secs(if is_watch { 20 } else { 0 })).await;
            Ok::<_, Infallible>(Frame::data(Bytes::from(if is_watch {
                String::new()
            } else {
                list
            })))
        });
        asked.lock().unwrap().push((second, uri));
        let status = if throttled.contains(&second) { 429 } else { 200 };
        let response = http::Response::builder().status(status).header("retry-after", 20);
        std::future::ready(response.body(StreamBody::new(Box::pin(body))))
    };
    let client = ClusterClient::new(kube::Client::new(tower::service_fn(serve), ""), "".into());
    let (cache, mut unknown) = (Cache::default(), Vec::new());
    let look = async {
        for second in 1..=until {
            sleep(Duration::from_secs(1)).await;
            unknown.extend((!cache.borrow().objects.known.quotas.has_any()).then_some(second));
        }
    };
    tokio::select! {
        never = client.follow_objects(&cache) => match never {},
        () = look => {}
    }
    (log.lock().unwrap().clone(), unknown)
}

#[tokio::test(start_paused = true)]
async fn while_a_cluster_throttles_nothing_is_asked_early_listed_again_or_forgotten() {
    let (requests, unknown) = follow(10..45, 90).await;
    let seconds = |is_meant: fn(&str) -> bool| {
        Vec::from_iter(requests.iter().filter(|(_, uri)| is_meant(uri)).map(|(second, _)| *second))
    };
    assert_eq!(seconds(|uri| uri.contains("resourcequotas")), [0, 0, 20, 40, 60, 80]);
    assert_eq!(seconds(|uri| uri.contains("limit=")), [0; KINDS.len()]);
    assert_eq!(seconds(|uri| uri == "/apis")[5..8], [10, 30, 50]);
    assert_eq!(unknown, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_read_for_minutes_is_not_checked_until_it_can() {
    let (_, unknown) = follow(10..300, 700).await;
    assert!((150..400).contains(&unknown[0]), "{unknown:?}");
    assert!(unknown.last() < Some(&340), "{unknown:?}");
}
