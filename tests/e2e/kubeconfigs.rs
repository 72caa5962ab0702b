//! Kubeconfigs as people have them connect to a real API server.
