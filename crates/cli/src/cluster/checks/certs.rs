//! `berth cluster certs`.

use std::path::PathBuf;

use anyhow::Result;
use berth_client::read_text;
use berth_proto::v1;

use crate::exit::Exit;
use crate::output::{ApiEnum, Output, Table, age, counted, sentence, time};
use crate::session::{Session, new_request_id, rpc};

#[derive(clap::Args, Debug)]
pub struct Certs {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this cluster's
    cluster: Option<String>,
    /// Only those that have ended, or end within 30 days
    #[arg(long)]
    expiring: bool,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    /// Record the output of `kubeadm certs check-expiration`, as text or JSON
    #[command(after_help = "It replaces the cluster's last import.\n\nExamples:\n  \
        berth cluster certs import eu-1 -f certs.txt\n  \
        ssh cp-1 sudo kubeadm certs check-expiration | berth cluster certs import eu-1")]
    Import {
        /// The cluster's name
        name: String,
        /// The file that has it; - is standard input
        #[arg(long, short, default_value = "-")]
        file: PathBuf,
    },
    /// Forget a cluster's import
    #[command(after_help = "Examples:\n  berth cluster certs forget eu-1")]
    Forget {
        /// The cluster's name
        name: String,
    },
}

impl Certs {
    pub(super) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self.command {
            None => list(berth, out, self.cluster.unwrap_or_default(), self.expiring).await,
            Some(Command::Import { name, file }) => {
                import(berth, out, name, read_text(&file)?.1).await
            }
            Some(Command::Forget { name }) => {
                let request = v1::DeleteCertificateImportRequest {
                    cluster: name.clone(),
                    request_id: new_request_id()?,
                };
                let reply =
                    berth.call(request, rpc!(maintenance.delete_certificate_import)).await?;
                out.show(&reply, [&name], || {
                    vec![sentence(format!("{name} has no imported certificates now."))]
                })
            }
        }
    }
}

async fn list(berth: &Session, out: Output, cluster: String, only_expiring: bool) -> Result<Exit> {
    let request = v1::ListCertificatesRequest { cluster, only_expiring, ..Default::default() };
    let reply = berth.list(request, None, rpc!(maintenance.list_certificates)).await?;
    let rows: Vec<_> = (reply.certificates.iter())
        .filter_map(|one| Some((&one.cluster, one.certificate.as_ref()?)))
        .collect();
    let if_empty = if only_expiring {
        "No known certificate ends within 30 days."
    } else {
        "No certificates are known."
    };
    out.remark_on_list(rows.len(), "", if_empty);
    out.show(&reply, rows.iter().map(|(cluster, one)| format!("{cluster}/{}", one.name)), || {
        let table = Table::of(&rows, out)
            .column("CLUSTER", |(cluster, _)| cluster)
            .folded("CERTIFICATE", |(_, one)| &one.name)
            .column(
                "EXPIRES",
                |(_, one)| if out == Output::Wide { time(one.expire_time) } else { day(one) },
            )
            .column("STATUS", |(_, one)| one.expiry().text())
            .column("IMPORTED", |(_, one)| import_age(one))
            .spare("AUTHORITY", |(_, one)| &one.authority);
        vec![table.render()]
    })
}

async fn import(berth: &Session, out: Output, name: String, output: String) -> Result<Exit> {
    let request = v1::ImportCertificatesRequest {
        cluster: name.clone(),
        output,
        request_id: new_request_id()?,
    };
    let reply = berth.call(request, rpc!(maintenance.import_certificates)).await?;
    let mut text =
        format!("Imported {} for {name}.", counted(reply.certificates.len(), "certificate"));
    if let Some(first) = reply.certificates.first() {
        text += &format!(" The first to end is {}, on {}.", first.name, day(first));
    }
    if !reply.missing.is_empty() {
        text += &format!(" kubeadm did not find {}.", reply.missing.join(", "));
    }
    out.show(&reply, reply.certificates.iter().map(|one| &one.name), || vec![sentence(text)])
}

fn day(certificate: &v1::Certificate) -> String {
    time(certificate.expire_time).split('T').next().unwrap_or_default().into()
}

/// Empty for one that was not imported.
pub(super) fn import_age(certificate: &v1::Certificate) -> String {
    certificate.import_time.map(|time| format!("{} ago", age(Some(time)))).unwrap_or_default()
}
