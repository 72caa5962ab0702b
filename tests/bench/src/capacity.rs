//! Losing a tenth of a large, full fleet while callers allocate, and what an estimate and usage take there.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_proto::v1;

use crate::load::{CALLERS, Run};
use crate::system::{System, name_of};

const SIMULATIONS: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// The longest of the simulations.
    pub(crate) simulation: Duration,
    pub(crate) displaced: i32,
    /// The calls that were made meanwhile.
    pub(crate) beside: Run,
    pub(crate) estimate: Duration,
    pub(crate) copies: i32,
    /// The first takes in what is left in the journal.
    pub(crate) usage: [Duration; 2],
}

impl Capacity {
    pub(crate) fn remark(self) -> String {
        let Self { displaced, estimate, copies, usage: [first, second], .. } = self;
        format!(
            "The loss displaced {displaced} allocations. An estimate counted {copies} copies in \
             {estimate:.1?}. The whole fleet's usage took {first:.1?}, and {second:.1?} when asked again."
        )
    }
}

async fn timed<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((call.await?.into_inner(), start.elapsed()))
}

pub(crate) async fn measure(system: &System) -> Result<Capacity> {
    let mut capacity = system.client()?.capacity();
    let mut usage = [Duration::ZERO; 2];
    for time in &mut usage {
        let (reply, took) = timed(capacity.get_usage(v1::GetUsageRequest::default())).await?;
        ensure!(reply.rows.len() == 1, "{} rows of usage", reply.rows.len());
        *time = took;
    }
    let question = v1::EstimateCapacityRequest {
        application: Some(system.load.request()),
        ..Default::default()
    };
    let (v1::EstimateCapacityResponse { copies, .. }, estimate) =
        timed(capacity.estimate_capacity(question)).await?;

    let lost = Vec::from_iter((0..system.size.clusters).step_by(10).map(name_of));
    let loss = v1::SimulateFleetRequest {
        lose: format!("name in ({})", lost.join(",")),
        ..Default::default()
    };
    let simulate = async {
        let mut longest = (Duration::ZERO, 0);
        for _ in 0..SIMULATIONS {
            let (reply, took) = timed(capacity.simulate_fleet(loss.clone())).await?;
            ensure!(!reply.is_incomplete && reply.stranded == 0, "the simulation did not move all");
            eprintln!("  {} allocations displaced, in {took:.1?}", reply.displaced);
            longest = longest.max((took, reply.displaced));
        }
        Ok(longest)
    };
    let ((simulation, displaced), beside) = system.load.run_during(CALLERS, simulate).await?;
    eprintln!(
        "  meanwhile {:.0} a second, median {:.2?}, p99 {:.2?}",
        beside.rate(),
        beside.median,
        beside.p99
    );
    Ok(Capacity { simulation, displaced, beside, estimate, copies, usage })
}
