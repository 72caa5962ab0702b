//! What machine-controller's cloud providers call an instance type and a disk, and whom they let in.

use berth_model::{Error, quote};
use serde_json::Value;

use crate::spec::{Cloud, Fields};

/// The fields for the instance type and for the root disk's gigabytes, where a provider has them.
fn fields_of(provider: &str) -> (Option<&'static str>, Option<&'static str>) {
    match provider {
        "alibaba" | "aws" => (Some("instanceType"), Some("diskSize")),
        "anexia" | "nutanix" => (None, Some("diskSize")),
        "azure" => (Some("vmSize"), Some("osDiskSize")),
        "digitalocean" => (Some("size"), None),
        "equinixmetal" | "packet" => (Some("instanceType"), None),
        "gce" => (Some("machineType"), Some("diskSize")),
        "hetzner" => (Some("serverType"), None),
        "linode" => (Some("type"), None),
        "openstack" => (Some("flavor"), Some("rootDiskSizeGB")),
        "scaleway" => (Some("commercialType"), None),
        "vmware-cloud-director" | "vsphere" => (None, Some("diskSizeGB")),
        "vultr" => (Some("plan"), None),
        _ => (None, None),
    }
}

/// Those of machine-controller's providers that have neither field.
const OTHER_PROVIDERS: [&str; 6] =
    ["baremetal", "edge", "external", "fake", "kubevirt", "opennebula"];

/// A number, which some providers hold as text.
pub(crate) fn count(value: &Value) -> Option<i32> {
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?.try_into().ok()
}

/// Takes a field out if `read` can read it. One that refers to a ConfigMap stays where it is.
fn take<T>(settings: &mut Fields, field: Option<&str>, read: fn(&Value) -> Option<T>) -> Option<T> {
    let value = read(settings.get(field?)?)?;
    settings.remove(field?);
    Some(value)
}

impl Cloud {
    /// Moves the instance type and the disk size out of the provider's own fields.
    pub(crate) fn lift(&mut self) {
        let (instance, disk) = fields_of(&self.provider);
        if let Some(name) = take(&mut self.settings, instance, |v| v.as_str().map(String::from)) {
            self.instance_type = name;
        }
        self.disk_size_gb = take(&mut self.settings, disk, count).or(self.disk_size_gb);
    }

    /// Like [`Self::lift`] after a patch, which may give either by both of its names.
    pub(crate) fn lift_changes(&mut self, old: &Self) -> Result<(), Error> {
        let (instance_type, disk_size) = (self.instance_type.clone(), self.disk_size_gb);
        self.lift();
        let field = if instance_type != old.instance_type && instance_type != self.instance_type {
            "cloud.instanceType"
        } else if disk_size != old.disk_size_gb && disk_size != self.disk_size_gb {
            "cloud.diskSizeGb"
        } else {
            return Ok(());
        };
        Err(Error::invalid(field, "is also in cloud.settings, with another value"))
    }

    /// The provider's own fields, with the instance type and the disk size among them again.
    pub(crate) fn lowered(&self) -> Fields {
        let (mut fields, (instance, disk)) = (self.settings.clone(), fields_of(&self.provider));
        if let Some(field) = instance.filter(|_| !self.instance_type.is_empty()) {
            fields.insert(field.into(), self.instance_type.as_str().into());
        }
        if let Some((field, size)) = disk.zip(self.disk_size_gb) {
            let is_text = self.provider == "alibaba";
            fields
                .insert(field.into(), if is_text { size.to_string().into() } else { size.into() });
        }
        fields
    }

    /// Whether the provider needs one, and has neither that nor a reference to one in its settings.
    pub(crate) fn lacks_instance_type(&self) -> bool {
        let is_absent = |field| self.settings.get(field).is_none_or(Value::is_null);
        self.instance_type.trim().is_empty() && fields_of(&self.provider).0.is_some_and(is_absent)
    }

    pub(crate) fn has_known_provider(&self) -> bool {
        fields_of(&self.provider) != (None, None) || OTHER_PROVIDERS.contains(&&*self.provider)
    }

    /// Refuses what [`Self::lowered`] would have to drop.
    pub(crate) fn check_fields(&self) -> Result<(), Error> {
        let field = match fields_of(&self.provider) {
            (None, _) if !self.instance_type.is_empty() => "cloud.instanceType",
            (_, None) if self.disk_size_gb.is_some() => "cloud.diskSizeGb",
            _ => return Ok(()),
        };
        let provider = quote(&self.provider);
        let problem = format!("Berth knows no such field of {provider}: use cloud.settings");
        Err(Error::invalid(field, problem))
    }
}

/// The user that the stock images let in by SSH, if that is known.
pub(crate) fn ssh_user(operating_system: &str, provider: &str) -> Option<&'static str> {
    Some(match (operating_system, provider) {
        ("ubuntu" | "centos", "digitalocean" | "hetzner" | "packet" | "equinixmetal") => "root",
        ("ubuntu", _) => "ubuntu",
        ("centos", _) => "centos",
        ("flatcar", _) => "core",
        ("rhel", "aws") | ("sles", _) => "ec2-user",
        ("rhel", "azure") => "rhel",
        ("rhel", _) => "cloud-user",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_providers_fields_come_back_as_they_were_written() {
        for (provider, fields, instance_type, disk_size) in [
            ("azure", json!({"vmSize": "B1", "osDiskSize": 30, "dataDiskSize": 9}), "B1", Some(30)),
            ("alibaba", json!({"instanceType": "t1", "diskSize": "40"}), "t1", Some(40)),
            ("hetzner", json!({"serverType": {"configMapKeyRef": {"key": "k"}}}), "", None),
            ("new-cloud", json!({"instanceType": "x"}), "", None),
        ] {
            let settings = fields.as_object().unwrap().clone();
            let mut cloud = Cloud { provider: provider.into(), settings, ..Cloud::default() };
            cloud.lift();
            assert_eq!((&*cloud.instance_type, cloud.disk_size_gb), (instance_type, disk_size));
            assert_eq!(Value::from(cloud.lowered()), fields);
        }
    }

    #[test]
    fn the_ssh_user_depends_on_the_system_and_the_cloud() {
        for (system, provider, user) in [
            ("ubuntu", "hetzner", Some("root")),
            ("centos", "packet", Some("root")),
            ("ubuntu", "aws", Some("ubuntu")),
            ("centos", "gce", Some("centos")),
            ("flatcar", "digitalocean", Some("core")),
            ("rhel", "aws", Some("ec2-user")),
            ("rhel", "azure", Some("rhel")),
            ("rhel", "openstack", Some("cloud-user")),
            ("sles", "aws", Some("ec2-user")),
            ("talos", "aws", None),
        ] {
            assert_eq!(ssh_user(system, provider), user, "{system} on {provider}");
        }
    }
}
