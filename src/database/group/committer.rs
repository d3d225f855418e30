//! Group commit for writes.
//!
//! A group commits in one round trip, and so may neither wait long for a lock nor run long.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::lane::{EAGER_LANES, GroupCommit, Lanes};
use super::queued::{QueuedWrite, answer_each, graphs_of, make_ready, time_left};
use super::queues::{Group, Queues};
use crate::database::Engine;
use crate::database::engine::TimeLimit;
use crate::database::retry::SHORT_WAIT;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::write::{Plan, Settings, Write, Written};

/// How long the parts of a group that was held up wait for a lock, which only has to show who is held.
const PART_WAIT: Duration = Duration::from_millis(1);
/// How long one statement of a group may run.
const GROUP_TIME: Duration = Duration::from_secs(1);
/// The longest that a caller goes without looking at the queues.
const LONGEST_NAP: Duration = Duration::from_millis(200);
/// The queue that is worth a further lane.
const BACKLOG: usize = 64;
/// Callers past this many queued bytes wait for room. A write counts for at least `LEAST_ROOM`.
const ROOM: usize = 64 << 20;
const LEAST_ROOM: usize = 16 << 10;

pub(crate) struct Committer {
    pub(super) engine: Engine,
    lanes: Mutex<Lanes<Queues>>,
    room: Arc<Semaphore>,
    /// The most connections for lanes and turns together: half of the pool.
    width: usize,
    /// Half of those may wait for a claim.
    pub(super) most_turns: usize,
    pub(super) turns: Semaphore,
    /// And half of these may do so for the whole wait, which keeps their place in the server's queue.
    pub(super) long_turns: Semaphore,
    /// A further quarter of the pool.
    pub(super) slow_writes: Semaphore,
}

impl Committer {
    pub fn new(engine: Engine) -> Arc<Self> {
        let (half, quarter) = (engine.share_of_pool(2), engine.share_of_pool(4));
        Arc::new(Self {
            engine,
            lanes: Mutex::default(),
            room: Arc::new(Semaphore::new(ROOM)),
            width: half,
            most_turns: quarter,
            turns: Semaphore::new(quarter),
            long_turns: Semaphore::new(quarter / 2),
            slow_writes: Semaphore::new(quarter),
        })
    }

    pub async fn submit(self: &Arc<Self>, write: Write) -> Result<Written> {
        let patience = self.engine.patience(self.engine.settings.wait_for(&[&write]));
        let (deadline, room) = (patience.deadline, write.size().clamp(LEAST_ROOM, ROOM) as u32);
        let Ok(Ok(room)) = timeout(deadline.wait, self.room.clone().acquire_many_owned(room)).await else {
            return Err(Error::new(ErrorKind::Busy, "more writes are queued than the server took within the wait"));
        };
        let (queued, mut replied) = QueuedWrite::new(write, patience, room);
        self.enqueue(queued);

        let mut nap = SHORT_WAIT;
        loop {
            if let Ok(reply) = timeout(nap, &mut replied).await {
                return reply
                    .map_err(|_| Error::new(ErrorKind::OutcomeUnknown, "the runtime shut down during the write"))?;
            }
            let mut lanes = self.lock();
            if deadline.time_left().is_zero() {
                lanes.queue.fail_overdue();
            }
            // The lanes that run may all be held up.
            let has_waited = lanes.queue.open.front().is_some_and(|first| first.arrived.elapsed() >= SHORT_WAIT);
            if has_waited || !lanes.queue.parts.is_empty() {
                self.start_lane(&mut lanes);
            }
            nap = LONGEST_NAP.min(nap * 2);
        }
    }

    pub(super) fn enqueue(self: &Arc<Self>, queued: QueuedWrite) {
        let mut lanes = self.lock();
        if let Some(waiting) = lanes.queue.by_claim.get_mut(&queued.write.key.claim) {
            return waiting.push_back(queued);
        }
        lanes.queue.open.push_back(queued);
        if lanes.running < EAGER_LANES || lanes.queue.open.len().is_multiple_of(BACKLOG) {
            self.start_lane(&mut lanes);
        }
    }

    pub(super) fn group_time(&self) -> Duration {
        GROUP_TIME.min(self.engine.db.timeouts.reply / 2)
    }

    async fn commit_at_once(
        &self,
        group: &[QueuedWrite],
        wait: Duration,
        time_limit: Option<TimeLimit>,
    ) -> Result<Vec<Result<Written>>> {
        let writes: Vec<_> = group.iter().map(|queued| &queued.write).collect();
        let plan = Plan::for_group(&writes, &Settings { wait, ..self.engine.settings })?;
        let (steps, graphs) = (plan.steps(), graphs_of(&writes));
        let session = self.engine.db.session_within(time_left(group)).await?;
        plan.results(&self.engine.commit_on(session, &steps, &graphs, time_limit, false).await?)
    }
}

impl GroupCommit for Committer {
    type Queue = Queues;
    type Group = Group;

    fn db(&self) -> &Db {
        &self.engine.db
    }

    fn lanes(&self) -> &Mutex<Lanes<Queues>> {
        &self.lanes
    }

    fn most_lanes(&self) -> usize {
        let running_turns = self.most_turns - self.turns.available_permits();
        (self.width - running_turns).max(1)
    }

    fn take_group(&self, lanes: &mut Lanes<Queues>) -> Option<Group> {
        let group = lanes.queue.take_group()?;
        // A limit costs two more messages. A lone write can do without while it leaves others a lane.
        let leaves_a_lane = lanes.running + self.most_turns < self.width;
        Some(Group { may_run_long: group.writes.len() == 1 && leaves_a_lane, ..group })
    }

    async fn commit_group(self: &Arc<Self>, Group { mut writes, was_held, may_run_long }: Group) {
        if !make_ready(&mut writes) {
            return;
        }
        let wait = if was_held { PART_WAIT } else { SHORT_WAIT };
        let limit = TimeLimit { each_statement: self.group_time(), is_shared: writes.len() > 1 };
        match self.commit_at_once(&writes, wait, (!may_run_long).then_some(limit)).await {
            Ok(results) => answer_each(writes, results),
            Err(error) if !may_run_long && error.why().is_cancellation() => self.recover_from_slow(writes),
            Err(error) => self.recover(writes, &error),
        }
    }
}
