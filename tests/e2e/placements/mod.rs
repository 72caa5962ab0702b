//! Placements, through the built programs. Their rules are tested in the scheduler's crate.

mod api;
mod failover;
mod regions;
mod spreading;
mod starvation;
mod survival;
mod tokens;

use anyhow::{Result, ensure};
use berth_proto::v1::*;
use berth_testkit::eventually;
use tonic::{Code, Status};

use crate::calls::component;
use crate::deployment::Berth;

const IMPATIENT: (&str, &str) = ("BERTH_QUEUE_PATIENCE", "0s");

/// Of one pod.
pub fn cores(cpu: &str) -> PlacementSpec {
    PlacementSpec { components: vec![component(1, cpu, "64Mi")], ..Default::default() }
}

fn parts(name: &str) -> (String, String) {
    let (tenant, name) = name.split_once('/').unwrap_or(("", name));
    (tenant.into(), name.into())
}

/// Its `name` is written as `ml/train`.
pub fn asking(name: &str, spec: PlacementSpec) -> ApplyPlacementRequest {
    let (tenant, name) = parts(name);
    ApplyPlacementRequest { tenant, name, spec: Some(spec), ..Default::default() }
}

fn name_of(placement: &Placement) -> String {
    format!("{}/{}", placement.tenant, placement.name)
}

fn saved_nodes(placement: &Placement) -> Vec<String> {
    placement.saved_room.iter().flat_map(|it| &it.nodes).map(|it| it.name.clone()).collect()
}

#[track_caller]
fn assert_is_saved_for_another(answer: Result<Allocation, Status>) {
    let status = answer.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert!(status.message().contains("room that is saved for"), "{status}");
}

impl Berth {
    pub async fn try_apply(
        &self,
        request: ApplyPlacementRequest,
    ) -> Result<ApplyPlacementResponse, Status> {
        Ok(self.client.placements().apply_placement(request).await?.into_inner())
    }

    pub async fn apply(&self, name: &str, spec: PlacementSpec) -> Result<Placement, Status> {
        Ok(self.try_apply(asking(name, spec)).await?.placement.unwrap())
    }

    pub async fn placement(&self, name: &str) -> Result<Placement, Status> {
        let (tenant, name) = parts(name);
        let request = GetPlacementRequest { tenant, name, ..Default::default() };
        Ok(self.client.placements().get_placement(request).await?.into_inner().placement.unwrap())
    }

    /// Returns whether there was one.
    pub async fn delete_placement(&self, name: &str) -> Result<bool, Status> {
        let (tenant, name) = parts(name);
        let request = DeletePlacementRequest { tenant, name, ..Default::default() };
        Ok(self.client.placements().delete_placement(request).await?.into_inner().existed)
    }

    /// Every page of them.
    pub async fn placements(
        &self,
        mut request: ListPlacementsRequest,
    ) -> Result<Vec<Placement>, Status> {
        let mut all = Vec::new();
        loop {
            let page = self.client.placements().list_placements(request.clone()).await?;
            let page = page.into_inner();
            all.extend(page.placements);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn queue(&self) -> Result<Vec<Placement>, Status> {
        self.placements(ListPlacementsRequest { queued: true, ..Default::default() }).await
    }

    pub async fn placement_comes_to(
        &self,
        name: &str,
        is_so: impl Fn(&Placement) -> bool,
    ) -> Result<Placement> {
        eventually(async || {
            let placement = self.placement(name).await?;
            ensure!(is_so(&placement), "{placement:?}");
            Ok(placement)
        })
        .await
    }

    pub async fn placement_becomes(&self, name: &str, state: PlacementState) -> Result<Placement> {
        self.placement_comes_to(name, |it| it.state() == state).await
    }

    pub async fn is_nominated(&self, name: &str) -> Result<Placement> {
        self.placement_comes_to(name, |it| !it.saved_room.is_empty()).await
    }
}
