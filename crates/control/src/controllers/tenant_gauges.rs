//! Gauges of what tenants use of their quotas, which only the leader has.

use std::sync::Arc;

use berth_model::tenant::Allowance;
use berth_scheduler::TenantAllowances;
use opentelemetry::KeyValue;
use tokio::sync::watch;

use super::Controller;
use crate::{Control, Result};

/// Any caller can name a new tenant, and each takes several series.
const MAX_TENANTS: usize = 100;

type Reading = fn(&Allowance) -> Option<f64>;

const GAUGES: [(&str, &str, Reading); 2] = [
    ("berth.tenant.used", "What a tenant is charged, in cores, bytes or pieces", |it| {
        Some(it.used)
    }),
    ("berth.tenant.quota", "The most that it may be charged", |it| it.limit),
];

/// Like [`super::gauges::Gauges`], a copy that scrapes read.
#[derive(Clone)]
pub(super) struct TenantGauges(watch::Sender<Option<TenantAllowances>>);

impl TenantGauges {
    pub(super) fn register() -> Self {
        let (meter, gauges) =
            (opentelemetry::global::meter("berth"), Self(watch::Sender::default()));
        for (name, description, reading) in GAUGES {
            let (tenants, gauge) = (gauges.0.subscribe(), meter.f64_observable_gauge(name));
            let gauge = gauge.with_description(description).with_callback(move |gauge| {
                for (tenant, allowances) in tenants.borrow().iter().flat_map(|it| &it.listed) {
                    for allowance in allowances {
                        let labels = [
                            KeyValue::new("tenant", tenant.to_string()),
                            KeyValue::new("resource", allowance.resource.clone()),
                        ];
                        reading(allowance).into_iter().for_each(|it| gauge.observe(it, &labels));
                    }
                }
            });
            gauge.build();
        }
        let tenants = gauges.0.subscribe();
        (meter.u64_observable_gauge("berth.tenants.left_out"))
            .with_description("Tenants that have no series, since there are too many")
            .with_callback(move |gauge| {
                tenants.borrow().iter().for_each(|it| gauge.observe(it.left_out as u64, &[]));
            })
            .build();
        gauges
    }
}

impl Controller for TenantGauges {
    const TASK: &str = "renew the tenants' gauges";

    async fn reconcile(&mut self, control: &Arc<Control>) -> Result<()> {
        let tenants = control.leader.view(|ledger, _| Ok(ledger.allowances(MAX_TENANTS))).await?;
        self.0.send_replace(Some(tenants));
        Ok(())
    }
}

impl Drop for TenantGauges {
    fn drop(&mut self) {
        self.0.send_replace(None);
    }
}
