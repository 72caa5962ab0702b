//! What the queue must have done by the time that it has nothing left to do.

use anyhow::{Context, Result, ensure};

use super::preemption::is_coming;
use super::room::places;
use super::{Oracle, PATIENCE, Promise, Request, Standing};
use crate::tests::simulation::CLUSTERS;
use crate::tests::simulation::leader::NOW;
use crate::tests::simulation::placements::events::Event;

impl Oracle {
    pub fn check_rest(&mut self) -> Result<()> {
        let mut events = Vec::new();
        for request in self.waiters() {
            let context = || format!("p{}, {}", request.number, self.describe());
            self.check_waiter(request).with_context(context)?;
            if self.tenants[request.spec.tenant].is_suspended {
                events.push(Event::WaitedForResumption);
            } else if !self.may_be_within_quota(request, &|_| false) {
                events.push(Event::WaitedForQuota);
            }
        }
        events.into_iter().for_each(|event| self.events.count(event));
        Ok(())
    }

    fn check_waiter(&self, request: &Request) -> Result<()> {
        let (tenant, now) = (self.tenants[request.spec.tenant], NOW.get());
        let since = *request.wait.as_ref().unwrap().since.end();
        ensure!(
            request.spec.timeout.is_none_or(|it| now <= since + it),
            "it waits past its timeout"
        );
        let has = self.promise_of(request).map_or(0, |it| it.spec.replicas);
        ensure!(has < request.spec.replicas, "a shrink waits");
        for cluster in 0..CLUSTERS {
            ensure!(
                !self.fits_at_rest(request, cluster),
                "it fits, and waits\non cluster {cluster}"
            );
        }
        if request.nomination().is_some() {
            let is_victim = |it: &Promise| matches!(it.standing, Standing::Preempted { .. });
            ensure!(!tenant.is_suspended, "room stays saved for a suspended tenant");
            ensure!(self.may_be_within_quota(request, &is_victim), "room stays saved over a quota");
        }
        if now <= tenant.excused_until {
            return Ok(());
        }
        for cluster in (0..CLUSTERS).filter(|it| self.rivals(request, *it).is_empty()) {
            self.check_preemption_is_not_due(request, cluster)?;
            if since + PATIENCE < now {
                self.check_nomination_is_not_due(request, cluster)?;
            }
        }
        Ok(())
    }

    fn check_preemption_is_not_due(&self, request: &Request, cluster: usize) -> Result<()> {
        let yields =
            |it: &Promise| self.yields_above(it).is_some_and(|it| it < request.spec.priority);
        let is_served = request.nomination().is_some_and(|it| it.is_preemption);
        // It takes no victim where it may only have to wait for an admitted nominee's pods.
        let could = self.promises_on(cluster).any(yields)
            && !(0..CLUSTERS).any(|it| self.awaits_a_nominees_pods(request, it))
            && !self.promises_on(cluster).any(is_coming)
            && self.surely_fits(request, cluster, &yields);
        ensure!(is_served || !could, "it could preempt, and does not\non cluster {cluster}");
        Ok(())
    }

    /// Whether strangers' pods will ever leave is Berth's guess, so this counts them as staying.
    fn check_nomination_is_not_due(&self, request: &Request, cluster: usize) -> Result<()> {
        let is_served =
            |it: &Request| it.spec.tenant == request.spec.tenant && it.nomination().is_some();
        let emptied = self.room(cluster, &|_| true).unrequested;
        let could = self.is_surely_eligible(request, cluster)
            && places(request.spec.size, &emptied) >= request.spec.replicas;
        let is_starving = could && !self.waiters().any(is_served);
        ensure!(!is_starving, "its patience is over, and nothing is saved\non cluster {cluster}");
        Ok(())
    }
}
