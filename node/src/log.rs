//! The core's events, for standard error or for the application's logger.
//!
//! They come from any thread, and none may wait for JavaScript. So they go into a bounded queue,
//! and the logger's thread is woken to take them.

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

use napi::bindgen_prelude::{Either3, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi::{Result, Status};
use napi_derive::napi;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

const MAX_WAITING: usize = 1024;

static LOGGER: Mutex<Option<Logger>> = Mutex::new(None);

/// Sends warnings to standard error, for as long as there is no logger.
#[napi(catch_unwind, strict)]
pub fn start_logging() {
    let _ = harmony_support::stderr_subscriber(Level::INFO, true).with(Divert).try_init();
}

/// Gives the warnings that are waiting a second to be written.
#[napi(catch_unwind, strict)]
pub fn flush_log() {
    harmony_support::flush_log();
}

/// Keeps events for [`take_events`], and calls `wake` when there are some.
#[napi(catch_unwind, strict)]
pub fn keep_events(wake: Option<Function<'_, (), ()>>) -> Result<()> {
    // Weak, so that it does not keep the process alive.
    let wake = wake.map(|wake| wake.build_threadsafe_function().weak::<true>().build());
    *logger() = wake.transpose()?.map(|wake| Logger {
        wake: Box::new(move || wake.call((), NonBlocking)),
        waiting: Vec::new(),
    });
    Ok(())
}

/// The names and values of one event.
#[napi]
pub type EventFields = Vec<(String, Either3<String, f64, bool>)>;

/// The events that are waiting.
#[napi(catch_unwind, strict)]
pub fn take_events() -> Vec<EventFields> {
    let waiting = logger().as_mut().map(|logger| std::mem::take(&mut logger.waiting));
    waiting.into_iter().flatten().map(|Fields(fields)| fields).collect()
}

struct Logger {
    wake: Box<dyn Fn() -> Status + Send>,
    waiting: Vec<Fields>,
}

fn logger() -> MutexGuard<'static, Option<Logger>> {
    LOGGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets through to standard error only the warnings that no logger takes.
struct Divert;

impl<S: Subscriber> Layer<S> for Divert {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let level = *event.metadata().level();
        let Some(logger) = &mut *logger() else { return level <= Level::WARN };
        let is_full = logger.waiting.len() >= MAX_WAITING;
        // The logger may have belonged to a worker thread that has ended.
        if is_full || (logger.waiting.is_empty() && (logger.wake)() != Status::Ok) {
            return level <= Level::WARN;
        }
        let mut fields = Fields(vec![("level".into(), Either3::A(level.as_str().to_lowercase()))]);
        event.record(&mut fields);
        logger.waiting.push(fields);
        false
    }
}

struct Fields(EventFields);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name().into(), Either3::A(value.into())));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name().into(), Either3::B(value as f64)));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.push((field.name().into(), Either3::C(value)));
    }
}
