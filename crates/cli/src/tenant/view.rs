//! How a tenant and its use read.

use std::collections::BTreeSet;

use berth_model::Quantity;
use berth_proto::v1::{Tenant, TenantState};

use crate::output::{ApiEnum, Details, Output, Table, bar, bytes, time};

fn state(tenant: &Tenant) -> String {
    match tenant.state() {
        state if tenant.lagging_clusters.is_empty() => state.text(),
        TenantState::Suspended => "suspending".into(),
        _ => "resuming".into(),
    }
}

fn used<'a>(tenant: &'a Tenant, resource: &str) -> &'a str {
    tenant.used.get(resource).map_or("0", String::as_str)
}

fn readable(resource: &str, quantity: &str) -> String {
    match quantity.parse::<Quantity>() {
        Ok(amount) if matches!(resource, "memory" | "storage") => bytes(amount.units()),
        _ => quantity.into(),
    }
}

fn limit(tenant: &Tenant, resource: &str) -> Option<String> {
    tenant.quota.get(resource).map(|limit| readable(resource, limit))
}

fn share(tenant: &Tenant, resource: &str) -> Option<f32> {
    let amount = |text: &str| {
        let quantity: Quantity = text.parse().ok()?;
        Some(if resource == "cpu" { quantity.millicores().0 } else { quantity.units() } as f32)
    };
    let limit = amount(tenant.quota.get(resource)?).filter(|limit| *limit > 0.0)?;
    Some(amount(used(tenant, resource))? / limit)
}

pub(super) fn columns(table: Table<'_, Tenant>) -> Table<'_, Tenant> {
    let of = |resource: &'static str| {
        move |tenant: &Tenant| {
            let limit =
                limit(tenant, resource).map(|limit| format!("/{limit}")).unwrap_or_default();
            readable(resource, used(tenant, resource)) + &limit
        }
    };
    table
        .column("NAME", |tenant| &tenant.name)
        .column("STATE", state)
        .spare("APPS", of("applications"))
        .spare("CPU", of("cpu"))
        .spare("MEMORY", of("memory"))
        .spare("STORAGE", of("storage"))
        .wide("POOLS", |tenant| tenant.pools.join(","))
        .wide("LAGGING", |tenant| tenant.lagging_clusters.join(", "))
}

pub(super) fn facts(tenant: &Tenant) -> String {
    Details::default()
        .with("Tenant", &tenant.name)
        .with("State", state(tenant))
        .with("Suspended", time(tenant.suspend_time))
        .with("Lagging clusters", tenant.lagging_clusters.join(", "))
        .with("Pools", tenant.pools.join(", "))
        .with_each("Queue share", Some(tenant.share).filter(|it| *it != 0))
        .with_each("Max priority", Some(tenant.max_priority).filter(|it| *it != 0))
        .with("Storage user", &tenant.object_storage_user)
        .render()
}

/// A row for each resource that it uses or is limited in.
pub(super) fn usage(tenant: &Tenant, out: Output) -> String {
    let resources: BTreeSet<_> = tenant.used.keys().chain(tenant.quota.keys()).collect();
    Table::of(&Vec::from_iter(resources), out)
        .column("RESOURCE", |resource| resource)
        .column("USED", |resource| readable(resource, used(tenant, resource)))
        .column("QUOTA", |resource| limit(tenant, resource).unwrap_or_default())
        .spare("SHARE", |resource| bar(share(tenant, resource)))
        .render()
}
