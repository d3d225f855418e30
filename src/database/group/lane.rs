//! A lane is a task that commits one group after another, until nothing is queued.
//!
//! It takes whatever has come meanwhile, so a lone call never waits for company.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;

use crate::db::Db;

pub(super) const MAX_GROUP: usize = 1000;
/// Lanes that start for any call: one can run while the other's commit is flushed.
pub(super) const EAGER_LANES: usize = 2;

/// A queue, and how many lanes serve it. One lock covers both, so nothing is left queued with no lane.
#[derive(Default)]
pub(super) struct Lanes<Q> {
    pub queue: Q,
    pub running: usize,
}

/// One kind of call that is committed in groups.
pub(super) trait GroupCommit: Send + Sync + Sized + 'static {
    type Queue;
    type Group: Send;

    fn db(&self) -> &Db;

    fn lanes(&self) -> &Mutex<Lanes<Self::Queue>>;

    /// How many lanes may run now.
    fn most_lanes(&self) -> usize;

    /// `None` if nothing is queued.
    fn take_group(&self, lanes: &mut Lanes<Self::Queue>) -> Option<Self::Group>;

    /// Answers each of the group's callers, or queues its call again.
    fn commit_group(self: &Arc<Self>, group: Self::Group) -> impl Future<Output = ()> + Send;

    fn lock(&self) -> MutexGuard<'_, Lanes<Self::Queue>> {
        self.lanes().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a further lane, if one may run.
    fn start_lane(self: &Arc<Self>, lanes: &mut Lanes<Self::Queue>) {
        if lanes.running < self.most_lanes() {
            lanes.running += 1;
            self.db().spawn(run_lane(self.clone()));
        }
    }
}

async fn run_lane(calls: Arc<impl GroupCommit>) {
    while let Some(group) = next_group(&*calls) {
        // A panic drops its group, whose callers learn of that. The lane is counted, so it must go on.
        _ = AssertUnwindSafe(calls.commit_group(group)).catch_unwind().await;
    }
}

/// With `None` the lane has ended.
fn next_group<G: GroupCommit>(calls: &G) -> Option<G::Group> {
    let mut lanes = calls.lock();
    let group = if lanes.running > calls.most_lanes() { None } else { calls.take_group(&mut lanes) };
    lanes.running -= usize::from(group.is_none());
    group
}
