//! The monitor's loops for the control plane's members: one finds them, and one checks each.

use std::convert::Infallible;
use std::time::Duration;

use berth_model::checks::{CheckSettings, Finding, MemberCheck, MembersCheck};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{CERTIFICATES_EVERY, Run, set, until_changed};
use crate::members::link::MemberProbe;
use crate::members::{Member, discover};
use crate::read::unknown;

const DISCOVERY_EVERY: Duration = Duration::from_secs(5 * 60);

impl Run<'_> {
    pub(super) async fn find_members(&self, current: &watch::Sender<Vec<Member>>) -> Infallible {
        let (mut settings, mut schedule) =
            (self.remote.settings.subscribe(), self.schedule.clone());
        // They outlast a failure to find them, which is when their answers matter most.
        let mut found = Vec::new();
        loop {
            schedule.begin();
            let CheckSettings { members: listed, member_overrides, .. } =
                settings.borrow_and_update().clone();
            let mut period = schedule.slow(DISCOVERY_EVERY);
            let (finding, members): (_, Vec<_>) = if listed.is_empty() {
                let server = self.first.handshaker.server();
                let discovered = Box::pin(discover(&self.client(), server)).await;
                let finding = match discovered {
                    Ok(members) if members.is_empty() => {
                        found = members;
                        Finding::unsupported("the cluster shows no members")
                    }
                    Ok(members) => {
                        found = members;
                        Finding::healthy("the members were discovered")
                    }
                    Err(error) => {
                        period = period.min(schedule.retry());
                        unknown(&error)
                    }
                };
                (finding, found.iter().map(|one| one.overridden(&member_overrides)).collect())
            } else {
                let member = |(name, address)| Member { name, address: Some(address) };
                (
                    Finding::healthy("the members are listed"),
                    listed.into_iter().map(member).collect(),
                )
            };
            self.publish(|checks| {
                let before = &checks.members.list;
                let list = members.iter().map(|member| carried_over(member, before)).collect();
                set(&mut checks.members, MembersCheck { finding, list })
            });
            current.send_if_modified(|current| set(current, members));
            tokio::select! {
                _ = schedule.due(period) => {}
                Ok(()) = settings.changed() => {}
            }
        }
    }

    pub(super) async fn check_members(
        &self,
        mut current: watch::Receiver<Vec<Member>>,
    ) -> Infallible {
        loop {
            let members = current.borrow_and_update().clone();
            let loops: Vec<_> = members.iter().map(|member| self.member(member)).collect();
            until_changed(&mut current, loops).await;
        }
    }

    async fn member(&self, member: &Member) {
        let Some(address) = &member.address else { return };
        let (mut link, mut schedule) =
            (MemberProbe::new(&self.first.handshaker, address), self.schedule.clone());
        let (mut has_answered, mut certificate_due) = (false, Instant::now());
        loop {
            schedule.begin();
            let finding = Box::pin(link.check()).await;
            has_answered |= finding.is_answer();
            let mut certificate = None;
            if !finding.is_answer() {
                // It may come back with a new one.
                certificate_due = Instant::now();
            } else if certificate_due <= Instant::now() {
                certificate = Box::pin(link.certificate(&member.name)).await;
                certificate_due = Instant::now() + schedule.slow(CERTIFICATES_EVERY);
            }
            self.publish(|checks| {
                let slot = checks.members.list.iter_mut().find(|check| is_of(check, member));
                slot.is_some_and(|slot| {
                    let certificate = certificate.or_else(|| slot.certificate.clone());
                    set(&mut slot.finding, finding) | set(&mut slot.certificate, certificate)
                })
            });
            // A managed cluster's members never answer, and a fleet may have thousands.
            if schedule.due(if has_answered { schedule.interval } else { schedule.retry() }).await {
                certificate_due = Instant::now();
            }
        }
    }
}

fn is_of(check: &MemberCheck, member: &Member) -> bool {
    check.name == member.name && check.address == member.address
}

fn carried_over(member: &Member, before: &[MemberCheck]) -> MemberCheck {
    before.iter().find(|check| is_of(check, member)).cloned().unwrap_or_else(|| MemberCheck {
        name: member.name.clone(),
        address: member.address.clone(),
        finding: match member.address {
            Some(_) => Finding::default(),
            None => Finding::unknown("its node has no IP address"),
        },
        certificate: None,
    })
}
