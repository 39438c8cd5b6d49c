//! The shared store, against real servers.

mod conformance;
mod format;
mod layers;
mod outage;
mod processes;
mod resend;
mod secrets;
mod support;
mod url;
