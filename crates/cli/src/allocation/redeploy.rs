//! `berth allocation resize` and `berth allocation move`.

use anyhow::{Context, Result, ensure};
use berth_model::listed;
use berth_proto::v1;

use super::{Target, held};
use crate::allocate::{Placement, Terms, place};
use crate::decision;
use crate::demand::{self, Demand, Shape};
use crate::exit::Exit;
use crate::manifests::Manifests;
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
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    demand: Demand,
}

#[derive(clap::Args, Debug)]
pub struct Move {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    placement: Placement,
}

impl Resize {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let Demand { files, shape, pod_overhead } = self.demand;
        let is_reshaped = shape != Shape::default();
        ensure!(
            is_reshaped || self.rollout || !files.is_empty() || !pod_overhead.is_empty(),
            "nothing to change: give -f, or flags such as --cpu and --replicas"
        );
        let (manifests, id) = (Manifests::read(&files)?, self.target.id(berth).await?);
        let mut components = Vec::new();
        if files.is_empty() {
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
            hold_ttl: self.terms.hold.ttl(),
            rollout: self.rollout,
            dry_run: self.terms.dry_run,
            request_id: self.terms.request_id()?,
        };
        let reply = match berth.attempt(request, rpc!(allocator.resize_allocation)).await {
            Ok(reply) => reply,
            Err(status) => {
                let decision = decision::behind(berth, &status).await;
                let decision = decision.map_err(|error| manifests.locate(error))?;
                let warnings = decision.warnings.clone();
                v1::ResizeAllocationResponse {
                    allocation: None,
                    decision: Some(decision),
                    warnings,
                }
            }
        };
        warn(&reply.warnings);
        let decision = reply.decision.clone().unwrap_or_default();
        let resized = reply.allocation.as_ref().filter(|_| !self.terms.dry_run);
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
            ..self.placement.request(&self.terms)?
        };
        place(berth, out, request, &Manifests::default()).await
    }
}
