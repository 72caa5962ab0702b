//! `berth tenant update`.

use anyhow::{Context, Result};
use berth_proto::v1;

use super::view;
use crate::exit::Exit;
use crate::flags::{Pair, UpdateMask, pair};
use crate::output::{Output, sentence, warn};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Update {
    /// Its name
    name: String,
    /// Limits to set: cpu, memory, storage, applications, services.loadbalancers, services.nodeports
    /// or an extended resource; the others stay
    #[arg(long, value_parser = pair, value_delimiter = ',', value_name = "NAME=QUANTITY")]
    quota: Vec<Pair>,
    /// Limits to lift
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    remove_quota: Vec<String>,
    /// Lift every limit
    #[arg(long, conflicts_with_all = ["quota", "remove_quota"])]
    no_quota: bool,
    /// The only pools that it may use, in place of those it has
    #[arg(long, value_delimiter = ',', value_name = "POOL")]
    pools: Option<Vec<String>>,
    /// Let it use any pool, and the whole fleet
    #[arg(long, conflicts_with = "pools")]
    any_pool: bool,
    /// Its weight in the queue, beside other tenants' [default: 1]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..), value_name = "WEIGHT")]
    share: Option<i32>,
    /// The highest priority that its own tokens may ask for [default: 0]
    #[arg(long, value_name = "NUMBER")]
    max_priority: Option<i32>,
    /// The MinIO user that a suspension disables; "" is the tenant's name
    #[arg(long, value_name = "NAME")]
    object_storage_user: Option<String>,
}

impl Update {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let mut tenant = v1::Tenant { name: self.name.clone(), ..Default::default() };
        let (mut quota, mut warnings) = (self.no_quota.then(Default::default), Vec::new());
        if !self.quota.is_empty() || !self.remove_quota.is_empty() {
            let mut now = super::get(berth, self.name).await?.tenant.unwrap_or_default();
            for name in self.remove_quota.iter().filter(|name| now.quota.remove(*name).is_none()) {
                warnings.push(format!("there was no limit on {name}"));
            }
            now.quota.extend(self.quota);
            (quota, tenant.etag) = (Some(now.quota), now.etag);
        }
        let mut changed = UpdateMask::default();
        changed.set("quota", &mut tenant.quota, quota);
        changed.set("pools", &mut tenant.pools, self.pools.or(self.any_pool.then(Vec::new)));
        changed.set("share", &mut tenant.share, self.share);
        changed.set("max_priority", &mut tenant.max_priority, self.max_priority);
        changed.set(
            "object_storage_user",
            &mut tenant.object_storage_user,
            self.object_storage_user,
        );
        let request = v1::UpdateTenantRequest {
            tenant: Some(tenant),
            update_mask: Some(changed.mask().context("nothing to change: see --help")?),
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(tenants.update_tenant)).await?;
        let tenant = reply.tenant.clone().unwrap_or_default();
        warn(&warnings);
        let text = || {
            let pools = match &tenant.pools[..] {
                [] => String::new(),
                pools => format!(" It may use only these pools: {}.", pools.join(", ")),
            };
            vec![
                sentence(format!("Updated the tenant {}.{pools}", tenant.name)),
                view::usage(&tenant, out),
            ]
        };
        out.show(&reply, [&tenant.name], text)
    }
}
