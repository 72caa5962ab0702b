//! `berth usage`.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use berth_proto::v1::{self, UsageGrouping};
use clap::builder::NonEmptyStringValueParser;

use crate::exit::Exit;
use crate::flags::api_enum;
use crate::output::{ApiEnum, Output, Table, csv, note, sentence, time};
use crate::session::{Session, rpc};

pub(crate) const EXAMPLES: &str = "\
Usage is kept by the hour, so both times are moved back to the start of theirs. A TIME is a month or \
a day in UTC (2027-01, 2027-01-15), a time with its zone (2027-01-15T08:00:00+01:00), or how long \
ago it was (24h).

Examples:
  berth usage
  berth usage --from 7d --tenant acme --by application
  berth usage --from 2027-01 --to 2027-02 --by tenant,cluster -o csv";

/// Always shown, so that a program which reads the CSV finds them in the same columns.
const USUAL: [&str; 3] = ["cpu", "memory", "storage"];

#[derive(clap::Args, Debug)]
pub struct Usage {
    /// The start of the period [default: that of the month in which it ends]
    #[arg(long, visible_alias = "since", value_parser = instant, value_name = "TIME")]
    from: Option<prost_types::Timestamp>,
    /// Its end, which is not part of it [default: now]
    #[arg(long, visible_alias = "until", value_parser = instant, value_name = "TIME")]
    to: Option<prost_types::Timestamp>,
    /// What to sum by; may be repeated
    #[arg(long, default_value = "tenant", value_delimiter = ',', value_parser = api_enum::<UsageGrouping>(), value_name = "WHAT")]
    by: Vec<UsageGrouping>,
    /// Only this tenant's
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    /// Only this application's
    #[arg(long)]
    application: Option<String>,
    /// Only that on this cluster
    #[arg(long)]
    cluster: Option<String>,
}

fn instant(text: &str) -> Result<prost_types::Timestamp, &'static str> {
    let ago = |time: Duration| SystemTime::now().checked_sub(time).map(Into::into);
    let relative = || ago(humantime::parse_duration(if text == "now" { "0s" } else { text }).ok()?);
    let absolute = text.parse().or_else(|_| format!("{text}-01").parse());
    absolute.ok().or_else(relative).ok_or("write 2027-01, 2027-01-15, 2027-01-15T08:00:00Z or 24h")
}

/// That of the last moment before `end`, or of now.
fn start_of_month(end: Option<prost_types::Timestamp>) -> Option<prost_types::Timestamp> {
    let now = prost_types::Timestamp::from(SystemTime::now()).seconds;
    let seconds = end.map_or(now, |end| now.min(end.seconds - 1));
    let last = prost_types::Timestamp { seconds, nanos: 0 };
    instant(last.to_string().get(.."2027-01".len())?).ok()
}

/// What a resource's figures count.
fn unit(resource: &str) -> &'static str {
    match resource {
        "cpu" => "core-hours",
        _ if resource.contains('/') => "device-hours",
        _ => "GiB-hours",
    }
}

fn name(row: &v1::UsageRow, of: UsageGrouping) -> &str {
    match of {
        UsageGrouping::Application => &row.application,
        UsageGrouping::Cluster => &row.cluster,
        UsageGrouping::Tenant | UsageGrouping::Unspecified => &row.tenant,
    }
}

/// The columns of a reply.
struct Sheet<'a> {
    reply: &'a v1::GetUsageResponse,
    names: BTreeSet<UsageGrouping>,
    resources: Vec<&'a str>,
}

impl<'a> Sheet<'a> {
    fn new(reply: &'a v1::GetUsageResponse, by: &[UsageGrouping]) -> Self {
        let mut names = BTreeSet::from_iter(by.iter().copied());
        names.extend(by.contains(&UsageGrouping::Application).then_some(UsageGrouping::Tenant));
        let used = reply.rows.iter().flat_map(|row| row.hours.keys()).map(String::as_str);
        let others = BTreeSet::from_iter(used.filter(|it| !USUAL.contains(it)));
        Self { reply, names, resources: USUAL.into_iter().chain(others).collect() }
    }

