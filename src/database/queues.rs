//! The self-committing writes that wait to be sent.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::Span;

use super::Engine;
use super::retry::{Deadline, Tries};
use crate::error::{Error, ErrorKind, Result};
use crate::value::Digest;
use crate::write::{Write, Written};

const MAX_GROUP: usize = 1000;
/// A write with a shorter wait than this still gets this long to have its first try.
const LEAST_PATIENCE: Duration = Duration::from_millis(250);
/// Looking for overdue writes walks every queue, and thousands of callers may ask at once.
const CHECK_PAUSE: Duration = Duration::from_millis(10);

/// One write and its caller.
pub(super) struct Job {
    pub write: Write,
    pub reply: oneshot::Sender<Result<Written>>,
    pub arrived: Instant,
    pub deadline: Deadline,
    /// The server has refused it a transaction with others.
    pub goes_alone: bool,
    tries: Tries,
    last_error: Option<Error>,
    span: Span,
    _room: OwnedSemaphorePermit,
}

impl Job {
    pub fn new(
        write: Write,
        deadline: Deadline,
        room: OwnedSemaphorePermit,
    ) -> (Self, oneshot::Receiver<Result<Written>>) {
        let (reply, replied) = oneshot::channel();
        let (arrived, tries, span) = (Instant::now(), Tries::default(), Span::current());
        (
            Self { write, reply, arrived, deadline, goes_alone: false, tries, last_error: None, span, _room: room },
            replied,
        )
    }

    pub fn answer(self, result: Result<Written>) {
        // The caller may have gone.
        let _ = self.reply.send(result);
    }

    pub fn fail(mut self) {
        let never_tried = || Error::new(ErrorKind::Busy, "the write stayed queued behind others for the whole wait");
        let error = self.tries.give_up(self.last_error.take().unwrap_or_else(never_tried));
        self.answer(Err(error));
    }

    /// The job, if it has time to try again after `busy`. Otherwise that is its answer.
    pub fn unless_overdue(mut self, busy: &Error) -> Option<Self> {
        self.last_error = Some(busy.clone());
        if !self.deadline.outlasts(busy) {
            self.fail();
            return None;
        }
        Some(self)
    }

    /// The job and the pause before its next try, if `error` allows one. Otherwise that is its answer.
    pub fn unless_final(mut self, error: Error, engine: &Engine) -> Option<(Self, Duration)> {
        self.deadline.allow_for(&error);
        self.last_error = Some(error.clone());
        match self.tries.after(error, engine, &self.span) {
            Ok(pause) => Some((self, pause)),
            Err(error) => {
                self.answer(Err(error));
                None
            }
        }
    }

    fn is_overdue(&self, now: Instant) -> bool {
        now > self.deadline.at + LEAST_PATIENCE.saturating_sub(self.deadline.wait)
    }
}

pub(super) struct Group {
    pub jobs: Vec<Job>,
    /// It is part of one that waited in vain for a lock.
    pub was_held: bool,
}

#[derive(Default)]
pub(super) struct Queues {
    pub open: VecDeque<Job>,
    /// Of groups that failed.
    pub parts: VecDeque<Group>,
    /// Has an entry for as long as a task serves that claim.
    pub by_claim: HashMap<Digest, VecDeque<Job>>,
    /// How many tasks serve `open` and `parts`.
    pub lanes: usize,
    took_part_last: bool,
    checked_at: Option<Instant>,
}

impl Queues {
    /// New writes and the parts of failed groups take turns.
    pub fn take_group(&mut self) -> Option<Group> {
        self.took_part_last = !self.parts.is_empty() && (self.open.is_empty() || !self.took_part_last);
        if self.took_part_last {
            return self.parts.pop_front();
        }
        (!self.open.is_empty()).then(|| Group { jobs: take(&mut self.open), was_held: false })
    }

    /// The claim's next jobs, and how many claims are served. With `None` this one no longer is.
    pub fn take_by_claim(&mut self, claim: Digest) -> Option<(Vec<Job>, usize)> {
        let jobs = self.by_claim.get_mut(&claim).map(take).unwrap_or_default();
        if jobs.is_empty() {
            self.by_claim.remove(&claim);
            return None;
        }
        Some((jobs, self.by_claim.len()))
    }

    pub fn fail_overdue(&mut self) {
        let now = Instant::now();
        if self.checked_at.is_some_and(|checked| now < checked + CHECK_PAUSE) {
            return;
        }
        self.checked_at = Some(now);
        let fail_among = |jobs: &mut Vec<Job>| jobs.extract_if(.., |job| job.is_overdue(now)).for_each(Job::fail);
        self.parts.iter_mut().for_each(|part| fail_among(&mut part.jobs));
        for queue in self.by_claim.values_mut().chain([&mut self.open]) {
            let mut jobs = Vec::from(std::mem::take(queue));
            fail_among(&mut jobs);
            *queue = jobs.into();
        }
    }
}

fn take(queue: &mut VecDeque<Job>) -> Vec<Job> {
    let most = if queue.front().is_some_and(|job| job.goes_alone) { 1 } else { MAX_GROUP };
    queue.drain(..queue.len().min(most)).collect()
}
