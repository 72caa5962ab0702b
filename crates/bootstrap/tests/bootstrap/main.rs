//! Profiles, their node scripts, and bootstraps of real control planes.

#![cfg(test)]

mod cluster;
mod containerd;
mod dns_script;
mod fixtures;
mod lifecycle;
mod mirror_script;
mod node;
mod objects;
mod platforms;
mod profiles;
mod refusals;
mod registry;
mod rollouts;
