//! `berth nodegroup`.

mod flags;
mod machines;
mod settings;
mod show;

use anyhow::{Result, ensure};
use berth_client::from_canonical;
use berth_proto::{json_to_struct, v1};

use self::flags::{GroupFlags, MergePatch};
use crate::exit::Exit;
use crate::output::{Output, sentence, warn};
use crate::session::{Session, new_request_id, rpc};

pub(crate) const EXAMPLES: &str = "\
Examples:
  berth nodegroup list eu-1
  berth nodegroup scale eu-1 workers 5";

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List a cluster's node groups
    #[command(visible_alias = "ls", after_help = "Examples:\n  berth nodegroup list eu-1 -o wide")]
    List {
        /// The cluster's name
        cluster: String,
    },
    /// Show a node group
    #[command(visible_alias = "describe")]
    #[command(after_help = "Examples:\n  berth nodegroup get eu-1 workers -o yaml")]
    Get(Named),
    /// Make a node group, from the cluster's defaults and these flags
    #[command(
        visible_alias = "add",
        after_help = "Examples:\n  \
        berth nodegroup create eu-1 workers --replicas 3 --instance-type cx42\n  \
        berth nodegroup create eu-1 gpu -f gpu.yaml --taint gpu=yes:NoSchedule"
    )]
    Create {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        flags: Box<GroupFlags>,
    },
    /// Change a node group, and leave all else in it as it is
    #[command(
        visible_alias = "update",
        after_help = "Examples:\n  \
        berth nodegroup patch eu-1 workers --min 2 --max 10\n  \
        berth nodegroup patch eu-1 workers --patch '{\"taints\": null}'\n  \
        berth nodegroup patch eu-1 workers --apply-defaults"
    )]
    Patch {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        flags: Box<GroupFlags>,
        /// First lay the cluster's defaults over it again
        #[arg(long)]
        apply_defaults: bool,
    },
    /// Set how many machines a node group has
    #[command(after_help = "Examples:\n  berth nodegroup scale eu-1 workers 5")]
    Scale {
        #[command(flatten)]
        named: Named,
        /// How many
        #[arg(allow_negative_numbers = true)]
        replicas: i32,
    },
    /// Delete a node group and its machines
    #[command(after_help = "Examples:\n  berth nodegroup delete eu-1 workers")]
    Delete(Named),
    /// List a node group's machines, with their nodes and their errors
    #[command(after_help = "Examples:\n  berth nodegroup nodes eu-1 workers -o wide")]
    Nodes {
        #[command(flatten)]
        named: Named,
        /// Leave out the problems of nodes under five minutes old
        #[arg(long)]
        hide_new_problems: bool,
    },
    /// Show what a node group's nodes use now
    #[command(visible_alias = "top")]
    #[command(after_help = "Examples:\n  berth nodegroup metrics eu-1 workers")]
    Metrics(Named),
    /// List the events of a node group and its machines, oldest first
    #[command(after_help = "Examples:\n  berth nodegroup events eu-1 workers --type warning")]
    Events {
        #[command(flatten)]
        named: Named,
        /// Only those of this type: warning or normal
        #[arg(long = "type", value_name = "TYPE")]
        only: Option<String>,
    },
    /// Show or change a cluster's defaults for new groups, and where its Cluster API is
    #[command(after_help = "Examples:\n  berth nodegroup settings eu-1\n  \
        berth nodegroup settings eu-1 --provider hetzner --os ubuntu \\\n    \
        --set location=fsn1 --set-file token=token.txt --ssh-key id_ed25519.pub\n  \
        berth nodegroup settings us-1 --management-cluster hub --namespace fleet")]
    Settings(Box<settings::Settings>),
}

#[derive(clap::Args, Debug)]
pub struct Named {
    /// The cluster's name
    cluster: String,
    /// The group's name
    name: String,
}

impl Command {
    pub(crate) async fn run(self, berth: &Session, out: Output) -> Result<Exit> {
        match self {
            Self::List { cluster } => {
                let request = v1::ListNodeGroupsRequest { cluster, ..Default::default() };
                let reply = berth.list(request, None, rpc!(node_groups.list_node_groups)).await?;
                out.show_list(&reply, "No node groups found.", |group| &group.name, show::columns)
            }
            Self::Get(Named { cluster, name }) => {
                let request = v1::GetNodeGroupRequest { cluster, name };
                let reply = berth.call(request, rpc!(node_groups.get_node_group)).await?;
                let group = reply.node_group.clone().unwrap_or_default();
                out.show(&reply, [&group.name], || vec![show::described(&group)])
            }
            Self::Create { named, flags } => named.create(berth, out, flags.draft()?).await,
            Self::Patch { named, flags, apply_defaults } => {
                let draft = flags.draft()?;
                ensure!(apply_defaults || !draft.0.is_empty(), "nothing to change: see --help");
                named.patch(berth, out, draft, apply_defaults).await
            }
            Self::Scale { named, replicas } => {
                let mut draft = MergePatch::default();
                draft.set(["replicas"], Some(replicas));
                named.patch(berth, out, draft, false).await
            }
            Self::Delete(Named { cluster, name }) => {
                let request = v1::DeleteNodeGroupRequest {
                    cluster,
                    name: name.clone(),
                    request_id: new_request_id()?,
                };
                let reply = berth.call(request, rpc!(node_groups.delete_node_group)).await?;
                warn(&reply.warnings);
                let said =
                    format!("Deleted the node group {name}. Its machines are being removed.");
                out.show(&reply, [&name], || vec![sentence(said)])
            }
            Self::Nodes { named, hide_new_problems } => {
                named.nodes(berth, out, hide_new_problems).await
            }
            Self::Metrics(named) => named.metrics(berth, out).await,
            Self::Events { named, only } => {
                named.events(berth, out, only.unwrap_or_default()).await
            }
            Self::Settings(settings) => settings.run(berth, out).await,
        }
    }
}

impl Named {
    async fn create(self, berth: &Session, out: Output, draft: MergePatch) -> Result<Exit> {
        let group = v1::NodeGroup { name: self.name, ..from_canonical(draft.0.into())? };
        let request = v1::CreateNodeGroupRequest {
            cluster: self.cluster,
            node_group: Some(group),
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(node_groups.create_node_group)).await?;
        let group = reply.node_group.clone().unwrap_or_default();
        warn(&reply.warnings);
        out.show(&reply, [&group.name], || vec![show::summary("Created", &group)])
    }

    async fn patch(
        self,
        berth: &Session,
        out: Output,
        draft: MergePatch,
        apply_defaults: bool,
    ) -> Result<Exit> {
        let request = v1::PatchNodeGroupRequest {
            cluster: self.cluster,
            name: self.name,
            patch: Some(json_to_struct(draft.0)),
            apply_defaults,
            request_id: new_request_id()?,
        };
        let reply = berth.call(request, rpc!(node_groups.patch_node_group)).await?;
        let group = reply.node_group.clone().unwrap_or_default();
        warn(&reply.warnings);
        out.show(&reply, [&group.name], || vec![show::summary("Updated", &group)])
    }
}
