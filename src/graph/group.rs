//! Group commit: self-committing writes that arrive together share a statement and a commit.
//!
//! A lane takes whatever is queued, so a lone write never waits for company. A group waits only
//! briefly for a lock. A group that fails is halved until the culprit is alone, and a write whose
//! claim is held waits in its key's own queue, where it holds nobody else up.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tracing::Span;

use super::Engine;
use super::retry::Tries;
use crate::error::{Error, ErrorKind, Result};
use crate::telemetry::measure;
use crate::value::Digest;
use crate::write::{Plan, Repeat, Settings, Write, Written};

const GROUP_WAIT: Duration = Duration::from_millis(20);
/// The longest that one key keeps a connection while other keys wait for theirs.
const LONGEST_TURN: Duration = Duration::from_millis(500);
const MAX_GROUP: usize = 1000;
/// Lanes that start for any write: one can run while the other's commit is flushed.
const EAGER_LANES: usize = 2;
/// The queue that is worth a further lane.
const BACKLOG: usize = 64;
/// Callers past this many queued bytes wait for room. A write counts for at least `LEAST_ROOM`.
const ROOM: usize = 64 << 20;
const LEAST_ROOM: usize = 16 << 10;

struct Job {
    write: Write,
    reply: oneshot::Sender<Result<Written>>,
    queued: Instant,
    tries: Tries,
    span: Span,
    _room: OwnedSemaphorePermit,
}

impl Job {
    fn answer(self, result: Result<Written>) {
        // The caller may have gone.
        let _ = self.reply.send(result);
    }

    fn fail(mut self, error: Error) {
        let error = self.tries.give_up(error);
        self.answer(Err(error));
    }
}

#[derive(Default)]
struct Queues {
    open: VecDeque<Job>,
    /// Has an entry for as long as a task serves that claim.
    by_claim: HashMap<Digest, VecDeque<Job>>,
}

pub(super) struct Committer {
    engine: Engine,
    queues: Mutex<Queues>,
    room: Arc<Semaphore>,
    /// The most lanes, and the most connections that wait for a claim: each half of the pool.
    width: usize,
    lanes: Arc<Semaphore>,
    turns: Semaphore,
}

impl Committer {
    pub fn new(engine: Engine) -> Arc<Self> {
        let width = (engine.db.pool().status().max_size / 2).max(1);
        let (room, lanes) = (Arc::new(Semaphore::new(ROOM)), Arc::new(Semaphore::new(width)));
        Arc::new(Self { engine, queues: Mutex::default(), room, width, lanes, turns: Semaphore::new(width) })
    }

    pub async fn submit(self: &Arc<Self>, write: Write) -> Result<Written> {
        let room = self.room.clone().acquire_many_owned(write.size().clamp(LEAST_ROOM, ROOM) as u32);
        let Ok(Ok(room)) = tokio::time::timeout(write.wait.unwrap_or(self.engine.settings.wait), room).await else {
            return Err(Error::new(ErrorKind::Busy, "more writes are queued than the server took within the wait"));
        };
        let (reply, replied) = oneshot::channel();
        self.enqueue(Job {
            write,
            reply,
            queued: Instant::now(),
            tries: Tries::default(),
            span: Span::current(),
            _room: room,
        });
        replied.await.map_err(|_| Error::new(ErrorKind::OutcomeUnknown, "the runtime shut down during the write"))?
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
        let running = self.width - self.lanes.available_permits();
        if (running < EAGER_LANES || queues.open.len().is_multiple_of(BACKLOG))
            && let Ok(lane) = self.lanes.clone().try_acquire_owned()
        {
            tokio::spawn(self.clone().run_lane(lane));
        }
    }

    async fn run_lane(self: Arc<Self>, lane: OwnedSemaphorePermit) {
        loop {
            let group = {
                let mut queues = self.queues();
                if queues.open.is_empty() {
                    // Under the lock, so that a write which comes now finds the lane free.
                    return drop(lane);
                }
                take_group(&mut queues.open)
            };
            self.clone().run_group(group).await;
        }
    }

    async fn run_group(self: Arc<Self>, group: Vec<Job>) {
        if let Err((group, error)) = self.attempt(group, GROUP_WAIT).await {
            self.recover(group, &error);
        }
    }

    /// Answers the jobs, or hands them back with the error that failed their transaction.
    async fn attempt(&self, mut group: Vec<Job>, wait: Duration) -> Result<(), (Vec<Job>, Error)> {
        group.retain(|job| !job.reply.is_closed());
        if group.is_empty() {
            return Ok(());
        }
        // They came together, so any order is right, and this one needs the fewest statements and locks.
        group.sort_by_key(|job| job.write.key.lock_order());
        measure!("graph_once_group_writes", group.len() as f64);
        let writes: Vec<_> = group.iter().map(|job| &job.write).collect();
        let connection_wait = group.iter().map(|job| self.time_left_to_connect(job)).min().unwrap_or_default();
        match self.commit(&writes, wait, connection_wait).await {
            Ok(results) => group.into_iter().zip(results).for_each(|(job, result)| job.answer(result)),
            Err(error) => return Err((group, error)),
        }
        Ok(())
    }

