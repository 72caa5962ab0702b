//! The table of figures, targets and verdicts.

use std::time::Duration;

use comfy_table::{Table, presets};

use crate::Options;
use crate::busy::{Busy, CALLS_A_SECOND};
use crate::capacity::Capacity;
use crate::floor::Floor;
use crate::lists::Lists;
use crate::load::{CALLERS, Run};
use crate::outages::{Drain, Expiry, History};
use crate::queue::Queue;
use crate::stalls::{self, Costs, Stalls};

/// Each is `None` until it has been measured.
#[derive(Default)]
pub(crate) struct Figures {
    pub(crate) floor: Option<Floor>,
    pub(crate) alone: Option<Run>,
    pub(crate) usual: Option<Run>,
    pub(crate) grown: Option<Run>,
    pub(crate) wide: Option<Run>,
    pub(crate) prober_bytes: Option<u64>,
    pub(crate) takeover: Option<Duration>,
    pub(crate) stampede: Option<Stampede>,
    pub(crate) lists: Option<Lists>,
    pub(crate) history: Option<History>,
    pub(crate) expiry: Option<Expiry>,
    pub(crate) drain: Option<Drain>,
    pub(crate) busy: Option<Busy>,
    pub(crate) growth: Option<Growth>,
    /// The rates of this build and of another.
    pub(crate) beside: Option<[f64; 2]>,
    pub(crate) queues: Vec<Queue>,
    pub(crate) capacity: Option<Capacity>,
}

/// The allocator's processor time for each stall, at a tenth of its size and at its size.
#[derive(Clone, Copy)]
pub(crate) struct Growth {
    pub(crate) tenth: Stalls<Duration>,
    pub(crate) whole: Stalls<Duration>,
    pub(crate) costs: Costs,
}

/// What came of far more callers than the allocator admits.
#[derive(Clone, Copy)]
pub(crate) struct Stampede {
    pub(crate) callers: usize,
    pub(crate) shed: usize,
    /// Until each had its allocation.
    pub(crate) time: Duration,
    pub(crate) bytes_before: u64,
    pub(crate) bytes: u64,
}

/// A bound, and what it is a multiple of.
#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64, &'static str),
    AtMost(f64, &'static str),
}

/// A figure as it is shown, and in the target's unit.
type Measured = Option<(String, f64)>;

fn row(measure: String, measured: Measured, target: Target) -> [String; 4] {
    let (wanted, is_met) = match target {
        Target::AtLeast(bound, unit) => {
            (format!(">= {bound} {unit}"), measured.as_ref().map(|(_, value)| *value >= bound))
        }
        Target::AtMost(bound, unit) => {
            (format!("<= {bound} {unit}"), measured.as_ref().map(|(_, value)| *value <= bound))
        }
    };
    let verdict = is_met.map_or("not run", |is_met| if is_met { "met" } else { "MISSED" });
    [measure, measured.map_or("-".into(), |(shown, _)| shown), wanted, verdict.into()]
}

fn rate(run: Option<Run>, base: Option<f64>) -> Measured {
    let (rate, base) = (run?.rate(), base?);
    Some((format!("{rate:.0}/s, {:.2} x", rate / base), rate / base))
}

fn latency(time: Option<Duration>, base: Option<Duration>) -> Measured {
    let ratio = time?.div_duration_f64(base?);
    Some((format!("{:.2?}, {ratio:.2} x", time?), ratio))
}

