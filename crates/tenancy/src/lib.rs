//! Environments, and the suspension of tenants.
