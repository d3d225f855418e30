//! What the graphs of a database share: the engine and the background tasks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Engine;
use super::alone::Waiters;
use super::group::{Committer, Publisher};
use super::sweep::Sweeper;

pub(crate) struct Tasks {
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
            waiters: Waiters::new(engine.clone()),
            _sweeper: sweep_interval.map(|interval| Sweeper::start(engine.clone(), interval)),
        }
    }
}

pub(crate) struct Services {
    pub engine: Engine,
    sweep_interval: Option<Duration>,
    on_first_runtime: OnceLock<Tasks>,
    /// Takes over once calls come from a second runtime, as the first may have stopped its tasks halfway.
    on_own_runtime: OnceLock<Tasks>,
}

impl Services {
    pub(super) fn new(engine: Engine, sweep_interval: Option<Duration>) -> Self {
        Self { engine, sweep_interval, on_first_runtime: OnceLock::new(), on_own_runtime: OnceLock::new() }
    }

    /// Starts them if they are not running. Only graphs ask, so a handle that only looks never sweeps.
    pub fn tasks(&self) -> &Tasks {
        let has_moved = self.engine.db.has_left_first_runtime();
        let tasks = if has_moved { &self.on_own_runtime } else { &self.on_first_runtime };
        tasks.get_or_init(|| Tasks::start(&self.engine, self.sweep_interval))
    }
}