    fn hours(row: &v1::UsageRow, resource: &str) -> f64 {
        row.hours.get(resource).copied().unwrap_or(0.0)
    }

    fn csv(&self) -> Result<String> {
        let period = [self.reply.start_time, self.reply.end_time].map(time);
        let names =
            ["start".into(), "end".into()].into_iter().chain(self.names.iter().map(|it| it.text()));
        let figures = self.resources.iter().map(|it| format!("{it} {}", unit(it)));
        let rows = self.reply.rows.iter().map(|row| {
            let names =
                period.iter().map(String::as_str).chain(self.names.iter().map(|it| name(row, *it)));
            (names.collect(), self.resources.iter().map(|it| Self::hours(row, it)).collect())
        });
        csv(&Vec::from_iter(names.chain(figures)), rows)
    }

    fn text(&self, out: Output) -> Vec<String> {
        let mut table = Table::of(&self.reply.rows, out);
        for of in &self.names {
            table = table.column(&of.text().to_uppercase(), |row| name(row, *of));
        }
        for resource in &self.resources {
            let decimals = if out == Output::Wide { 6 } else { 2 };
            let figure = |row| format!("{:.decimals$}", Self::hours(row, resource));
            table = table.column(&resource.to_uppercase(), figure);
        }
        let headline = format!("Core-, GiB- and device-hours {}:", period(self.reply));
        if self.reply.rows.is_empty() {
            Vec::new()
        } else {
            vec![sentence(headline), table.render()]
        }
    }
}

fn period(reply: &v1::GetUsageResponse) -> String {
    format!("from {} to {}", time(reply.start_time), time(reply.end_time))
}

impl Usage {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        let is_empty = self.from.zip(self.to).is_some_and(|(from, to)| to.seconds <= from.seconds);
        ensure!(!is_empty, "--to must be after --from, since the period ends where --to begins");
        let request = v1::GetUsageRequest {
            tenant: self.tenant.unwrap_or_default(),
            application: self.application.unwrap_or_default(),
            cluster: self.cluster.unwrap_or_default(),
            start_time: self.from.or_else(|| start_of_month(self.to)),
            end_time: self.to,
            group_by: self.by.iter().map(|it| i32::from(*it)).collect(),
            ..Default::default()
        };
        let asked = request.start_time;
        let reply = berth.list(request, None, rpc!(capacity.get_usage)).await?;
        if reply.start_time.map(|it| it.seconds) > asked.map(|it| it.seconds) {
            note(&format!(
                "warning: usage from before {} is no longer kept",
                time(reply.start_time)
            ));
        }
        let sheet = Sheet::new(&reply, &self.by);
        let text = if out == Output::Csv { vec![sheet.csv()?] } else { sheet.text(out) };
        let names = reply
            .rows
            .iter()
            .map(|row| Vec::from_iter(sheet.names.iter().map(|it| name(row, *it))).join("/"));
        out.show(&reply, names, || text)?;
        out.remark_on_list(
            reply.rows.len(),
            "",
            &format!("Nothing was charged {}.", period(&reply)),
        );
        Ok(Exit::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_month_a_day_or_an_instant_in_any_zone() {
        for (text, meant) in [
            ("2027-02", "2027-02-01T00:00:00Z"),
            ("2027-02-15", "2027-02-15T00:00:00Z"),
            ("2027-02-15T08:00:00+05:30", "2027-02-15T02:30:00Z"),
        ] {
            assert_eq!(instant(text).unwrap().to_string(), meant);
        }
        for text in ["2027", "2027-13", "2027-02-30", "February", ""] {
            assert!(instant(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_period_that_has_only_an_end_starts_with_its_last_month() {
        for end in ["2020-02", "2020-01-15"] {
            assert_eq!(start_of_month(instant(end).ok()), instant("2020-01").ok());
        }
    }
}
