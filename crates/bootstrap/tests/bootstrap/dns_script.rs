//! The script that sends the cluster's domain to the cluster's DNS.

use berth_bootstrap::Step;
use serde_json::Value;

use crate::fixtures::{profile, rendered};
use crate::node::Node;

const UNIT: &str = "systemd-resolved";
const UPSTREAMS: &str = "run/systemd/resolve/resolv.conf";

fn agent() -> Vec<Value> {
    rendered(&profile("nodes: {dns: {enabled: true}}"), &Step::NodeDns, "unused")
}

#[test]
fn the_domain_is_routed_with_one_restart_and_can_be_taken_off_again() {
    let node = Node::running(UNIT);
    node.write("etc/systemd/resolved.conf", "[Resolve]\n#DNS=192.0.2.1\nDNS=\n");
    node.write(UPSTREAMS, "nameserver 10.43.0.80\n");
    let before = node.files();
    for restarts in [vec![UNIT], vec![]] {
        node.run(&agent(), "install").unwrap();
        assert_eq!(node.restarts(), restarts);
    }
    assert_eq!(
        node.read("etc/systemd/resolved.conf.d/berth-cluster-dns.conf"),
        "[Resolve]\nDNS=10.43.0.8:5353\nDomains=~cluster.local\n"
    );
    node.run(&agent(), "remove").unwrap();
    assert_eq!((node.files(), node.restarts()), (before, vec![UNIT.into()]));
}

#[test]
fn it_backs_out_where_coredns_would_become_its_own_upstream() {
    let node = Node::running(UNIT);
    node.write(UPSTREAMS, "nameserver 10.43.0.8\n");
    assert!(node.run(&agent(), "install").unwrap_err().contains("would loop"));
    assert_eq!(node.files(), format!("./{UPSTREAMS}\n"));
    assert_eq!(node.restarts(), [UNIT, UNIT]);
}

#[test]
fn a_node_with_global_servers_or_without_resolved_is_reported_and_left_alone() {
    let node = Node::running(UNIT);
    node.write("etc/systemd/resolved.conf.d/cloud.conf", "[Resolve]\nDNS=192.0.2.1\n");
    assert!(node.run(&agent(), "install").unwrap_err().contains("cloud.conf sets global DNS"));
    assert!(node.restarts().is_empty());

    let node = Node::running("dnsmasq");
    assert!(node.run(&agent(), "install").unwrap_err().contains("is not running"));
    assert_eq!(node.files(), "");
}
