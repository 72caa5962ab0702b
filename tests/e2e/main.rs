//! Berth's built programs, against real API servers, PostgreSQL and Redis.
#![cfg(test)]

/// Runs each case against `berth serve`, and against the separate services.
macro_rules! in_both_modes {
    ($($case:ident)*) => {$(
        mod $case {
            #[tokio::test]
            async fn embedded() -> anyhow::Result<()> {
                super::$case(crate::deployment::Mode::Embedded).await
            }

            #[tokio::test]
            async fn separate() -> anyhow::Result<()> {
                super::$case(crate::deployment::Mode::Separate).await
            }
        }
    )*};
}

mod access;
mod accounts;
mod allocations;
mod bad_input;
mod bootstrap;
mod busy;
mod calls;
mod capacity;
mod cases;
mod checks;
mod cli;
mod clusters;
mod curl;
mod deployment;
mod environments;
mod faults;
mod fit;
mod gitops;
mod growth;
mod health;
mod kubeconfigs;
mod layers;
mod machines;
mod manifests;
mod manual;
mod operations;
mod outages;
mod placements;
mod platforms;
mod pools;
mod programs;
mod redeploys;
mod room;
mod scheduler;
mod secrets;
mod strategies;
mod telemetry;
mod tenants;
