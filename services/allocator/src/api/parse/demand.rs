//! A request's components or manifests into a demand.

use std::collections::BTreeMap;

use berth_manifest::{Drafts, MAX_BYTES, Reader, Reading};
use berth_model::decision::Warning;
use berth_model::demand::{ComponentSpec, Demand, NodeRules, Toleration};
use berth_model::{AtField, Error, Labels, Resources};
use berth_proto::v1;
use prost::Message;
use tokio::sync::Semaphore;

use super::variant;

/// Keeps a reply, a row and a page of a list well inside what clients accept.
const MAX_COMPONENT_BYTES: usize = 256 << 10;
/// Likewise, for rules that only manifests can give, and that only the row holds.
const MAX_STORED_BYTES: usize = 1 << 20;

/// Parsed YAML takes many times the memory of its text, so a reader takes a place for each so many
/// bytes.
const PLACES: u32 = 4;
const BYTES_PER_PLACE: usize = MAX_BYTES / PLACES as usize;
static READERS: Semaphore = Semaphore::const_new(PLACES as usize);

/// `None` if neither was given.
pub(crate) async fn demand(
    components: Vec<v1::Component>,
    manifests: String,
    reader: impl FnOnce() -> Reader,
) -> Result<Option<Reading>, Error> {
    match (components.is_empty(), manifests.is_empty()) {
        (true, true) => Ok(None),
        (false, true) => {
            let mut warnings = Vec::new();
            let demand = of_components(components, &mut warnings)?;
            Ok(Some(Reading { demand, warnings, drafts: Drafts::default() }))
        }
        (true, false) => {
            let reader = reader();
            read_manifests(manifests, move |text| of_manifests(text, &reader)).await.map(Some)
        }
        (false, false) => {
            Err(Error::invalid("manifests", "give components or manifests, not both"))
        }
    }
}

/// Runs `read` where it holds up no other call, and beside only a few others.
pub(crate) async fn read_manifests<T: Send + 'static>(
    text: String,
    read: impl FnOnce(&str) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let places = u32::try_from(text.len().div_ceil(BYTES_PER_PLACE)).unwrap_or(PLACES);
    let permit = READERS.acquire_many(places.min(PLACES)).await;
    let read = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        read(&text)
    });
    read.await.map_err(|_| "cannot be read").at("manifests")?
}

/// `None` if it is empty.
pub(crate) fn overhead(
    given: &BTreeMap<String, String>,
    field: &str,
) -> Result<Option<Resources>, Error> {
    (!given.is_empty()).then(|| Resources::parse(given).at(field)).transpose()
}

fn of_manifests(text: &str, reader: &Reader) -> Result<Reading, Error> {
    let reading = reader.read(text).at("manifests")?;
    let demand = &reading.demand;
    let pods: Vec<_> = demand.components().iter().map(|component| &component.pod).collect();
    if serde_json::to_vec(&(demand, pods, &demand.brought)).at("manifests")?.len()
        > MAX_STORED_BYTES
    {
        let limit = MAX_STORED_BYTES >> 20;
        return Err(Error::invalid(
            "manifests",
            format_args!("have over {limit} MiB of scheduling rules, claims and classes"),
        ));
    }
    Ok(reading)
}

pub(super) fn of_components(
    given: Vec<v1::Component>,
    warnings: &mut Vec<Warning>,
) -> Result<Demand, Error> {
    if given.iter().map(Message::encoded_len).sum::<usize>() > MAX_COMPONENT_BYTES {
        let limit = MAX_COMPONENT_BYTES >> 10;
        return Err(Error::invalid("components", format_args!("take over {limit} KiB")));
    }
    let specs = given.into_iter().enumerate().map(|(index, given)| component(index, given));
    Demand::resolve(specs.collect::<Result<_, _>>()?, warnings)
}

fn component(index: usize, given: v1::Component) -> Result<ComponentSpec, Error> {
    let toleration = |(place, given): (usize, &v1::Toleration)| {
        Toleration::parse(&given.key, &given.operator, &given.value, &given.effect)
            .at(format_args!("components[{index}].tolerations[{place}]"))
    };
    let kind: v1::ComponentKind = variant(given.kind, format_args!("components[{index}].kind"))?;
    Ok(ComponentSpec {
        name: given.name,
        kind: kind.known().unwrap_or_default(),
        replicas: given.replicas,
        requests: given.requests,
        limits: given.limits,
        storage: given.storage,
        surge: given.max_surge,
        is_daemon: given.per_node,
        rules: NodeRules {
            node_selector: Labels::parse(given.node_selector)
                .at(format_args!("components[{index}].node_selector"))?,
            tolerations: given
                .tolerations
                .iter()
                .enumerate()
                .map(toleration)
                .collect::<Result<_, _>>()?,
            affinity: Vec::new(),
        },
    })
}
