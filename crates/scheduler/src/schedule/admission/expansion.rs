//! Whether the claims that exist may grow to the size that a request gives them.

use berth_model::decision::Subject;
use berth_model::objects::{Claim, StorageClass};
use berth_model::quote;

use crate::schedule::{Applicant, Remarks};

pub(super) fn check(applicant: Applicant<'_>, remarks: &mut Remarks) -> Result<(), String> {
    for (namespace, name, new) in applicant.claims() {
        let Ok(Some(old)) = applicant.lookup.existing::<Claim>(namespace, name) else { continue };
        let obstacle = match old.spec.storage_class_name.as_deref() {
            _ if new.spec.size() <= old.spec.size() => continue,
            _ if old.spec.volume_name.is_empty() => "it has no volume yet".into(),
            None | Some("") => "it has no StorageClass".into(),
            Some(class) => {
                let found = applicant.lookup.get::<StorageClass>(class);
                match remarks.known(Subject::Volumes, found) {
                    Some(Some(found)) if found.allow_volume_expansion => continue,
                    Some(Some(_)) => format!("the StorageClass {class} lacks allowVolumeExpansion"),
                    Some(None) => format!("the cluster lacks its StorageClass {}", quote(class)),
                    None => continue,
                }
            }
        };
        return Err(format!("the claim {name} cannot grow: {obstacle}"));
    }
    Ok(())
}
