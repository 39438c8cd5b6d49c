//! Noticing when a handler charges an address that may be a BFF's.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::Group;

/// A power of two. It only decides a report, so an address may push another out.
const PLACES: usize = 64;

pub(crate) type Observer = Box<dyn Fn(IpAddr) + Send + Sync>;

pub(crate) struct Watch {
    groups: [AtomicU64; PLACES],
    observer: OnceLock<Observer>,
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self { groups: [const { AtomicU64::new(0) }; PLACES], observer: OnceLock::new() }
    }

    pub(crate) fn add(&self, group: Group, observer: impl FnOnce() -> Observer) {
        self.observer.get_or_init(observer);
        // Reading first spares the other cores.
        if self.place(group).load(Relaxed) != !group.0 {
            self.place(group).store(!group.0, Relaxed);
        }
    }

    #[inline]
    pub(super) fn notice(&self, group: Group, address: IpAddr) {
        if self.place(group).load(Relaxed) == !group.0 {
            self.report(group, address);
        }
    }

    #[cold]
    fn report(&self, group: Group, address: IpAddr) {
        self.place(group).store(0, Relaxed);
        if let Some(observer) = self.observer.get() {
            observer(address);
        }
    }

    /// A group is kept inverted there, so that `::1` does not look like an empty place.
    #[inline]
    fn place(&self, group: Group) -> &AtomicU64 {
        &self.groups[group.0 as usize % PLACES]
    }
}
