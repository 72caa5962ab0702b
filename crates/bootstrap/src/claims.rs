//! A volume cannot shrink, so a claim that someone has grown stays as large as it is.

use berth_kube::objects::DynamicObject;
use berth_model::Quantity;
use serde::Deserialize;
use serde_json::Value;

const SIZE: &str = "/spec/resources/requests/storage";

pub(crate) fn keep_grown_size(object: &mut Value, live: &DynamicObject) {
    let is_claim = object["apiVersion"] == "v1" && object["kind"] == "PersistentVolumeClaim";
    if let Some((wanted, current)) = object.pointer_mut(SIZE).zip(live.data.pointer(SIZE))
        && let (Ok(size), Ok(grown)) =
            (Quantity::deserialize(&*wanted), Quantity::deserialize(current))
        && is_claim
        && size < grown
    {
        wanted.clone_from(current);
    }
}
