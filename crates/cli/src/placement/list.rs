//! `berth placement list`, once or as a watch, and `berth queue`.

use std::num::NonZeroUsize;

use anyhow::Result;
use berth_proto::v1;

use super::Name;
use crate::exit::Exit;
use crate::flags::api_enum;
use crate::output::{ApiEnum, Output, Table, WatchTable, age, note};
use crate::session::{Session, rpc};

pub(crate) const QUEUE_EXAMPLES: &str = "\
The order is priority, then the tenant with the least of the fleet for its share, then age. \
`berth placement get` says why one waits, as does -o wide.

Examples:
  berth queue
  berth queue --tenant ml -o wide";

#[derive(clap::Args, Debug)]
pub struct List {
    /// Only this tenant's
    #[arg(long, default_value = "", hide_default_value = true)]
    tenant: String,
    /// Only those on this cluster
    #[arg(long, default_value = "", hide_default_value = true, conflicts_with = "watch")]
    cluster: String,
    /// Only those in this state; may be repeated
    #[arg(long = "state", value_parser = api_enum::<v1::PlacementState>())]
    #[arg(value_delimiter = ',', value_name = "STATE")]
    states: Vec<v1::PlacementState>,
    /// At most this many
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Then show each one as it changes, until interrupted
    #[arg(long, short)]
    watch: bool,
}

#[derive(clap::Args, Debug)]
pub struct Queue {
    /// Only this tenant's, with their positions in the whole queue
    #[arg(long, default_value = "", hide_default_value = true)]
    tenant: String,
    /// At most this many
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: NonZeroUsize,
}

fn priority(placement: &v1::Placement) -> i32 {
    placement.spec.as_ref().map_or(0, |spec| spec.priority)
}

fn clusters(placement: &v1::Placement) -> String {
    let is_leaving =
        |cluster: &String| placement.moves.iter().any(|it| it.from_cluster == *cluster);
    let each = placement
        .clusters
        .iter()
        .map(|it| format!("{it}{}", if is_leaving(it) { "(leaving)" } else { "" }));
    Vec::from_iter(each).join(",")
}

fn position(placement: &v1::Placement) -> String {
    Some(placement.queue_position).filter(|it| *it > 0).map(|it| it.to_string()).unwrap_or_default()
}

fn show(
    reply: &v1::ListPlacementsResponse,
    out: Output,
    if_empty: &str,
    columns: impl FnOnce(Table<'_, v1::Placement>) -> Table<'_, v1::Placement>,
) -> Result<Exit> {
    let all = &reply.placements;
    let table = || vec![columns(Table::of(all, out)).wide("MESSAGE", |it| &it.message).render()];
    out.show(reply, all.iter().map(|it| Name::of(it).to_string()), table)?;
    match reply.next_page_token.is_empty() {
        true => out.remark_on_list(all.len(), "", if_empty),
        false => note(&format!("These are the first {}. Raise --limit for more.", all.len())),
    }
    Ok(Exit::Done)
}

impl List {
    async fn fetch(&self, berth: &Session) -> Result<v1::ListPlacementsResponse> {
        let request = v1::ListPlacementsRequest {
            tenant: self.tenant.clone(),
            cluster: self.cluster.clone(),
            states: self.states.iter().copied().map(Into::into).collect(),
            ..Default::default()
        };
        berth.list(request, self.limit, rpc!(placements.list_placements)).await
    }

    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        if self.watch {
            return self.follow(berth, out).await;
        }
        show(&self.fetch(berth).await?, out, "No placements found.", |table| {
            table
                .column("PLACEMENT", Name::of)
                .column("STATE", |it| it.state().text())
                .column("CLUSTERS", clusters)
                .spare("PRIORITY", priority)
                .spare("POSITION", position)
                .spare("AGE", |it| age(it.create_time))
                .wide("OWNER", |it| &it.owner)
        })
    }

    async fn follow(self, berth: &Session, out: Output) -> Result<Exit> {
        let request =
            v1::WatchPlacementsRequest { tenant: self.tenant.clone(), ..Default::default() };
        let (mut table, mut has_listed) =
            (WatchTable::new([("PLACEMENT", 20), ("STATE", 8), ("CLUSTERS", 8)]), false);
        let each = async |message: v1::WatchPlacementsResponse| {
            let mut placements = Vec::new();
            // Listing only once the watch has begun leaves no gap between the two.
            if !std::mem::replace(&mut has_listed, true) {
                placements = self.fetch(berth).await?.placements;
            }
            placements.extend(
                message
                    .placement
                    .filter(|it| self.states.is_empty() || self.states.contains(&it.state())),
            );
            placements.iter().try_for_each(|it| {
                let name = Name::of(it).to_string();
                out.show_event(it, &name, || table.row([&name, &it.state().text(), &clusters(it)]))
            })
        };
        berth.watch(request, rpc!(placements.watch_placements), each).await
    }
}

impl Queue {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request =
            v1::ListPlacementsRequest { tenant: self.tenant, queued: true, ..Default::default() };
        let reply = berth.list(request, Some(self.limit), rpc!(placements.list_placements)).await?;
        let waits_for = |it: &v1::Placement| match it.wait_reason() {
            v1::WaitReason::NeverFits => "(never fits)".into(),
            v1::WaitReason::Suspension => "resume".into(),
            v1::WaitReason::FailoverPaused => "(failover paused)".into(),
            reason => reason.text(),
        };
        show(&reply, out, "No placement waits.", |table| {
            table
                .column("POSITION", position)
                .column("PLACEMENT", Name::of)
                .column("PRIORITY", priority)
                .column("WAITS FOR", waits_for)
                .spare("WAITED", |it| age(it.queue_time))
                .spare("SAVED ON", |it| {
                    Vec::from_iter(it.saved_room.iter().map(|it| &*it.cluster)).join(",")
                })
        })
    }
}
