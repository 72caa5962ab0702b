//! Presents a client certificate of any X.509 version.
