//! Tenants.

use berth_operations::{Failure, Run};

/// Does an operation of one of these kinds.
pub async fn perform(run: &Run) -> Result<(), Failure> {
    Err(Failure::new("UNIMPLEMENTED", run.commission.task.kind.to_string()))
}
