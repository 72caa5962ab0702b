//! Short forms of the calls on `eu`'s node groups and life cycle.

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use berth_proto::v1::lifecycle_service_client::LifecycleServiceClient;
use berth_proto::v1::node_group_service_client::NodeGroupServiceClient;
use berth_proto::v1::*;
use berth_proto::{Channel, json_to_struct};
use berth_testkit::eventually;
use serde_json::Value;
use tonic::Status;

use super::rig::Rig;
use crate::calls::refusal;

pub fn eu() -> String {
    "eu".into()
}

pub fn fields(object: Value) -> Option<prost_types::Struct> {
    Some(json_to_struct(object.as_object().unwrap().clone()))
}

pub fn group(name: &str, replicas: i32) -> NodeGroup {
    NodeGroup { name: name.into(), replicas: Some(replicas), ..Default::default() }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Status>, reason: &str, words: &str) {
    let message = result.as_ref().unwrap_err().message().to_owned();
    assert_eq!(refusal(result).1, reason, "{message}");
    assert!(message.contains(words), "{words:?} is not in {message:?}");
}

impl Rig {
    pub fn groups(&self) -> NodeGroupServiceClient<Channel> {
        NodeGroupServiceClient::new(self.berth.client.channel())
    }

    pub fn life(&self) -> LifecycleServiceClient<Channel> {
        LifecycleServiceClient::new(self.berth.client.channel())
    }

    pub async fn patch_settings(&self, patch: Value) -> Result<MachineSettings, Status> {
        let request = PatchMachineSettingsRequest {
            cluster: eu(),
            patch: fields(patch),
            ..Default::default()
        };
        Ok(self.groups().patch_machine_settings(request).await?.into_inner().settings.unwrap())
    }

    pub async fn settings(&self) -> Result<MachineSettings> {
        let request = GetMachineSettingsRequest { cluster: eu() };
        Ok(self.groups().get_machine_settings(request).await?.into_inner().settings.unwrap())
    }

    pub async fn create(&self, group: NodeGroup) -> Result<NodeGroup, Status> {
        let request =
            CreateNodeGroupRequest { cluster: eu(), node_group: Some(group), ..Default::default() };
        Ok(self.groups().create_node_group(request).await?.into_inner().node_group.unwrap())
    }

    pub async fn get(&self, name: &str) -> Result<NodeGroup, Status> {
        let request = GetNodeGroupRequest { cluster: eu(), name: name.into() };
        Ok(self.groups().get_node_group(request).await?.into_inner().node_group.unwrap())
    }

    /// A page of one at a time.
    pub async fn list(&self) -> Result<Vec<NodeGroup>, Status> {
        let mut request =
            ListNodeGroupsRequest { cluster: eu(), page_size: 1, ..Default::default() };
        let mut all = Vec::new();
        loop {
            let page = self.groups().list_node_groups(request.clone()).await?.into_inner();
            all.extend(page.node_groups);
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    pub async fn patch(&self, name: &str, patch: Value) -> Result<PatchNodeGroupResponse, Status> {
        let request = PatchNodeGroupRequest {
            cluster: eu(),
            name: name.into(),
            patch: fields(patch),
            ..Default::default()
        };
        Ok(self.groups().patch_node_group(request).await?.into_inner())
    }

    pub async fn delete(&self, name: &str, request_id: &str) -> Result<Vec<String>, Status> {
        let request = DeleteNodeGroupRequest {
            cluster: eu(),
            name: name.into(),
            request_id: request_id.into(),
        };
        Ok(self.groups().delete_node_group(request).await?.into_inner().warnings)
    }

    pub async fn machines(&self, name: &str) -> Result<Vec<NodeGroupNode>, Status> {
        let request =
            ListNodeGroupNodesRequest { cluster: eu(), name: name.into(), ..Default::default() };
        Ok(self.groups().list_node_group_nodes(request).await?.into_inner().nodes)
    }

    pub async fn becomes_ready(&self, name: &str) -> Result<NodeGroup> {
        eventually(async || {
            let group = self.get(name).await?;
            let is_ready = group.status.unwrap().phase() == NodeGroupPhase::Ready;
            ensure!(is_ready, "{group:?}; the stand-in: {}", self.controller().last_error());
            Ok(group)
        })
        .await
    }

    pub async fn upgrade(
        &self,
        version: &str,
        dry_run: bool,
    ) -> Result<UpgradeClusterResponse, Status> {
        let request = UpgradeClusterRequest {
            cluster: eu(),
            version: version.into(),
            dry_run,
            ..Default::default()
        };
        Ok(self.life().upgrade_cluster(request).await?.into_inner())
    }

    pub async fn pause(&self, force: bool) -> Result<Operation, Status> {
        let request = PauseClusterRequest { cluster: eu(), force, ..Default::default() };
        Ok(self.life().pause_cluster(request).await?.into_inner().operation.unwrap())
    }

    pub async fn resume(&self) -> Result<Operation, Status> {
        let request = ResumeClusterRequest { cluster: eu(), ..Default::default() };
        Ok(self.life().resume_cluster(request).await?.into_inner().operation.unwrap())
    }

    pub async fn wait(&self, request: WaitForWorkersRequest) -> Result<Operation, Status> {
        let request = WaitForWorkersRequest { cluster: eu(), ..request };
        Ok(self.life().wait_for_workers(request).await?.into_inner().operation.unwrap())
    }

    /// The operation, once it has ended or `is_there`.
    async fn follow(
        &self,
        started: &Operation,
        is_there: impl Fn(&Operation) -> bool,
    ) -> Result<Operation> {
        let stops = |now: &Operation| now.end_time.is_some() || is_there(now);
        let found = self.berth.operation_when(&started.id, stops).await;
        found.with_context(|| {
            format!("the stand-in: {:?}", self.controller.as_ref().map(|it| it.last_error()))
        })
    }

    pub async fn ends(&self, started: &Operation, state: OperationState) -> Result<Operation> {
        let ended = self.follow(started, |_| false).await?;
        ensure!(ended.state() == state, "{ended:?}");
        Ok(ended)
    }

    pub async fn succeeds(&self, started: &Operation) -> Result<Operation> {
        self.ends(started, OperationState::Succeeded).await
    }

    pub async fn fails(&self, started: &Operation) -> Result<OperationError> {
        Ok(self.ends(started, OperationState::Failed).await?.error.unwrap())
    }

    /// Waits until a step says that it waits for something.
    pub async fn waits_for(&self, started: &Operation, words: &str) -> Result<()> {
        let says = |now: &Operation| now.steps.iter().any(|step| step.message.contains(words));
        let now = self.follow(started, says).await?;
        ensure!(now.end_time.is_none(), "it did not wait for {words}: {now:?}");
        Ok(())
    }
}
