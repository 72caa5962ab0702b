//! Dials one member of a control plane, and reads the certificate that it serves.