impl Figures {
    fn rows(&self, options: &Options) -> [[String; 4]; 10] {
        use Target::{AtLeast, AtMost};
        let (usual, wide, live) =
            (options.usual_fleet(), options.wide_fleet(), options.many_live());
        let first = self.usual.map(|run| run.rate());
        let mebibytes = self.prober_bytes.map(|bytes| bytes as f64 / f64::from(1 << 20));
        [
            row(
                format!("Allocate, {} clusters, {CALLERS} callers", usual.clusters),
                rate(self.usual, self.floor.map(|floor| floor.rate)),
                AtLeast(0.5, "x floor"),
            ),
            row(
                "p99 in that run".into(),
                latency(self.usual.map(|run| run.p99), self.usual.map(|run| run.median)),
                AtMost(4.0, "x median"),
            ),
            row(
                "median for one caller".into(),
                latency(self.alone.map(|run| run.median), self.floor.map(|floor| floor.latency)),
                AtMost(4.0, "x floor"),
            ),
            row(
                format!("{} clusters of {} nodes", wide.clusters, wide.nodes),
                rate(self.wide, first),
                AtLeast(0.5, "x first row"),
            ),
            row(
                format!("after {live} live allocations"),
                rate(self.grown, first),
                AtLeast(0.8, "x first row"),
            ),
            row(
                format!("prober's peak, {} pods", wide.clusters * wide.pods),
                mebibytes.map(|size| (format!("{size:.0} MiB"), size)),
                AtMost(512.0, "MiB"),
            ),
            row(
                format!("leader killed, {live} live"),
                self.takeover.map(|time| (format!("{time:.1?}"), time.as_secs_f64())),
                AtMost(10.0, "s"),
            ),
            row(
                format!("first answer, {} receipts", options.many_receipts()),
                latency(
                    self.history.map(|it| it.with_receipts.first_answer),
                    self.history.map(|it| it.without.first_answer),
                ),
                AtMost(1.5, "x with none"),
            ),
            row(
                "allocator's peak in that run".into(),
                self.history.map(|History { without, with_receipts, .. }| {
                    let ratio = with_receipts.bytes as f64 / without.bytes as f64;
                    (format!("{} MiB, {ratio:.2} x", with_receipts.bytes >> 20), ratio)
                }),
                AtMost(1.5, "x with none"),
            ),
            row(
                "first answer, after many holds ran out".into(),
                self.expiry
                    .map(|it| (format!("{:.1?}", it.first_answer), it.first_answer.as_secs_f64())),
                AtMost(15.0, "s"),
            ),
        ]
    }

    /// Each figure is from the run in which its ratio is the median.
    fn rows_of_queue(&self) -> [[String; 4]; 2] {
        let median = |rate: fn(&Queue) -> f64| {
            let mut all = Vec::from_iter(
                self.queues.iter().map(|it| (rate(it), rate(it) / it.without.rate())),
            );
            all.sort_by(|a, b| a.1.total_cmp(&b.1));
            all.get(all.len() / 2)
                .map(|(rate, ratio)| (format!("{rate:.0}/s, {ratio:.2} x"), *ratio))
        };
        [
            row(
                "Allocate, beside a long queue".into(),
                median(|it| it.with.rate()),
                Target::AtLeast(0.8, "x with none"),
            ),
            row(
                "admissions, when room appears".into(),
                median(Queue::admission_rate),
                Target::AtLeast(0.5, "x with none"),
            ),
        ]
    }

    fn rows_of_simulation(&self) -> [[String; 4]; 2] {
        let (time, run) = self.capacity.map(|it| (it.simulation, it.beside)).unzip();
        [
            row(
                "losing a tenth of the clusters".into(),
                time.map(|time| (format!("{time:.1?}"), time.as_secs_f64())),
                Target::AtMost(10.0, "s"),
            ),
            row(
                "Allocate's p99 meanwhile".into(),
                latency(run.map(|it| it.p99), run.map(|it| it.median)),
                Target::AtMost(4.0, "x median"),
            ),
        ]
    }

    fn rows_of_busy_fleet(&self) -> Vec<[String; 4]> {
        use Target::{AtLeast, AtMost};
        let (busy, costs) = (self.busy, self.growth.map(|it| it.costs));
        let millis =
            |time: Duration| (format!("{} ms", time.as_millis()), 1000.0 * time.as_secs_f64());
        let of_call = |name, cost: fn(Costs) -> Duration| {
            let measure = format!("cpu of a {name} on the large cluster");
            row(
                measure,
                latency(costs.map(cost), costs.map(|it| it.allocate)),
                AtMost(10.0, "x Allocate"),
            )
        };
        let mut rows = vec![
            row(
                "Allocate, beside the other build".into(),
                self.beside
                    .map(|[own, other]| (format!("{own:.0}/s, {:.2} x", own / other), own / other)),
                AtLeast(1.1, "x the other"),
            ),
            row(
                format!("p99 on the busy fleet, {CALLS_A_SECOND} a second"),
                latency(busy.map(|it| it.busy.p99), busy.map(|it| it.quiet.p99)),
                AtMost(5.0, "x quiet"),
            ),
            row(
                "a new pod shows, on the busy fleet".into(),
                busy.map(|it| millis(it.freshness)),
                AtMost(2000.0, "ms"),
            ),
            of_call("resize", |it| it.resize),
            of_call("release", |it| it.release),
        ];
        for (index, name) in stalls::NAMES.iter().enumerate() {
            let cpu = latency(
                self.growth.map(|it| it.whole[index]),
                self.growth.map(|it| it.tenth[index]),
            );
            rows.push(row(
                format!("{name}: longest wait"),
                busy.map(|it| millis(it.waits[index])),
                AtMost(250.0, "ms"),
            ));
            rows.push(row(format!("{name}: cpu"), cpu, AtMost(15.0, "x a tenth")));
        }
        rows
    }

