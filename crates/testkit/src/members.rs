//! More API servers on one control plane's etcd.
