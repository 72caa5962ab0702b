//! Polls an operation through the API.

use anyhow::{Context, Result, ensure};
use berth_proto::v1::{GetOperationRequest, Operation};
use berth_testkit::eventually;
use tonic::Status;

use crate::deployment::Berth;

impl Berth {
    pub async fn operation(&self, id: &str) -> Result<Operation, Status> {
        let reply =
            self.client.operations().get_operation(GetOperationRequest { id: id.into() }).await?;
        Ok(reply.into_inner().operation.unwrap())
    }

    /// A failure shows the operation as it was last seen, and the servers' logs.
    pub async fn operation_when(
        &self,
        id: &str,
        holds: impl Fn(&Operation) -> bool,
    ) -> Result<Operation> {
        eventually(async || {
            let operation = self.operation(id).await?;
            ensure!(holds(&operation), "{operation:#?}");
            Ok(operation)
        })
        .await
        .with_context(|| self.logs())
    }

    pub async fn operation_ended(&self, id: &str) -> Result<Operation> {
        self.operation_when(id, |operation| operation.end_time.is_some()).await
    }
}
