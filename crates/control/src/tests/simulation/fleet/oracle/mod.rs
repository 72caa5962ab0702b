//! Judges each change in the placements by the manual.
//!
//! Where the manual leaves a doubt, it keeps two bounds. What Berth did is judged by the generous
//! one, and what Berth left undone by the one that is sure.

mod failover;
mod gains;
mod health;
mod losses;
mod rest;
mod room;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;

use anyhow::{Context, Result, ensure};
use berth_model::{AllocationId, Timestamp};

use self::health::Site;
use super::calls::Call;
use super::cluster::Traits;
use super::events::Event;
use super::shown::{Listing, Shown};
use super::spec::{Spec, TENANTS};
use crate::tests::simulation::events::Events;
use crate::tests::simulation::leader::NOW;

pub struct Oracle {
    pub sites: Vec<Site>,
    pub listing: Listing,
    pub events: Events<Event>,
    records: BTreeMap<usize, Record>,
    quotas: [Option<usize>; TENANTS],
    /// By allocation, when the newest pod was made that had been reported before it.
    newest_earlier_pods: BTreeMap<AllocationId, Option<Timestamp>>,
    /// When the brake was last on for certain, in this term.
    braked: Option<Timestamp>,
    /// Since when the brake has been off for certain.
    calm_since: Timestamp,
    term_start: Timestamp,
    /// In this term.
    failover_starts: Vec<Timestamp>,
}

/// What is remembered of a placement.
#[derive(Default)]
struct Record {
    spec: Spec,
    /// Of its last requested move.
    destination: Option<usize>,
    /// The clusters that it has left by a move, until its pods there have gone.
    left: BTreeSet<usize>,
    /// Those that it has left by a failover, until they have been healthy for long enough.
    fled: BTreeSet<usize>,
    /// The clusters that it has lost in any way.
    lost: BTreeSet<usize>,
    /// By cluster, when a move there was last abandoned. A change of the spec clears it.
    abandoned: BTreeMap<usize, Timestamp>,
}

/// What became of one placement, from one listing to the next.
#[derive(Clone, Copy)]
struct Change<'a> {
    number: usize,
    spec: Spec,
    /// The same, unless the call changed it.
    old_spec: Spec,
    before: &'a Shown,
    after: &'a Shown,
    call: Option<Call>,
    preempted: &'a [AllocationId],
    /// The whole listing before.
    earlier: &'a Listing,
}

impl Oracle {
    pub fn new(fleet: &[(usize, Traits)]) -> Self {
        Self {
            sites: fleet.iter().map(|(cores, traits)| Site::new(*cores, *traits)).collect(),
            listing: Listing::new(),
            events: Events::default(),
            records: BTreeMap::new(),
            quotas: [None; TENANTS],
            newest_earlier_pods: BTreeMap::new(),
            braked: None,
            calm_since: NOW.get(),
            term_start: NOW.get(),
            failover_starts: Vec::new(),
        }
    }

    pub fn spec(&self, number: usize) -> Spec {
        self.records[&number].spec
    }

    pub fn allows(&self, spec: &Spec, cluster: usize) -> bool {
        !spec.needs_gold || self.sites[cluster].traits.is_gold
    }

    fn record(&mut self, number: usize) -> &mut Record {
        self.records.entry(number).or_default()
    }

    fn accept(&mut self, call: Call) {
        match call {
            Call::Apply(number, spec) => self.record(number).spec = spec,
            Call::Delete(number, _) => drop(self.records.remove(&number)),
            Call::Move { number, to, .. } => self.record(number).destination = to,
            Call::Drain(cluster) => self.sites[cluster].is_drained = true,
            Call::Activate(cluster) => self.sites[cluster].is_drained = false,
            Call::Relabel(cluster, traits) => self.sites[cluster].traits = traits,
            Call::SetQuota(tenant, cores) => self.quotas[tenant] = Some(cores),
            Call::Cancel(..) | Call::Release(..) | Call::ReportFailure(..) => {}
        }
    }

    /// `call` is the one that has taken effect since the last listing, if any has.
    pub fn judge(
        &mut self,
        listing: Listing,
        call: Option<Call>,
        preempted: &[AllocationId],
    ) -> Result<()> {
        let old_specs = BTreeMap::from_iter(self.records.iter().map(|(it, own)| (*it, own.spec)));
        call.into_iter().for_each(|call| self.accept(call));
        let (earlier, blank) = (&replace(&mut self.listing, listing.clone()), Shown::default());
        ensure!(listing.keys().eq(self.records.keys()), "not the placements that were applied");
        for part in listing.values().flat_map(|it| &it.parts) {
            let newest = self.sites[part.cluster].pods.iter().map(|it| it.create_time).max();
            self.newest_earlier_pods.entry(part.id).or_insert(newest);
        }
        for (&number, after) in &listing {
            let (spec, before) = (self.spec(number), earlier.get(&number).unwrap_or(&blank));
            let old_spec = old_specs.get(&number).copied().unwrap_or(spec);
            let change = Change { number, spec, old_spec, before, after, call, preempted, earlier };
            if spec != old_spec {
                self.record(number).abandoned.clear();
            }
            (self.check_losses(change))
                .and_then(|()| self.check_gains(change))
                .and_then(|()| self.check_starts(change))
                .with_context(|| format!("p{number} was {before:?}"))?;
        }
        self.check_promises(earlier)
    }

    pub fn describe(&self) -> String {
        let sites = self.sites.iter().enumerate().map(|(index, it)| format!("c{index}: {it:?}"));
        let placements = self.listing.iter().map(|(number, shown)| {
            format!("p{number}: {:?}: {shown:?}", self.records.get(number).map(|it| it.spec))
        });
        Vec::from_iter(sites.chain(placements)).join("\n")
    }
}