    async fn commit(
        &self,
        writes: &[&Write],
        wait: Duration,
        connection_wait: Duration,
    ) -> Result<Vec<Result<Written>>> {
        let plan = Plan::new(writes, &Settings { wait, ..self.engine.settings })?;
        let mut graphs: Vec<_> = writes.iter().map(|write| &*write.key.label.graph).collect();
        graphs.sort_by_key(|graph| graph.id);
        graphs.dedup_by_key(|graph| graph.id);
        let session = self.engine.db.session_within(connection_wait.max(GROUP_WAIT)).await?;
        plan.results(&self.engine.commit_on(session, &plan.steps().collect::<Vec<_>>(), &graphs, false).await?)
    }

    fn recover(self: &Arc<Self>, mut group: Vec<Job>, error: &Error) {
        let claim_of = |job: &Job| job.write.key.claim;
        let is_servers_verdict =
            error.sqlstate().is_some() && !matches!(error.kind(), ErrorKind::Connection | ErrorKind::OutcomeUnknown);
        if is_held(error) && group.first().map(claim_of) == group.last().map(claim_of) {
            group.into_iter().for_each(|job| self.wait_by_claim(job, error));
        } else if is_servers_verdict && group.len() > 1 {
            let half = group.split_off(group.len() / 2);
            tokio::spawn(self.clone().run_group(group));
            tokio::spawn(self.clone().run_group(half));
        } else {
            group.into_iter().for_each(|job| self.retry(job, error));
        }
    }

    fn retry(self: &Arc<Self>, mut job: Job, error: &Error) {
        let error = match error.kind() {
            ErrorKind::OutcomeUnknown => error.clone().with_retryable(Repeat::of(&[&job.write]).is_safe()),
            _ => error.clone(),
        };
        // Its group waited for a connection only as long as its oldest write could.
        let has_time = error.kind() == ErrorKind::Busy && !self.time_left_to_connect(&job).is_zero();
        match if has_time { Ok(GROUP_WAIT) } else { job.tries.after(error, &self.engine, &job.span) } {
            Err(error) => job.answer(Err(error)),
            Ok(pause) => {
                let committer = self.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(pause).await;
                    committer.enqueue(job);
                });
            }
        }
    }

    fn time_left(&self, job: &Job) -> Duration {
        job.write.wait.unwrap_or(self.engine.settings.wait).saturating_sub(job.queued.elapsed())
    }

    /// A write's own wait is for its claim. A short one must not cut off a connection that is being made.
    fn time_left_to_connect(&self, job: &Job) -> Duration {
        self.engine.settings.wait.saturating_sub(job.queued.elapsed()).max(self.time_left(job))
    }

    fn wait_by_claim(self: &Arc<Self>, job: Job, busy: &Error) {
        if self.time_left(&job).is_zero() {
            return job.fail(busy.clone());
        }
        let claim = job.write.key.claim;
        let mut queues = self.queues();
        if !queues.by_claim.contains_key(&claim) {
            tokio::spawn(self.clone().serve_claim(claim));
        }
        queues.by_claim.entry(claim).or_default().push_back(job);
    }

    /// Waits for one claim in turns, so that held claims take at most half of the pool and all get tried.
    async fn serve_claim(self: Arc<Self>, claim: Digest) {
        loop {
            let _turn = self.turns.acquire().await;
            let (group, rivals) = {
                let mut queues = self.queues();
                let group = queues.by_claim.get_mut(&claim).map(take_group).unwrap_or_default();
                if group.is_empty() {
                    queues.by_claim.remove(&claim);
                    return;
                }
                (group, queues.by_claim.len().div_ceil(self.width))
            };
            let turn = LONGEST_TURN / u32::try_from(rivals).unwrap_or(u32::MAX);
            let wait = group.iter().map(|job| self.time_left(job)).fold(turn, Duration::min);
            if let Err((group, error)) = self.attempt(group, wait).await {
                self.recover(group, &error);
            }
        }
    }
}

/// Whether a lock was held, as opposed to the pool being empty.
fn is_held(error: &Error) -> bool {
    error.kind() == ErrorKind::Busy && error.sqlstate().is_some()
}

fn take_group(queue: &mut VecDeque<Job>) -> Vec<Job> {
    queue.drain(..queue.len().min(MAX_GROUP)).collect()
}
