//! The runtime that a database's connections and background tasks run on.
//!
//! It is the callers' own for as long as they all share one. Once a call comes from a second, either
//! may stop or go while the other still needs what runs on it, so all moves to a thread of ours.

use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use tokio::runtime::{Builder, Handle};

/// Shared by the whole process, and started only if it is needed. `None` if the system gave no thread.
static OWN: LazyLock<Option<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().ok()?;
    let (handle, thread) = (runtime.handle().clone(), std::thread::Builder::new().name("graph-once".into()));
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).ok().map(|_| handle)
});

#[derive(Default)]
pub(crate) struct Runtime {
    first: OnceLock<Handle>,
    moved_at: OnceLock<Instant>,
}

impl Runtime {
    fn first(&self) -> &Handle {
        self.first.get_or_init(Handle::current)
    }

    /// When it moved to our own thread, which it does now if the caller is on another runtime than the first.
    pub fn moved_at(&self) -> Option<Instant> {
        let is_elsewhere = || !Handle::try_current().is_ok_and(|current| current.id() == self.first().id());
        self.moved_at.get().or_else(|| is_elsewhere().then(|| self.moved_at.get_or_init(Instant::now))).copied()
    }

    pub fn handle(&self) -> &Handle {
        self.moved_at().and_then(|_| OWN.as_ref()).unwrap_or_else(|| self.first())
    }
}