    pub(crate) fn report(&self, options: &Options) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(["MEASURE", "FIGURE", "TARGET", "VERDICT"]);
        table.add_rows(self.rows(options)).add_rows(self.rows_of_queue());
        table.add_rows(self.rows_of_simulation());
        for column in table.add_rows(self.rows_of_busy_fleet()).column_iter_mut() {
            column.set_padding((0, 1));
        }
        let floor = self.floor.map(|Floor { rate, latency }| {
            format!("The floor: {rate:.0}/s at {CALLERS} clients, and {latency:.2?} at one.")
        });
        let stampede = self.stampede.map(|Stampede { callers, shed, time, bytes_before, bytes }| {
            format!(
                "{callers} callers at once: all served in {time:.1?}, with {shed} calls shed. The \
                 allocator's peak rose from {} to {} MiB.",
                bytes_before >> 20,
                bytes >> 20,
            )
        });
        let lists = self.lists.map(|Lists { rows, one_filter, two_filters }| {
            format!(
                "A page among {rows} rows: at most {one_filter:.1?} with one filter, and \
                 {two_filters:.1?} with two that no row has both of."
            )
        });
        let history = self.history.map(|History { without, with_ended_allocations: (count, with), .. }| {
            format!(
                "A start with no history: {:.0?} and {} MiB. With the receipts and {count} allocations \
                 that ended today: {:.0?} and {} MiB.",
                without.first_answer, without.bytes >> 20, with.first_answer, with.bytes >> 20,
            )
        });
        let expiry = self.expiry.map(|Expiry { holds, all_expired, .. }| {
            format!("{holds} holds that ran out in a stop: all expired {all_expired:.1?} after the start.")
        });
        let drain = self.drain.map(|Drain { allocations, time, pages, longest_wait }| {
            format!(
                "A drain of {allocations} allocations: {time:.1?}, and {pages} pages. Another caller \
                 waited at most {longest_wait:.0?}."
            )
        });
        let redis = self
            .busy
            .map(|it| format!("On the busy fleet, Redis holds {} MiB.", it.redis_bytes >> 20));
        let pages = self.growth.map(|it| {
            format!(
                "The four pages raised the allocator's memory by {} MiB.",
                it.costs.page_bytes >> 20
            )
        });
        let caveat = (cfg!(debug_assertions) || options.scale < 1.0).then(|| {
            "The targets are for a release build at full scale, and this is not one.".into()
        });
        let parts = [
            Some(table.trim_fmt()),
            floor,
            stampede,
            lists,
            history,
            expiry,
            drain,
            self.capacity.map(Capacity::remark),
            redis,
            pages,
            caveat,
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn each_figure_is_judged_against_its_own_base() {
        let ms = Duration::from_millis;
        let run = |calls| {
            Some(Run { calls, time: ms(1000), median: ms(4), p99: ms(17), longest: ms(20) })
        };
        let start = |millis, bytes| crate::outages::Start { first_answer: ms(millis), bytes };
        let figures = Figures {
            floor: Some(Floor { rate: 2000.0, latency: ms(1) }),
            alone: run(250),
            usual: run(1000),
            wide: run(500),
            grown: run(799),
            prober_bytes: Some(513 << 20),
            history: Some(History {
                without: start(100, 50),
                with_receipts: start(150, 76),
                with_ended_allocations: (0, start(0, 0)),
            }),
            ..Figures::default()
        };
        let verdicts = figures.rows(&Options::parse_from(["bench"])).map(|[.., verdict]| verdict);
        assert_eq!(
            verdicts,
            [
                "met", "MISSED", "met", "met", "MISSED", "MISSED", "not run", "met", "MISSED",
                "not run"
            ]
        );
    }
}
