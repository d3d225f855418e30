//! The self-committing writes that wait to be sent.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::lane::MAX_GROUP;
use super::queued::QueuedWrite;
use crate::value::Digest;

/// Looking for overdue writes walks every queue, and thousands of callers may ask at once.
const CHECK_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Group {
    pub writes: Vec<QueuedWrite>,
    /// It is part of one that waited in vain for a lock.
    pub was_held: bool,
    /// It needs no time limit.
    pub may_run_long: bool,
}

impl Group {
    pub fn new(writes: Vec<QueuedWrite>, was_held: bool) -> Self {
        Self { writes, was_held, may_run_long: false }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    pub open: VecDeque<QueuedWrite>,
    /// Of groups that failed.
    pub parts: VecDeque<Group>,
    /// Has an entry for as long as a task serves that claim.
    pub by_claim: HashMap<Digest, VecDeque<QueuedWrite>>,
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
        (!self.open.is_empty()).then(|| Group::new(take(&mut self.open), false))
    }

    /// The claim's next writes, and how many claims are served. With `None` this one no longer is.
    pub fn take_by_claim(&mut self, claim: Digest) -> Option<(Vec<QueuedWrite>, usize)> {
        let writes = self.by_claim.get_mut(&claim).map_or_default(take);
        if writes.is_empty() {
            self.by_claim.remove(&claim);
            return None;
        }
        Some((writes, self.by_claim.len()))
    }

    pub fn fail_overdue(&mut self) {
        let now = Instant::now();
        if self.checked_at.is_some_and(|checked| now < checked + CHECK_PAUSE) {
            return;
        }
        self.checked_at = Some(now);
        let fail_among = |writes: &mut Vec<QueuedWrite>| {
            writes.extract_if(.., |queued| queued.is_overdue(now)).for_each(QueuedWrite::fail)
        };
        self.parts.iter_mut().for_each(|part| fail_among(&mut part.writes));
        for queue in self.by_claim.values_mut().chain([&mut self.open]) {
            let mut writes = Vec::from(std::mem::take(queue));
            fail_among(&mut writes);
            *queue = writes.into();
        }
    }
}

fn take(queue: &mut VecDeque<QueuedWrite>) -> Vec<QueuedWrite> {
    let most = if queue.front().is_some_and(|queued| queued.goes_alone) { 1 } else { MAX_GROUP };
    queue.drain(..queue.len().min(most)).collect()
}
