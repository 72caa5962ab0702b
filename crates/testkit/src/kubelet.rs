//! A stand-in for the kubelets of a control plane's nodes.
