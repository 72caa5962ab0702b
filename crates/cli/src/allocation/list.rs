//! `berth allocation list`, once or as a watch.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use berth_proto::v1;

use super::{LIVE, pods};
use crate::exit::Exit;
use crate::flags::{Scope, api_enum};
use crate::output::{Output, WatchTable, age, pairs, time};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct List {
    #[command(flatten)]
    scope: Scope,
    /// Only those in this state; may be repeated
    #[arg(long = "state", value_parser = api_enum::<v1::AllocationState>())]
    #[arg(value_delimiter = ',', value_name = "STATE")]
    states: Vec<v1::AllocationState>,
    /// Those that have ended too
    #[arg(long, short = 'A', conflicts_with = "states")]
    all: bool,
    /// Only those that have ended and still have pods
    #[arg(long, conflicts_with = "watch")]
    left_behind: bool,
    /// Only those whose pods take more or less than was declared
    #[arg(long, conflicts_with_all = ["left_behind", "watch"])]
    drifted: bool,
    /// At most this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Then show each one as it changes or ends, until interrupted
    #[arg(long, short)]
    watch: bool,
}

impl List {
    async fn fetch(&self, berth: &Session) -> Result<v1::ListAllocationsResponse> {
        let is_usual = self.states.is_empty() && !self.all && !self.left_behind;
        let states = if is_usual { &LIVE } else { &self.states[..] };
        let request = v1::ListAllocationsRequest {
            cluster: self.scope.cluster.clone(),
            pool: self.scope.pool.clone(),
            tenant: self.scope.tenant.clone(),
            application: self.scope.application.clone(),
            states: states.iter().copied().map(Into::into).collect(),
            left_behind: self.left_behind,
            drifted: self.drifted,
            ..Default::default()
        };
        let reply = berth.list(request, self.limit, rpc!(allocator.list_allocations)).await?;
        let is_ignored = self.drifted && reply.allocations.iter().any(|it| it.observed.is_none());
        ensure!(!is_ignored, "the server is of a release that does not know about drift");
        Ok(reply)
    }

    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        if self.watch {
            return self.follow(berth, out).await;
        }
        let reply = self.fetch(berth).await?;
        let has_notes = reply.allocations.iter().any(|a| !pods::notes(a).is_empty());
        out.show_list(
            &reply,
            "No allocations found.",
            |a| &a.id,
            |table| {
                let table = table
                    .column("ID", |a| &a.id)
                    .column("APPLICATION", |a| &a.application)
                    .column("CLUSTER", |a| &a.cluster)
                    .spare("STATE", pods::status)
                    .spare("PODS", pods::in_short)
                    .spare("AGE", |a| age(a.create_time))
                    .wide("REQUESTED", |a| {
                        a.observed.iter().map(|it| pairs(&it.requests)).collect::<String>()
                    })
                    .wide("TENANT", |a| &a.tenant)
                    .wide("NAMESPACE", |a| &a.namespace)
                    .wide("POOL", |a| &a.pool)
                    .wide("HELD UNTIL", |a| time(a.hold_expire_time));
                if has_notes { table.spare("NOTES", pods::notes) } else { table }
            },
        )
    }

    async fn follow(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::WatchAllocationsRequest {
            cluster: self.scope.cluster.clone(),
            pool: self.scope.pool.clone(),
            tenant: self.scope.tenant.clone(),
            application: self.scope.application.clone(),
            resume_token: String::new(),
        };
        let mut table = WatchTable::new([
            ("ID", 36),
            ("APPLICATION", 12),
            ("CLUSTER", 10),
            ("STATE", 8),
            ("PODS", 4),
        ]);
        let mut has_listed = false;
        let each = async |message: v1::WatchAllocationsResponse| {
            let mut allocations = Vec::new();
            // Listing only once the watch has begun leaves no gap between the two.
            if !std::mem::replace(&mut has_listed, true) {
                allocations.extend(self.fetch(berth).await?.allocations.into_iter().rev());
            }
            let is_wanted =
                |a: &v1::Allocation| self.states.is_empty() || self.states.contains(&a.state());
            allocations.extend(message.allocation.filter(is_wanted));
            allocations.iter().try_for_each(|a| {
                out.show_event(a, &a.id, || {
                    table.row([
                        &a.id,
                        &a.application,
                        &a.cluster,
                        &pods::status(a),
                        &pods::in_full(a),
                    ])
                })
            })
        };
        berth.watch(request, rpc!(allocator.watch_allocations), each).await
    }
}
