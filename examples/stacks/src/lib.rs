//! Harmony in other people's stacks. Each module is meant to be copied.

pub mod actix;
pub mod browser;
pub mod grpc;
