//! The streams' entries as protocol buffers.

mod observation;

use std::sync::Arc;
use std::time::Duration;

use berth_model::Timestamp;
use berth_model::observation::{Checked, ProbeId, Report, ReportBody, ReportVersion};
use berth_proto::bus as wire;
use berth_proto::bus::report::{Checked as WireChecked, Sighting as Body};
use prost::Message;

use self::observation::{read_changes, read_observation, write_changes, write_observation};
use crate::ProbeRequest;

/// What a stream can carry.
pub trait Entry: Clone + Send + 'static {
    /// The bytes for Redis.
    fn encode(&self) -> Vec<u8>;

    /// `None` unless the bytes are a whole, consistent entry.
    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl Entry for ProbeRequest {
    fn encode(&self) -> Vec<u8> {
        let cluster_ids = self.clusters.iter().map(ToString::to_string).collect();
        let Self { id, takes_heartbeat, takes_changes, rechecks, .. } = *self;
        let (ask, trace_context) = (Some(write_probe_id(id)), self.trace_context.clone());
        wire::ProbeRequest {
            cluster_ids,
            ask,
            takes_heartbeat,
            rechecks,
            trace_context,
            takes_changes,
        }
        .encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let request = wire::ProbeRequest::decode(bytes).ok()?;
        let clusters = read_all(request.cluster_ids, |id| id.parse().ok())?;
        Some(Self {
            clusters,
            id: read_probe_id(request.ask?),
            takes_heartbeat: request.takes_heartbeat,
            takes_changes: request.takes_changes,
            rechecks: request.rechecks,
            trace_context: request.trace_context,
        })
    }
}

impl Entry for Report {
    fn encode(&self) -> Vec<u8> {
        let mut changes = None;
        let body = match &self.body {
            ReportBody::Observed(observation) => Body::Observed(write_observation(observation)),
            ReportBody::Changed(base, made) => {
                changes = Some(write_changes(write_version(*base), made));
                Body::Unchanged(write_version(self.version))
            }
            ReportBody::Unchanged(version) => Body::Unchanged(write_version(*version)),
            ReportBody::Failed(cause) => Body::Failed(cause.clone()),
        };
        let report = wire::Report {
            cluster_id: self.cluster.to_string(),
            stamp: Some(write_version(self.version)),
            answers: Some(write_probe_id(self.answers)),
            made_at: self.made_at.0,
            interval: self.interval.and_then(|interval| interval.as_millis().try_into().ok()),
            health: Some(self.health.clone().into()),
            sighting: Some(body),
            changes,
            checked: self.checked.as_ref().and_then(write_checked),
        };
        report.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let report = wire::Report::decode(bytes).ok()?;
        let body = match report.sighting? {
            Body::Observed(seen) => ReportBody::Observed(Arc::new(read_observation(seen)?)),
            Body::Unchanged(version) => match report.changes {
                Some(it) => {
                    ReportBody::Changed(read_version(it.base?), Arc::new(read_changes(it)?))
                }
                None => ReportBody::Unchanged(read_version(version)),
            },
            Body::Failed(cause) => ReportBody::Failed(cause),
        };
        Some(Self {
            cluster: report.cluster_id.parse().ok()?,
            version: read_version(report.stamp?),
            answers: read_probe_id(report.answers?),
            made_at: Timestamp(report.made_at),
            interval: report.interval.map(|millis| Duration::from_millis(millis.into())),
            health: report.health?.into(),
            body,
            checked: report.checked.and_then(read_checked),
        })
    }
}

fn read_all<W, T>(messages: Vec<W>, read: impl Fn(W) -> Option<T>) -> Option<Vec<T>> {
    messages.into_iter().map(read).collect()
}

fn write_probe_id(ProbeId { epoch, serial }: ProbeId) -> wire::Ask {
    wire::Ask { epoch, serial }
}

fn read_probe_id(wire::Ask { epoch, serial }: wire::Ask) -> ProbeId {
    ProbeId { epoch, serial }
}

fn write_version(ReportVersion { epoch, sequence }: ReportVersion) -> wire::Stamp {
    wire::Stamp { epoch, sequence }
}

fn read_version(wire::Stamp { epoch, sequence }: wire::Stamp) -> ReportVersion {
    ReportVersion { epoch, sequence }
}

fn write_checked(checked: &Checked) -> Option<WireChecked> {
    Some(match checked {
        Checked::Found { revision, checks } => {
            let json = serde_json::to_vec(checks).ok()?;
            WireChecked::Checks(wire::CheckResults { revision: *revision, json })
        }
        Checked::Unchanged(version) => WireChecked::ChecksUnchanged(write_version(*version)),
    })
}

fn read_checked(checked: WireChecked) -> Option<Checked> {
    Some(match checked {
        WireChecked::Checks(wire::CheckResults { revision, json }) => {
            Checked::Found { revision, checks: serde_json::from_slice(&json).ok()? }
        }
        WireChecked::ChecksUnchanged(version) => Checked::Unchanged(read_version(version)),
    })
}
