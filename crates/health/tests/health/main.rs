//! The checks, against real API servers.

mod addons;
mod api_server;
mod certificates;
mod crashloops;
mod kubeadm;
mod members;
mod nodes;
mod permissions;
mod rig;
mod upgrade;
