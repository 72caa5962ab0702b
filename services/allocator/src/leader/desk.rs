//! What a job works on: the ledger, and all else that goes into the next commit.

use std::time::Duration;

use berth_bus::ProbeRequest;
use berth_model::observation::{ProbeId, Report};
use berth_model::operation::{Operation, Origin, Task};
use berth_model::{ClusterId, Error, Timestamp};
use berth_proto::v1;
use berth_scheduler::{ClusterStatus, Ledger};
use berth_store::{Batch, DecisionRecord, Lease, NewOperation, Receipt, Write};
use prost::Message;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::oneshot;

use super::news::{Event, Mark, News};
use super::receipts::{Receipts, Ticket};

/// A prober's coming answer to a request.
pub(crate) struct Answer(oneshot::Receiver<()>);

impl Answer {
    /// Whether the ledger took the answer in within `limit`.
    pub(crate) async fn arrives_within(self, limit: Duration) -> bool {
        matches!(tokio::time::timeout(limit, self.0).await, Ok(Ok(())))
    }
}

/// The least that answers a request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Heartbeat,
    Observation,
    /// An observation, with every check run afresh by the cluster's current record.
    Everything,
}

struct Listener {
    cluster: ClusterId,
    ask: ProbeId,
    sender: oneshot::Sender<()>,
}

pub(crate) struct Desk {
    pub(crate) ledger: Ledger,
    batch: Batch,
    batch_bytes: usize,
    next_version: i64,
    receipts: Receipts,
    news: News,
    asks: Vec<ProbeRequest>,
    listeners: Vec<Listener>,
}

impl Desk {
    pub(super) fn new(ledger: Ledger, lease: Lease, receipts: Vec<Receipt>) -> Self {
        Self {
            ledger,
            batch: Batch::default(),
            batch_bytes: 0,
            next_version: lease.first_version(),
            news: News::new(lease.epoch),
            receipts: receipts.into_iter().collect(),
            asks: Vec::new(),
            listeners: Vec::new(),
        }
    }

    /// The reply that an earlier call with this ticket got, if there was one.
    pub(crate) fn earlier_reply<R: Message + Default>(
        &self,
        ticket: Option<&Ticket>,
    ) -> Result<Option<R>, Error> {
        ticket.map_or(Ok(None), |ticket| self.receipts.reply_to(ticket))
    }

    /// Does `work` unless a call with this ticket has, and gives the same reply either way.
    pub(crate) fn once<R: Message + Default>(
        &mut self,
        ticket: Option<Ticket>,
        now: Timestamp,
        work: impl FnOnce(&mut Self) -> Result<R, Error>,
    ) -> Result<R, Error> {
        if let Some(reply) = self.earlier_reply(ticket.as_ref())? {
            return Ok(reply);
        }
        let reply = work(self)?;
        if let Some(Ticket { method, key }) = ticket {
            let receipt =
                Receipt { method: method.into(), key, reply: reply.encode_to_vec(), time: now };
            self.batch_bytes += receipt.reply.len();
            self.batch.receipts.push(receipt.clone());
            self.receipts.insert(receipt);
        }
        Ok(reply)
    }

    pub(crate) fn store_decision(&mut self, record: DecisionRecord) {
        self.batch_bytes += record.size();
        self.batch.decisions.push(record);
    }

    pub(crate) fn store_kubeconfig(&mut self, cluster: ClusterId, kubeconfig: SecretString) {
        self.batch_bytes += kubeconfig.expose_secret().len();
        self.batch.kubeconfigs.insert(cluster, kubeconfig);
    }

    /// Adds a change of some other table to the next commit.
    pub(crate) fn write(&mut self, write: Write) {
        self.batch.writes.push(write);
    }

    /// A place in a lane, behind every operation so far.
    pub(crate) fn next_position(&mut self) -> i64 {
        self.next_version += 1;
        self.next_version - 1
    }

