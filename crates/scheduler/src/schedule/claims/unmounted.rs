//! The claims that a workload brings and none of its pods mounts.

use std::collections::HashSet;

use berth_model::decision::Warning;

use super::{Claims, Place};
use crate::schedule::{Applicant, Remarks};

impl<'a> Claims<'a> {
    /// Gives a volume to each that does not wait for a pod, and warns of the first that can get
    /// none. They go before the mounted claims, since any may be created first.
    pub(crate) fn bind_unmounted(&mut self, applicant: Applicant<'a>, remarks: &mut Remarks) {
        if applicant.claims().next().is_none() {
            return;
        }
        let running = applicant.components.iter().filter(|it| it.expects_pods());
        let pods = running.filter_map(|it| it.pod.as_deref());
        let mounted: HashSet<_> = pods.flat_map(|pod| &pod.claims).map(String::as_str).collect();
        let mut pending = None;
        for (namespace, name, _) in applicant.claims().filter(|it| !mounted.contains(it.1)) {
            let problem = match self.resolver(Place { applicant, namespace }, remarks).named(name) {
                Ok(mount) if self.volumes.bind(&mount) => continue,
                Ok(_) => format!("other claims take each PersistentVolume that suits {name}"),
                Err(problem) => problem,
            };
            pending.get_or_insert(problem);
        }
        pending.into_iter().for_each(|why| remarks.add(Warning::ClaimStaysPending(why)));
    }
}
