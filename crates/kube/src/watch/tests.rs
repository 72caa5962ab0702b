use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt};
use kube::client::Body;
use serde_json::json;

use super::*;
use crate::pod::PodObject;

#[derive(Default)]
struct Unused;

impl Table for Unused {
    type Object = PodObject;

    fn apply(&mut self, _: PodObject) -> bool {
        true
    }

    fn delete(&mut self, _: &PodObject) -> bool {
        true
    }
}

#[tokio::test]
async fn a_bookmark_moves_the_version_on_and_an_expiry_comes_as_an_event() {
    let lines = concat!(
        r#"{"type":"ADDED","object":{"metadata":{"resourceVersion":"7"},"spec":{"containers":null}}}"#,
        "\n",
        r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"9"},"spec":{"containers":null},"status":{}}}"#,
        "\n",
        r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","code":410}}"#,
    );
    let (mut position, mut changes) = (Position::new(String::new(), None), 0);
    let mut count = |_: Change<Unused>| changes += 1;
    let ended = read_events(lines.as_bytes(), &mut position, &mut count).await;
    assert_eq!(ended, Err(ClusterError::Expired("watch pods".into())));
    assert_eq!((position.version.as_str(), changes), ("9", 1));
}

#[tokio::test(start_paused = true)]
async fn a_watch_fails_once_it_has_been_silent_for_longer_than_a_renewal() {
    let bookmark = async |_| {
        tokio::time::sleep(Duration::from_secs(24)).await;
        Ok(br#"{"type":"BOOKMARK","object":{"metadata":{}}}"#.iter().chain(b"\n").copied().collect::<Vec<u8>>())
    };
    let events = futures::stream::iter(0..3).then(bookmark).chain(futures::stream::pending());
    let (start, mut ignore) = (Instant::now(), |_: Change<Unused>| {});
    let position = &mut Position::new(String::new(), None);
    let ended = read_events(events.into_async_read(), position, &mut ignore).await;
    assert_eq!(
        ended.unwrap_err().to_string(),
        "route: no answer in 25 s to the request to watch pods"
    );
    assert_eq!(start.elapsed().as_secs(), 3 * 24 + 25);
}

/// Follows pods on a server that gives these answers in turn, and then a 403. An answer is a status
/// and a number: the `Retry-After` of a 429, or else the version of a list or a bookmark. Returns
/// each request and each change, with its second.
async fn story(answers: &[(u16, u32)]) -> Vec<String> {
    let (start, log) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let written = Arc::clone(&log);
    let note = move |text: String| {
        written.lock().unwrap().push(format!("{} {text}", start.elapsed().as_secs()))
    };
    let (mut answers, asked) = (Vec::from(answers).into_iter(), note.clone());
    let serve = move |request: http::Request<Body>| {
        let (status, number) = answers.next().unwrap_or((403, 0));
        let object = json!({"metadata": {"resourceVersion": number.to_string()}, "items": []});
        let body = match request.uri().query().unwrap().split_once("resourceVersion=") {
            Some((_, version)) => {
                asked(format!("watch from {version}"));
                json!({"type": "BOOKMARK", "object": object})
            }
            None => {
                asked(format!("list {}", request.uri().path().trim_start_matches("/api/v1/")));
                object
            }
        };
        let response = http::Response::builder().status(status).header("retry-after", number);
        std::future::ready(response.body(Body::from(body.to_string().into_bytes())))
    };
    let client = ClusterClient::new(kube::Client::new(tower::service_fn(serve), ""), "".into());
    let ended = client.follow(|change: Change<Unused>| match change {
        Change::Interrupted(None) => note("waiting".into()),
        Change::Interrupted(Some(_)) => note("failing".into()),
        Change::Resumed => note("resumed".into()),
        Change::Outdated => note("outdated".into()),
        _ => {}
    });
    assert!(matches!(ended.await, ClusterError::Permission(_)));
    log.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_429_is_waited_out_and_only_a_long_one_is_a_failure() {
    let answers = [(429, 2), (200, 5), (429, 7), (200, 6), (429, 30), (200, 7)];
    let expected = "0 list pods, 2 list pods, 2 watch from 5, 2 waiting, 9 watch from 5, 9 resumed, \
        10 watch from 6, 10 waiting, 20 failing, 40 watch from 6, 40 resumed, 41 watch from 7";
    assert_eq!(story(&answers).await.join(", "), expected);
}

#[tokio::test(start_paused = true)]
async fn a_watch_outlasts_a_failing_server_unless_that_has_lost_its_history() {
    let answers = [(200, 5), (503, 0), (503, 0), (200, 9), (200, 9), (503, 0), (200, 8)];
    let expected = "0 list pods, 0 watch from 5, 0 waiting, 1 list nodes, 1 failing, 3 list nodes, \
        3 watch from 5, 3 resumed, 4 watch from 9, 4 waiting, 5 list nodes, 5 outdated, 6 list pods";
    assert_eq!(story(&answers).await.join(", "), expected);
}
