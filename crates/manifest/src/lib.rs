//! Reads Kubernetes manifests, and the demand that they make.
