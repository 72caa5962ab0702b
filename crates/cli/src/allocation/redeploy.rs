//! `berth allocation resize` and `berth allocation move`.

use anyhow::{Context, Result, ensure};
use berth_client::Manifests;
use berth_model::listed;
use berth_proto::v1;

use super::{Target, held};
use crate::allocate::{HoldFlags, PlacementFlags, place};
use crate::decision;
use crate::demand::{self, ComponentFlags, Demand};
use crate::exit::Exit;
use crate::output::{Output, warn};
use crate::session::{Session, rpc};

#[derive(clap::Args, Debug)]
pub struct Resize {
    #[command(flatten)]
    target: Target,
    /// The component that the flags change [default: the only one]
    #[arg(long, conflicts_with = "files")]
    component: Option<String>,
    /// Every pod is replaced, as for a new image, even at the same size
    #[arg(long)]
    rollout: bool,
    /// Declare the replicas and requests that its pods have now
    #[arg(long, conflicts_with_all = ["component", "rollout", "files", "ComponentFlags", "pod_overhead", "hold"])]
    to_observed: bool,
    #[command(flatten)]
    hold_flags: HoldFlags,
    #[command(flatten)]
    demand: Demand,
}

#[derive(clap::Args, Debug)]
pub struct Move {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    hold_flags: HoldFlags,
    #[command(flatten)]
    placement: PlacementFlags,
}

impl Resize {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Demand { files, count_max_replicas, shape, pod_overhead } = self.demand;
        let is_reshaped = shape != ComponentFlags::default();
        ensure!(
            is_reshaped
                || self.rollout
                || self.to_observed
                || !files.is_empty()
                || !pod_overhead.is_empty(),
            "nothing to change: give -f, or flags such as --cpu and --replicas"
        );
        let (manifests, id) = (Manifests::read(&files)?, self.target.id(berth).await?);
        let mut components = Vec::new();
        if files.is_empty() && !self.to_observed {
            let request = v1::GetAllocationRequest { id: id.clone() };
            let reply = berth.call(request, rpc!(allocator.get_allocation)).await?;
            components = reply.allocation.unwrap_or_default().components;
        }
        if is_reshaped {
            shape.apply(choose(&mut components, self.component)?);
        }
        let request = v1::ResizeAllocationRequest {
            id,
            components,
            manifests: manifests.text(),
            pod_overhead: pod_overhead.into_iter().collect(),
            hold_ttl: self.hold_flags.hold.ttl(),
            rollout: self.rollout,
            count_max_replicas,
            to_observed: self.to_observed,
            dry_run: self.hold_flags.dry_run,
            request_id: self.hold_flags.request_id()?,
        };
        let reply = berth.attempt(request, rpc!(allocator.resize_allocation)).await;
        let refused = |decision, warnings, warning_details| v1::ResizeAllocationResponse {
            warning_details,
            allocation: None,
            decision,
            warnings,
        };
        let reply =
            decision::or_refusal(berth, reply, refused).await.map_err(|e| manifests.locate(e))?;
        warn(&reply.warnings);
        let decision = reply.decision.clone().unwrap_or_default();
        let resized = reply.allocation.as_ref().filter(|_| !self.hold_flags.dry_run);
        out.show(&reply, resized.map(|a| &a.id), || match resized {
            Some(a) => vec![held("Resized", a, &decision), demand::table(&a.components, out)],
            None => decision::explained(&decision, true, out),
        })?;
        Ok(if resized.is_some() { Exit::Done } else { decision.outcome().into() })
    }
}

fn choose(components: &mut [v1::Component], name: Option<String>) -> Result<&mut v1::Component> {
    let names = listed(components.iter().map(|component| &component.name));
    let chosen = match (name, components) {
        (None, [only]) => Some(only),
        (name, all) => all.iter_mut().find(|component| Some(&component.name) == name.as_ref()),
    };
    chosen.with_context(|| format!("give --component with one of: {names}"))
}

impl Move {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let request = v1::AllocateRequest {
            replaces: self.target.id(berth).await?,
            inherit: true,
            ..self.placement.request(&self.hold_flags)?
        };
        place(berth, out, request, &Manifests::default()).await
    }
}
