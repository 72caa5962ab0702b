//! Node groups and the life cycle, on real API servers with a stand-in machine controller.

/// Runs a case against each machine API.
macro_rules! with_each_api {
    ($case:ident) => {
        mod $case {
            use berth_testkit::machines::MachineApi;

            #[tokio::test]
            async fn machine_controller() -> anyhow::Result<()> {
                super::$case(MachineApi::MachineController).await
            }

            #[tokio::test]
            async fn cluster_api_v1beta1() -> anyhow::Result<()> {
                super::$case(MachineApi::ClusterApiV1beta1).await
            }

            #[tokio::test]
            async fn cluster_api_v1beta2() -> anyhow::Result<()> {
                super::$case(MachineApi::ClusterApiV1beta2).await
            }
        }
    };
}

mod calls;
mod command_line;
mod credentials;
mod groups;
mod lifecycle;
mod observing;
mod rig;
mod teardown;
mod topology;
