//! Says when an object is reconciled: when its spec, its ConfigMap or its placement changes.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, predicates, watcher};
use opentelemetry::KeyValue;
use tokio::sync::watch;
use tracing::Instrument;

use crate::OperatorSettings;
use crate::failure::Failure;
use crate::follow::Follower;
use crate::hub::Hub;
use crate::link::Link;
use crate::object::Placement;
use crate::owner::Owners;
use crate::reconcile::Operator;
use crate::spec::ConfigMapRef;

pub(crate) const AT_ONCE: u16 = 16;
/// A watch that has died unnoticed is made again after this many seconds.
const WATCH_SECONDS: u32 = 60;
const AFTER_CONFLICT: Duration = Duration::from_millis(200);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

async fn hub_id(hub: &Hub) -> String {
    loop {
        match hub.id().await {
            Ok(id) => return id,
            Err(error) => {
                tracing::warn!(%error, "cannot reach the cluster that has the Placement objects")
            }
        }
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}

fn users_of(
    config_map: &PartialObjectMeta<ConfigMap>,
    objects: &Store<Placement>,
) -> Vec<ObjectRef<Placement>> {
    let users = objects.state_filter(|object| {
        object.metadata.namespace == config_map.metadata.namespace
            && ConfigMapRef::of(object).is_some_and(|it| Some(it.name) == config_map.metadata.name)
    });
    users.iter().map(|it| ObjectRef::from_obj(&**it)).collect()
}

fn complain(plural: &str, error: &watcher::Error) {
    let problem = match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            "the cluster does not serve them: apply deploy/crds".into()
        }
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            Failure::of_hub(error, &format!("list and watch {plural}")).to_string()
        }
        // A watch that breaks or expires is made again.
        _ => return,
    };
    tracing::warn!(problem, "cannot watch {plural}");
}

fn retry(object: Arc<Placement>, failure: &Failure, _: Arc<Operator>) -> Action {
    match failure {
        Failure::Outdated => return Action::requeue(AFTER_CONFLICT),
        Failure::NotTakenBack(later) => return later.clone(),
        _ => {}
    }
    tracing::warn!(namespace = object.namespace(), name = object.name(), %failure, "cannot reconcile");
    Action::requeue(AFTER_FAILURE)
}

pub(crate) async fn run(
    hub: Hub,
    berth: Link,
    settings: OperatorSettings,
    is_ready: watch::Sender<bool>,
) {
    let id = hub_id(&hub).await;
    tracing::info!(hub = id, "watching Placement objects");
    let operator = Arc::new(Operator {
        owners: Owners::on(&id),
        hub,
        berth,
        settings,
        has_recovered: false.into(),
    });
    let ((objects, writer), (to_reconcile, changed)) =
        (reflector::store(), mpsc::channel(AT_ONCE.into()));
    let watching = watcher::Config::default().timeout(WATCH_SECONDS);

    // Its own writes of a status must not wake it: a waiter's message can change without end.
    let specs = watcher(operator.hub.all::<Placement>(), watching.clone())
        .default_backoff()
        .modify(|it| it.metadata.managed_fields = None)
        .reflect(writer)
        .applied_objects()
        .predicate_filter(predicates::generation, Default::default())
        .filter_map(async |it| it.inspect_err(|error| complain("placements", error)).ok().map(Ok));
    let known = objects.clone();
    let users = watcher(operator.hub.all::<PartialObjectMeta<ConfigMap>>(), watching)
        .default_backoff()
        .touched_objects()
        .filter_map(async |it| it.inspect_err(|error| complain("configmaps", error)).ok())
        .flat_map(move |it| futures::stream::iter(users_of(&it, &known)));

    let count = opentelemetry::global::meter("berth")
        .u64_counter("berth.operator.reconciles")
        .with_description("Looks at a Placement object, by outcome")
        .build();
    let reconcile = move |object: Arc<Placement>, operator: Arc<Operator>| {
        let span =
            tracing::info_span!("reconcile", namespace = object.namespace(), name = object.name());
        let count = count.clone();
        async move {
            let result = operator.reconcile(object.namespace(), object.name()).await;
            count.add(
                1,
                &[KeyValue::new("outcome", result.as_ref().map_or_else(<&str>::from, |_| "done"))],
            );
            result
        }
        .instrument(span)
    };
    let controller = Controller::for_stream(specs, objects.clone())
        .with_config(controller::Config::default().concurrency(AT_ONCE))
        .reconcile_on(users)
        .reconcile_on(changed)
        .run(reconcile, retry, Arc::clone(&operator));
    tokio::select! {
        () = controller.for_each(async |_| ()) => {}
        () = Follower { operator: &operator, objects, to_reconcile, is_ready }.run() => {}
    }
}
