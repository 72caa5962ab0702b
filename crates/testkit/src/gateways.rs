//! Proxies that stand between Berth and an API server.
