//! A simulation's results in words and tables.

use berth_proto::v1::{Displacement, SimulateFleetResponse as Reply, SimulatedPlacement};

use crate::output::{Output, Table, allocation_label, counted, qualified, sentence};

/// The rows of each table, and the clusters in a sentence, without `-o wide`.
const ROWS: usize = 20;
const NAMES: usize = 3;

fn application(it: &Displacement) -> String {
    allocation_label(&it.allocation_id, &it.tenant, &it.application)
}

/// A table of the first of `count` items under its title, and how many are left out.
fn section<'a, T>(
    title: &str,
    (items, count): (&'a [T], i32),
    out: Output,
    columns: impl FnOnce(Table<'a, T>) -> Table<'a, T>,
) -> String {
    let shown = &items[..items.len().min(if out == Output::Wide { usize::MAX } else { ROWS })];
    if shown.is_empty() {
        return String::new();
    }
    let rest = match usize::try_from(count).unwrap_or(0).saturating_sub(shown.len()) {
        0 => String::new(),
        more if shown.len() < items.len() => format!("\nAnd {more} more: see -o wide."),
        more => format!("\nAnd {more} more."),
    };
    format!("{}\n{}{rest}", sentence(title), columns(Table::of(shown, out)).render())
}

fn stranded(title: &str, reply: &Reply, out: Output) -> String {
    section(title, (&reply.stranded_allocations, reply.stranded), out, |table| {
        (table.column("APPLICATION", application).wide("ALLOCATION", |it| &it.allocation_id))
            .column("FROM", |it| &it.from_cluster)
            .folded("WHY", |it| it.message.strip_prefix("nothing fits: ").unwrap_or(&it.message))
    })
}

fn placements(title: &str, all: (&[SimulatedPlacement], i32), header: &str, out: Output) -> String {
    section(title, all, out, |table| {
        let table = table.column("PLACEMENT", |it| qualified(&it.tenant, &it.name));
        table.folded(header, |it| it.clusters.join(", "))
    })
}

fn summary(reply: &Reply) -> String {
    let Reply { displaced, stranded, untried, admitted, waiting, lost_clusters: lost, .. } = reply;
    let mut parts = Vec::new();
    if reply.added_nodes > 0 {
        parts.push(format!("{} would join.", counted(reply.added_nodes, "node")));
    }
    if !lost.is_empty() {
        let lost =
            if lost.len() > NAMES { counted(lost.len(), "cluster") } else { lost.join(", ") };
        let outcome = match (displaced, stranded, untried) {
            (0, ..) => String::new(),
            (_, 0, 0) => ", and strands none".into(),
            _ => format!(", and strands {stranded}"),
        };
        parts.push(format!(
            "Losing {lost} displaces {}{outcome}.",
            counted(displaced, "allocation")
        ));
    }
    match admitted + waiting {
        0 if lost.is_empty() => parts.push("No placement is waiting for room.".into()),
        0 => {}
        _ if *admitted == 0 => parts.push(format!("{} would wait.", counted(waiting, "placement"))),
        _ => parts.push(format!(
            "{} would be admitted, and {waiting} would wait.",
            counted(admitted, "waiting placement")
        )),
    }
    if reply.is_incomplete {
        let what = if *untried > 0 {
            format!("{untried} of the displaced")
        } else {
            "all waiting placements".into()
        };
        parts.push(format!("The work limit was reached before {what} had been tried."));
    }
    parts.join(" ")
}

pub(super) fn one(reply: &Reply, out: Output) -> Vec<String> {
    let moved = (&reply.moved_allocations[..], reply.displaced - reply.stranded - reply.untried);
    let moved = section("Fit elsewhere:", moved, out, |table| {
        (table.column("APPLICATION", application).wide("ALLOCATION", |it| &it.allocation_id))
            .column("FROM", |it| &it.from_cluster)
            .column("TO", |it| &it.to_cluster)
            .if_any("VOLUMES", |it| if it.has_volumes { "left behind" } else { "" }.into())
    });
    vec![
        sentence(summary(reply)),
        stranded("Fit nowhere:", reply, out),
        moved,
        placements("Admitted:", (&reply.admitted_placements, reply.admitted), "CLUSTERS", out),
        placements("Preempted:", (&reply.preempted_placements, reply.preempted), "LOSES", out),
        section("Would wait:", (&reply.waiting_placements, reply.waiting), out, |table| {
            let table = table.column("PLACEMENT", |it| qualified(&it.tenant, &it.name));
            table.folded("WHY", |it| &it.message)
        }),
    ]
}

/// `losses` are by selector.
pub(super) fn each(losses: &[(String, Reply)], out: Output) -> Vec<String> {
    let any = |count: i32| if count > 0 { count.to_string() } else { String::new() };
    let table = Table::of(losses, out)
        .column("LOSS", |(lose, _)| lose)
        .column("CLUSTERS", |(_, it)| it.lost_clusters.len())
        .column("DISPLACED", |(_, it)| it.displaced)
        .column("STRANDED", |(_, it)| it.stranded)
        .if_any("ADMITTED", |(_, it)| any(it.admitted))
        .if_any("PREEMPTED", |(_, it)| any(it.preempted))
        .if_any("WORK LIMIT", |(_, it)| match it.is_incomplete {
            true => format!("reached, {} untried", it.untried),
            false => String::new(),
        });
    let details =
        losses.iter().map(|(lose, it)| stranded(&format!("Fit nowhere without {lose}:"), it, out));
    [table.render()].into_iter().chain(details).collect()
}
