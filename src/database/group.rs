//! Group commit: self-committing writes that arrive together share a statement and a commit.
//!
//! A lane takes whatever is queued, so a lone write never waits for company. A group commits in one
//! round trip, and so may neither wait long for a lock nor run long. One that fails is split until
//! the culprit is alone. A write that is held up then goes on in its key's own queue, and a slow one
//! by itself. There it holds nobody else up, and is not committed once its caller has gone.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Engine;
use super::engine::TimeLimit;
use super::queues::{Group, Job, Queues};
use super::retry::Deadline;
use crate::error::{Error, ErrorKind, Result};
use crate::telemetry::measure;
use crate::value::{Digest, GraphId};
use crate::write::{Plan, Repeat, Settings, Write, Written};

/// How long a group waits for a lock, and a queued write for a further lane.
const GROUP_WAIT: Duration = Duration::from_millis(20);
/// How long the parts of a group that was held up wait for a lock, which only has to show who is held.
const PART_WAIT: Duration = Duration::from_millis(1);
const PARTS: usize = 8;
/// How long one statement of a group may run.
const GROUP_TIME: Duration = Duration::from_secs(1);
/// The longest that one key keeps a connection while other keys wait for theirs.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// The longest that a caller goes without looking at the queues.
const LONGEST_NAP: Duration = Duration::from_millis(200);
/// Lanes that start for any write: one can run while the other's commit is flushed.
const EAGER_LANES: usize = 2;
/// The queue that is worth a further lane.
const BACKLOG: usize = 64;
/// Callers past this many queued bytes wait for room. A write counts for at least `LEAST_ROOM`.
const ROOM: usize = 64 << 20;
const LEAST_ROOM: usize = 16 << 10;
/// The SQLSTATE of `graph_once.check_may_share`.
const MAY_NOT_SHARE: &str = "GO003";

pub(crate) struct Committer {
    engine: Engine,
    queues: Mutex<Queues>,
    room: Arc<Semaphore>,
    /// The most connections for lanes and turns together: half of the pool.
    width: usize,
    /// Half of those may wait for a claim.
    most_turns: usize,
    turns: Semaphore,
    /// And half of these may do so for the whole wait, which keeps their place in the server's queue.
    long_turns: Semaphore,
    /// A further quarter of the pool.
    slow_writes: Semaphore,
}

impl Committer {
    pub fn new(engine: Engine) -> Arc<Self> {
        let width = (engine.db.pool().status().max_size / 2).max(1);
        let most_turns = (width / 2).max(1);
        let (turns, long_turns) = (Semaphore::new(most_turns), Semaphore::new(most_turns / 2));
        let (room, slow_writes) = (Arc::new(Semaphore::new(ROOM)), Semaphore::new(most_turns));
        Arc::new(Self { engine, queues: Mutex::default(), room, width, most_turns, turns, long_turns, slow_writes })
    }

