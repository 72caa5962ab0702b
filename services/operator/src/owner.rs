//! The `owner` by which a placement names its object: `berth-operator/<hub>/<namespace>/<name>`.
//!
//! It leaves out the object's uid, so that one which is restored or made again finds its clusters.

use berth_model::placement::OPERATOR_PREFIX;
use kube::runtime::reflector::ObjectRef;

use crate::object::Placement;

/// The owners of one hub's objects.
pub(crate) struct Owners {
    prefix: String,
}

impl Owners {
    pub(crate) fn on(hub: &str) -> Self {
        Self { prefix: format!("{OPERATOR_PREFIX}{hub}/") }
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    pub(crate) fn of(&self, object: &Placement) -> String {
        format!("{}{}/{}", self.prefix, object.namespace(), object.name())
    }

    /// The object that `owner` names, if it is of this hub.
    pub(crate) fn object(&self, owner: &str) -> Option<ObjectRef<Placement>> {
        let (namespace, name) = owner.strip_prefix(&self.prefix)?.split_once('/')?;
        // Any caller can write an owner, and these go into a URL.
        let is_name = |it: &str| {
            it.starts_with(|it: char| it.is_ascii_alphanumeric())
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it))
        };
        (is_name(namespace) && is_name(name)).then(|| ObjectRef::new(name).within(namespace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_hubs_owners_name_an_object() {
        let object =
            |owner| Owners::on("h").object(owner).map(|it| (it.namespace.unwrap(), it.name));
        assert_eq!(object("berth-operator/h/shop/web.v2"), Some(("shop".into(), "web.v2".into())));
        for owner in [
            "",
            "terraform",
            "berth-operator/h2/shop/web",
            "berth-operator/h/shop",
            "berth-operator/h/shop/",
            "berth-operator/h/../web",
            "berth-operator/h/shop/web/status",
        ] {
            assert_eq!(object(owner), None, "{owner}");
        }
    }
}
