//! What a graph shares with its siblings: the engine and the background tasks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Engine;
use super::alone::Waiters;
use super::group::Committer;
use super::publisher::Publisher;
use super::sweep::Sweeper;

pub(super) struct Tasks {
    pub committer: Arc<Committer>,
    pub publisher: Arc<Publisher>,
    pub waiters: Waiters,
    _sweeper: Option<Sweeper>,
}

impl Tasks {
    fn start(engine: &Engine, sweep_interval: Option<Duration>) -> Self {
        Self {
            committer: Committer::new(engine.clone()),
            publisher: Publisher::new(engine.clone()),
            waiters: Waiters::new(engine.db.pool().status().max_size),
            _sweeper: sweep_interval.map(|interval| Sweeper::start(engine.clone(), interval)),
        }
    }
}

pub(super) struct Shared {
    pub engine: Engine,
    sweep_interval: Option<Duration>,
    on_first_runtime: Tasks,
    /// Takes over once calls come from a second runtime, as the first may have stopped its tasks halfway.
    on_own_runtime: OnceLock<Tasks>,
}

impl Shared {
    pub fn new(engine: Engine, sweep_interval: Option<Duration>) -> Self {
        let on_first_runtime = Tasks::start(&engine, sweep_interval);
        Self { engine, sweep_interval, on_first_runtime, on_own_runtime: OnceLock::new() }
    }

    pub fn tasks(&self) -> &Tasks {
        match self.engine.db.has_left_first_runtime() {
            true => self.on_own_runtime.get_or_init(|| Tasks::start(&self.engine, self.sweep_interval)),
            false => &self.on_first_runtime,
        }
    }
}
