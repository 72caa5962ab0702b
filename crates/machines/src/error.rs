//! Why a call on node groups failed.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use berth_kube::ClusterError;
use berth_kube::objects::ObjectError;
use berth_model::{ClusterName, Error, Reason};
use berth_operations::Failure;
use berth_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum MachineError {
    #[error(transparent)]
    Refused(#[from] Error),
    /// The cluster, or its management cluster, failed the first call that was made on it.
    #[error("cluster {cluster} is not ready: {cause}")]
    NotReady { cluster: ClusterName, cause: ClusterError },
    /// A cluster refused it, or did not answer.
    #[error(transparent)]
    Cluster(#[from] ObjectError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<ClusterError> for MachineError {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error.into())
    }
}

impl From<MachineError> for Failure {
    fn from(error: MachineError) -> Self {
        let message = error.to_string();
        match error {
            MachineError::Refused(error) => error.into(),
            MachineError::NotReady { cause, .. } => Self { message, ..cause.into() },
            MachineError::Cluster(error) => error.into(),
            MachineError::Store(error) => error.into(),
        }
    }
}

impl MachineError {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Error::new(reason, message).into()
    }

    /// Whether another write came first, so that reading again and redoing the change may work.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Cluster(ObjectError::Conflict(_)))
    }
}

/// Redoes a read and the write that depends on it for as long as others get in between.
pub(crate) async fn despite_conflicts<T, F: Future<Output = Result<T, MachineError>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, MachineError> {
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(40)).with_jitter();
    attempt.retry(pauses.with_max_times(30)).when(MachineError::is_conflict).await
}

impl From<MachineError> for Error {
    fn from(error: MachineError) -> Self {
        match error {
            MachineError::Refused(error) => error,
            MachineError::NotReady { .. } => Self::new(Reason::ClusterNotReady, error.to_string()),
            MachineError::Cluster(error) => error.into(),
            MachineError::Store(error) => error.into(),
        }
    }
}
