//! `berth cluster drain` and `berth cluster delete`, and where they send the allocations.

use anyhow::Result;
use berth_proto::v1;
use prost::Message;

use crate::exit::Exit;
use crate::flags::Hold;
use crate::output::{Output, Table, allocation_label, counted, note, sentence, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Drain {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    hold: Hold,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args, Debug)]
pub struct Delete {
    /// The cluster's name
    name: String,
    /// Place its live allocations elsewhere, and fail those that fit nowhere
    #[arg(long)]
    reassign: bool,
}

impl Drain {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Self { name, hold, dry_run } = self;
        let headline = match dry_run {
            true => format!("Would put {name} into maintenance."),
            false => format!("{name} is in maintenance."),
        };
        let (hold_ttl, request_id) = (hold.ttl(), new_request_id()?);
        let request =
            v1::DrainClusterRequest { name, hold_ttl, dry_run, request_id, ..Default::default() };
        let read = async |page_token| {
            let request = v1::DrainClusterRequest { page_token, ..request.clone() };
            berth.call(request, rpc!(clusters.drain_cluster)).await
        };
        let reply = all_pages(read, |reply| &mut reply.next_page_token).await?;
        report(out, &reply, &reply.reassignments, &reply.environments, headline)
    }
}

impl Delete {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let (Self { name, reassign }, request_id) = (self, new_request_id()?);
        let headline = format!("Deleted {name}.");
        let request = v1::DeleteClusterRequest { name, reassign, request_id, ..Default::default() };
        let read = async |page_token| {
            let request = v1::DeleteClusterRequest { page_token, ..request.clone() };
            berth.call(request, rpc!(clusters.delete_cluster)).await
        };
        let reply = all_pages(read, |reply| &mut reply.next_page_token).await?;
        warn(&reply.warnings);
        report(out, &reply, &reply.reassignments, &reply.environments, headline)
    }
}

/// Merging a page into those before it adds to their lists.
async fn all_pages<R: Message + Default>(
    read: impl AsyncFn(String) -> Result<R>,
    next_page_token: fn(&mut R) -> &mut String,
) -> Result<R> {
    let mut reply = read(String::new()).await?;
    while !next_page_token(&mut reply).is_empty() {
        let page = read(std::mem::take(next_page_token(&mut reply))).await?;
        reply.merge(&*page.encode_to_vec())?;
    }
    Ok(reply)
}

fn label(reassignment: &v1::Reassignment) -> String {
    let old = reassignment.allocation.clone().unwrap_or_default();
    allocation_label(&old.id, &old.tenant, &old.application)
}

fn report(
    out: Output,
    reply: &impl Message,
    all: &[v1::Reassignment],
    environments: &[v1::Environment],
    mut headline: String,
) -> Result<Exit> {
    let moved: Vec<_> = all.iter().filter_map(|r| Some((r, r.replacement.as_ref()?))).collect();
    let stuck: Vec<_> = all.iter().filter(|r| r.replacement.is_none()).collect();
    if !all.is_empty() {
        let total = counted(all.len(), "allocation");
        headline += &format!(" There is room elsewhere for {} of its {total}.", moved.len());
    }
    for reassignment in all {
        for warning in &reassignment.warnings {
            note(&format!("warning: {}: {warning}", label(reassignment)));
        }
    }
    out.show(reply, moved.iter().map(|(_, new)| &new.id), || {
        let mut moves = Table::of(&moved, out)
            .column("APPLICATION", |(old, _)| label(old))
            .column("TO", |(_, new)| &new.cluster);
        if moved.iter().any(|(_, new)| !new.id.is_empty()) {
            moves = moves.spare("NEW ALLOCATION", |(_, new)| &new.id);
        }
        let moves =
            moves.wide("OLD ALLOCATION", |(r, _)| r.allocation.as_ref().map_or("", |old| &old.id));
        let refusals = Table::of(&stuck, out)
            .column("APPLICATION", |r| label(r))
            .folded("WHY NOT", |r| &r.message);
        let mut parts = vec![sentence(headline), moves.render(), refusals.render()];
        if !environments.is_empty() {
            parts.push(sentence(
                "Berth moves no data. These are for their owners to move, with `berth env move`:",
            ));
            parts.push(crate::env::columns(Table::of(environments, out)).render());
        }
        parts
    })?;
    Ok(if stuck.is_empty() { Exit::Done } else { Exit::NothingFits })
}