    pub async fn submit(self: &Arc<Self>, write: Write) -> Result<Written> {
        let deadline = Deadline::after(self.engine.settings.wait_for(&[&write]));
        let room = write.size().clamp(LEAST_ROOM, ROOM) as u32;
        let Ok(Ok(room)) = timeout(deadline.wait, self.room.clone().acquire_many_owned(room)).await else {
            return Err(Error::new(ErrorKind::Busy, "more writes are queued than the server took within the wait"));
        };
        let (job, mut replied) = Job::new(write, deadline, room);
        self.enqueue(job);

        let mut nap = GROUP_WAIT;
        loop {
            if let Ok(reply) = timeout(nap, &mut replied).await {
                return reply
                    .map_err(|_| Error::new(ErrorKind::OutcomeUnknown, "the runtime shut down during the write"))?;
            }
            let mut queues = self.queues();
            if deadline.time_left().is_zero() {
                queues.fail_overdue();
            }
            // The lanes that run may all be held up.
            if queues.open.front().is_some_and(|job| job.arrived.elapsed() >= GROUP_WAIT) || !queues.parts.is_empty() {
                self.start_lane(&mut queues);
            }
            nap = LONGEST_NAP.min(nap * 2);
        }
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enqueue(self: &Arc<Self>, job: Job) {
        let mut queues = self.queues();
        if let Some(waiting) = queues.by_claim.get_mut(&job.write.key.claim) {
            return waiting.push_back(job);
        }
        queues.open.push_back(job);
        if queues.lanes < EAGER_LANES || queues.open.len().is_multiple_of(BACKLOG) {
            self.start_lane(&mut queues);
        }
    }

    fn most_lanes(&self) -> usize {
        let running_turns = self.most_turns - self.turns.available_permits();
        (self.width - running_turns).max(1)
    }

    fn start_lane(self: &Arc<Self>, queues: &mut Queues) {
        if queues.lanes < self.most_lanes() {
            queues.lanes += 1;
            self.engine.db.spawn(self.clone().run_lane());
        }
    }

    async fn run_lane(self: Arc<Self>) {
        while let Some((Group { mut jobs, was_held }, may_run_long)) = self.next_group() {
            let wait = if was_held { PART_WAIT } else { GROUP_WAIT };
            if !ready(&mut jobs) {
                continue;
            }
            let limit = TimeLimit { each_statement: self.group_time(), is_shared: jobs.len() > 1 };
            let time_limit = (!may_run_long).then_some(limit);
            match self.commit_at_once(&jobs, wait, time_limit).await {
                Ok(results) => answer(jobs, results),
                Err(error) if time_limit.is_some() && error.sqlstate() == Some("57014") => self.recover_from_slow(jobs),
                Err(error) => self.recover(jobs, &error),
            }
        }
    }

    /// A lane's next group, and whether that needs no time limit. With `None` the lane has ended.
    fn next_group(&self) -> Option<(Group, bool)> {
        let mut queues = self.queues();
        let group = if queues.lanes > self.most_lanes() { None } else { queues.take_group() };
        // Under the lock, so that a write which comes now finds the lane free.
        queues.lanes -= usize::from(group.is_none());
        // A limit costs two more messages. A lone write can do without while it leaves others a lane.
        let leaves_a_lane = queues.lanes + self.most_turns < self.width;
        group.map(|group| {
            let may_run_long = group.jobs.len() == 1 && leaves_a_lane;
            (group, may_run_long)
        })
    }

    fn group_time(&self) -> Duration {
        GROUP_TIME.min(self.engine.db.timeouts.reply / 2)
    }

    async fn commit_at_once(
        &self,
        jobs: &[Job],
        wait: Duration,
        time_limit: Option<TimeLimit>,
    ) -> Result<Vec<Result<Written>>> {
        let writes: Vec<_> = jobs.iter().map(|job| &job.write).collect();
        let plan = Plan::for_group(&writes, &Settings { wait, ..self.engine.settings })?;
        let (steps, graphs) = (plan.steps(), graphs_of(&writes));
        let session = self.engine.db.session_within(time_left(jobs)).await?;
        plan.results(&self.engine.commit_on(session, &steps, &graphs, time_limit, false).await?)
    }

    /// Commits only once the writes are done. `None` if a caller went before that.
    async fn commit_patiently(&self, jobs: &mut [Job], wait: Duration) -> Result<Option<Vec<Result<Written>>>> {
        let session = self.engine.db.session_within(time_left(jobs)).await?;
        let wait = wait.min(time_left(jobs));
        let (writes, callers): (Vec<_>, Vec<_>) =
            jobs.iter_mut().map(|job| (&job.write, Box::pin(job.reply.closed()))).unzip();
        let plan = Plan::in_call_order(&writes, &Settings { wait, ..self.engine.settings })?;
        let steps = plan.steps();
        let (session, replies) = tokio::select! {
            biased;
            _ = select_all(callers) => return Ok(None),
            begun = self.engine.begin_and_run(session, &steps, wait, writes.len() > 1) => begun?,
        };
        let results = plan.results(&replies)?;
        self.engine.commit_open(&mut { session }, &[], &graphs_of(&writes), false).await?;
        Ok(Some(results))
    }

    fn recover(self: &Arc<Self>, jobs: Vec<Job>, error: &Error) {
        // As opposed to the pool being empty.
        let is_held = error.kind() == ErrorKind::Busy && error.sqlstate().is_some();
        let is_servers_verdict =
            error.sqlstate().is_some() && !matches!(error.kind(), ErrorKind::Connection | ErrorKind::OutcomeUnknown);
        if is_held && have_one_claim(&jobs) {
            jobs.into_iter().filter_map(|job| job.unless_overdue(error)).for_each(|job| self.queue_by_claim(job));
        } else if error.sqlstate() == Some(MAY_NOT_SHARE) && jobs.len() > 1 {
            self.send_one_by_one(jobs);
        } else if is_servers_verdict && jobs.len() > 1 {
            self.split(jobs, is_held);
        } else {
            jobs.into_iter().for_each(|job| self.retry(job, error));
        }
    }

    /// A key's further writes wait in its own queue, so that a held key does not take a lane for each.
    fn send_one_by_one(self: &Arc<Self>, jobs: Vec<Job>) {
        let mut claims = HashSet::new();
        for mut job in jobs {
            job.goes_alone = true;
            if claims.insert(job.write.key.claim) {
                self.split(vec![job], false);
            } else {
                self.queue_by_claim(job);
            }
        }
    }

    fn recover_from_slow(self: &Arc<Self>, mut jobs: Vec<Job>) {
        // That time went on work, and not on waiting.
        jobs.iter_mut().for_each(|job| job.deadline.at += self.group_time());
        if jobs.len() > 1 {
            return self.split(jobs, false);
        }
        self.engine.db.spawn(self.clone().run_slow(jobs));
    }

    async fn run_slow(self: Arc<Self>, mut jobs: Vec<Job>) {
        let Ok(_permit) = timeout(time_left(&jobs), self.slow_writes.acquire()).await else {
            return jobs.into_iter().for_each(Job::fail);
        };
        match self.commit_patiently(&mut jobs, Duration::MAX).await {
            Ok(results) => answer(jobs, results.unwrap_or_default()),
            Err(error) => self.recover(jobs, &error),
        }
    }

    fn split(self: &Arc<Self>, mut jobs: Vec<Job>, was_held: bool) {
        let (size, mut queues) = (jobs.len().div_ceil(PARTS), self.queues());
        while !jobs.is_empty() {
            queues.parts.push_back(Group { jobs: jobs.split_off(jobs.len().saturating_sub(size)), was_held });
            self.start_lane(&mut queues);
        }
    }

    fn retry(self: &Arc<Self>, job: Job, error: &Error) {
        let error = match error.kind() {
            ErrorKind::OutcomeUnknown => error.clone().with_retryable(Repeat::of(&[&job.write]).is_safe()),
            _ => error.clone(),
        };
        // Its group waited for a connection only as long as its most pressed write could.
        let next = match error.kind() {
            ErrorKind::Busy => job.unless_overdue(&error).map(|job| (job, GROUP_WAIT)),
            _ => job.unless_final(error, &self.engine),
        };
        if let Some((job, pause)) = next {
            let committer = self.clone();
            self.engine.db.spawn(async move {
                tokio::time::sleep(pause).await;
                committer.enqueue(job);
            });
        }
    }

    fn queue_by_claim(self: &Arc<Self>, job: Job) {
        let claim = job.write.key.claim;
        let mut queues = self.queues();
        if !queues.by_claim.contains_key(&claim) {
            self.engine.db.spawn(self.clone().serve_claim(claim));
        }
        queues.by_claim.entry(claim).or_default().push_back(job);
    }

    /// Waits for one claim in turns, so that held claims take few connections and all get tried.
    async fn serve_claim(self: Arc<Self>, claim: Digest) {
        loop {
            let _turn = self.turns.acquire().await;
            let began = Instant::now();
            // A claim that proves free keeps its turn, or each of its writes would wait out the held ones'.
            loop {
                let Some((jobs, rivals)) = self.queues().take_by_claim(claim) else { return };
                if !self.take_turn(jobs, rivals).await || began.elapsed() >= self.turn_length(rivals) {
                    break;
                }
            }
        }
    }

    /// Short enough that each of `rivals` claims has a turn within about `LONGEST_TURN`.
    fn turn_length(&self, rivals: usize) -> Duration {
        LONGEST_TURN / u32::try_from(rivals.div_ceil(self.most_turns)).unwrap_or(u32::MAX)
    }

    /// Tries one claim's jobs while `rivals` claims are served. False if they were held up or failed.
    async fn take_turn(self: &Arc<Self>, mut jobs: Vec<Job>, rivals: usize) -> bool {
        let long_turn = self.long_turns.try_acquire().ok().filter(|_| rivals <= self.most_turns);
        let wait = if long_turn.is_some() { Duration::MAX } else { self.turn_length(rivals) };
        if !ready(&mut jobs) {
            return true;
        }
        // A trigger's NOWAIT fails at once, and must not be tried in a tight loop.
        let shortest_turn = tokio::time::sleep(GROUP_WAIT.min(wait));
        match self.commit_patiently(&mut jobs, wait).await {
            Ok(Some(results)) => answer(jobs, results),
            Ok(None) => jobs.into_iter().for_each(|job| self.queue_by_claim(job)),
            Err(error) => {
                self.recover(jobs, &error);
                shortest_turn.await;
                return false;
            }
        }
        true
    }
}

/// Drops the jobs whose callers have gone, orders the rest, and says whether there are any.
fn ready(jobs: &mut Vec<Job>) -> bool {
    jobs.retain(|job| !job.reply.is_closed());
    // They came together, so any order is right, and this one needs the fewest statements and locks.
    jobs.sort_by_key(|job| job.write.key.lock_order());
    if !jobs.is_empty() {
        measure!("graph_once_group_writes", jobs.len() as f64);
    }
    !jobs.is_empty()
}

fn answer(jobs: Vec<Job>, results: Vec<Result<Written>>) {
    jobs.into_iter().zip(results).for_each(|(job, result)| job.answer(result));
}

fn time_left(jobs: &[Job]) -> Duration {
    jobs.iter().map(|job| job.deadline.time_left()).min().unwrap_or_default()
}

fn have_one_claim(jobs: &[Job]) -> bool {
    jobs.windows(2).all(|pair| pair[0].write.key.claim == pair[1].write.key.claim)
}

fn graphs_of<'a>(writes: &[&'a Write]) -> Vec<&'a GraphId> {
    let mut graphs: Vec<_> = writes.iter().map(|write| &*write.key.label.graph).collect();
    graphs.sort_by_key(|graph| graph.id);
    graphs.dedup_by_key(|graph| graph.id);
    graphs
}
