//! `harmony-visitor serve`: the real program, called directly and through real proxies.
#![cfg(target_os = "linux")]

mod check;
mod connections;
mod proxies;
mod revocation;
mod service;
mod signed_calls;
mod start;
mod store;
mod wire;
