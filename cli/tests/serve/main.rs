//! `harmony-visitor serve`: the real program, called directly and through real proxies.
#![cfg(target_os = "linux")]

mod api;
mod caller;
mod check;
mod connections;
mod fastapi;
mod proxies;
mod reload;
mod revocation;
mod runbook;
mod service;
mod signed_calls;
mod start;
mod store;
mod wire;
