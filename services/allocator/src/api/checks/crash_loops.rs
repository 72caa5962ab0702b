//! Listing the pods that keep crashing, and deleting them.

use berth_health::crashloops::{self, CrashLoop, Deletion, Filter};
use berth_model::{AtField, ClusterName, Error};
use berth_proto::v1;

use super::dial;
use crate::api::layer::Caller;
use crate::api::paging::Page;
use crate::api::status::Refusal;
use crate::api::{Api, parse};

/// More would not be done within a client's patience, or fit in its reply.
const MAX_DELETIONS: usize = 500;

fn filter(given: Option<v1::CrashLoopFilter>) -> Result<Filter, Error> {
    let v1::CrashLoopFilter { namespace, selector, min_restarts } = given.unwrap_or_default();
    Ok(Filter {
        namespace: parse::optional(&namespace, "filter.namespace")?,
        selector: selector.parse().at("filter.selector")?,
        min_restarts,
    })
}

fn crash_loop(pod: CrashLoop) -> v1::CrashLoop {
    v1::CrashLoop {
        namespace: pod.namespace,
        name: pod.name,
        node: pod.node,
        owner: pod.owner.unwrap_or_default(),
        container: pod.container,
        restarts: pod.restarts,
        exit_code: pod.last_exit.as_ref().map(|exit| exit.exit_code),
        exit_reason: pod.last_exit.unwrap_or_default().reason,
    }
}

pub(super) async fn list(
    api: &Api,
    request: v1::ListCrashLoopsRequest,
) -> Result<v1::ListCrashLoopsResponse, Refusal> {
    let query = v1::ListCrashLoopsRequest { page_size: 0, page_token: String::new(), ..request };
    let page = Page::<String>::parse(request.page_size, &request.page_token, &query)?;
    let (name, filter) = (query.cluster.parse().at("cluster")?, filter(query.filter)?);
    let found = crashloops::list(&dial(api, &name).await?, &filter).await?;

    // Restart counts move between pages, and names do not.
    let key = |pod: &v1::CrashLoop| format!("{} {}", pod.namespace, pod.name);
    let is_next = |pod: &v1::CrashLoop| page.after.as_ref().is_none_or(|after| key(pod) > *after);
    let mut pods: Vec<_> = found.into_iter().map(crash_loop).filter(is_next).collect();
    pods.sort_by_cached_key(key);
    let (pods, next_page_token) = page.fill(pods, key);
    Ok(v1::ListCrashLoopsResponse { pods, next_page_token })
}

pub(super) async fn delete(
    api: &Api,
    request: v1::DeleteCrashLoopsRequest,
    caller: Caller,
) -> Result<v1::DeleteCrashLoopsResponse, Refusal> {
    let ticket = parse::ticket("DeleteCrashLoops", &request.request_id, &request)?;
    let ticket = ticket.filter(|_| !request.dry_run);
    let name: ClusterName = request.cluster.parse().at("cluster")?;
    let filter = filter(request.filter)?;
    let asked = ticket.clone();
    if let Some(reply) = api.leader.call(move |desk, _| desk.earlier_reply(asked.as_ref())).await? {
        return Ok(reply);
    }

    let client = dial(api, &name).await?;
    let mut pods = crashloops::list(&client, &filter).await?;
    let remaining = pods.len().saturating_sub(MAX_DELETIONS).try_into().unwrap_or(u32::MAX);
    pods.truncate(MAX_DELETIONS);
    if !request.dry_run {
        for CrashLoop { namespace, name: pod, .. } in &pods {
            tracing::warn!(target: berth_telemetry::AUDIT, cluster = %name, %caller, namespace, pod, "deleting a crash-looping pod");
        }
    }
    let outcomes = crashloops::delete(&client, &pods, request.dry_run).await;
    let deletions = pods.into_iter().zip(outcomes).map(deletion).collect();
    let reply = v1::DeleteCrashLoopsResponse { deletions, remaining };
    Ok(api.leader.call(move |desk, now| desk.once(ticket, now, |_| Ok(reply))).await?)
}

fn deletion((pod, deletion): (CrashLoop, Deletion)) -> v1::PodDeletion {
    use v1::PodDeletionOutcome as Outcome;
    let (outcome, error) = match deletion {
        Deletion::Deleted => (Outcome::Deleted, String::new()),
        Deletion::WouldDelete => (Outcome::WouldDelete, String::new()),
        Deletion::Gone => (Outcome::Gone, String::new()),
        Deletion::Replaced => (Outcome::Replaced, String::new()),
        Deletion::Failed(error) => (Outcome::Failed, error.to_string()),
    };
    v1::PodDeletion { pod: Some(crash_loop(pod)), outcome: outcome.into(), error }
}
