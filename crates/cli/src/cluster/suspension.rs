//! The flags that say how a cluster takes part in suspensions.

use berth_proto::v1;

use crate::flags::UpdateMask;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Suspension")]
pub(super) struct Suspension {
    /// Its MinIO, whose users are disabled with their tenants
    #[arg(long, requires = "object_storage_secret", value_name = "URL")]
    object_storage: Option<String>,
    /// The Secret there with a MinIO administrator's keys
    #[arg(long, requires = "object_storage", value_name = "NAMESPACE/NAME")]
    object_storage_secret: Option<String>,
    /// Leave object storage alone, as at first
    #[arg(long, conflicts_with = "object_storage")]
    no_object_storage: bool,
    /// Suspend and resume namespaces by this annotation [default key: berth.dev/status]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    #[arg(value_name = "KEY")]
    status_annotation: Option<String>,
    /// Heed no such annotation, as at first
    #[arg(long, conflicts_with = "status_annotation")]
    no_status_annotation: bool,
    /// Drop this from an annotated namespace's name, to get its storage user; "" for none
    #[arg(long, value_name = "PREFIX")]
    namespace_prefix: Option<String>,
}

impl Suspension {
    pub(super) fn apply(self, changed: &mut UpdateMask, cluster: &mut v1::Cluster) {
        let storage = self.object_storage.zip(self.object_storage_secret);
        let storage =
            storage.map(|(endpoint, admin_secret)| v1::ObjectStorage { endpoint, admin_secret });
        let clear = self.no_object_storage;
        changed.set_or_clear("object_storage", &mut cluster.object_storage, storage, clear);
        changed.set("namespace_prefix", &mut cluster.namespace_prefix, self.namespace_prefix);
        let annotation = self.status_annotation.map(|key| v1::StatusAnnotation { key });
        let clear = self.no_status_annotation;
        changed.set_or_clear(
            "status_annotation",
            &mut cluster.status_annotation,
            annotation,
            clear,
        );
    }
}