    /// Starts an operation with the next commit. Its `payload` is sealed.
    pub(crate) fn start(
        &mut self,
        task: Task,
        origin: Origin,
        payload: Option<SecretString>,
        now: Timestamp,
    ) -> Result<Operation, Error> {
        let spec = self.ledger.new_operation(task, origin, now)?;
        let position = self.next_position();
        self.batch_bytes += payload.as_ref().map_or(0, |text| text.expose_secret().len());
        self.batch.operations.push(NewOperation { spec: spec.clone(), position, payload });
        Ok(spec.into())
    }

    /// Has the cluster probed, checked and observed, once the next commit is through.
    pub(crate) fn probe(&mut self, cluster: ClusterId) -> Answer {
        self.listen(cluster, Want::Everything)
    }

    /// Like [`Self::probe`], but with no checks, and quicker where nothing has changed.
    pub(crate) fn refresh(&mut self, cluster: ClusterId) -> Answer {
        self.listen(cluster, Want::Heartbeat)
    }

    fn listen(&mut self, cluster: ClusterId, want: Want) -> Answer {
        let (sender, receiver) = oneshot::channel();
        let ask = self.ask(vec![cluster], want);
        self.listeners.push(Listener { cluster, ask, sender });
        self.wake_listeners();
        Answer(receiver)
    }

    fn ask(&mut self, clusters: Vec<ClusterId>, want: Want) -> ProbeId {
        let ask = self.ledger.new_probe_id();
        let (takes_heartbeat, rechecks) = (want == Want::Heartbeat, want == Want::Everything);
        let trace_context = berth_telemetry::trace_context();
        self.asks.push(ProbeRequest {
            clusters,
            id: ask,
            takes_heartbeat,
            rechecks,
            trace_context,
        });
        ask
    }

    /// What a watcher of the clusters that is at `mark` lacks, and the place after it.
    pub(crate) fn cluster_news(
        &mut self,
        mark: Option<Mark>,
        now: Timestamp,
        render: fn(&ClusterStatus) -> v1::Cluster,
    ) -> (Vec<Event>, Mark) {
        let ledger = &self.ledger;
        let fleet = ledger.clusters().filter_map(|c| ledger.cluster_status(&c.name, now).ok());
        self.news.since(mark, fleet.map(|status| render(&status)), now)
    }

    pub(super) fn receive(&mut self, report: Report, now: Timestamp) {
        self.ledger.receive(report, now);
        self.wake_listeners();
    }

    pub(super) fn tick(&mut self, now: Timestamp) {
        self.ledger.forget_idle(now);
        self.receipts.forget_old(now);
        self.wake_listeners();
        // A request may have been lost, so those that somebody waits on are repeated too.
        let awaited = self.listeners.iter().map(|listener| listener.cluster).collect();
        for (clusters, want) in [
            (self.ledger.clusters_to_observe(), Want::Observation),
            (self.ledger.clusters_to_recheck(), Want::Everything),
            (awaited, Want::Heartbeat),
        ] {
            if !clusters.is_empty() {
                self.ask(clusters, want);
            }
        }
    }

    fn wake_listeners(&mut self) {
        let is_done =
            |l: &mut Listener| l.sender.is_closed() || self.ledger.has_answered(l.cluster, l.ask);
        for listener in self.listeners.extract_if(.., is_done) {
            listener.sender.send(()).ok();
        }
    }

    /// Roughly: an allocation's row is no larger than its decision's, and is not counted.
    pub(super) fn uncommitted_bytes(&self) -> usize {
        self.batch_bytes
    }

    /// What must be committed, and the requests to send afterwards.
    pub(super) fn take(&mut self) -> (Batch, Vec<ProbeRequest>) {
        let (changes, first_version) = (self.ledger.take_changes(), self.next_version);
        self.next_version += i64::try_from(changes.allocations.len()).unwrap_or(0);
        let batch = Batch { changes, first_version, ..std::mem::take(&mut self.batch) };
        self.batch_bytes = 0;
        (batch, std::mem::take(&mut self.asks))
    }
}
