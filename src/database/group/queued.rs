//! A write that waits to be sent, with its caller.

use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::Span;

use crate::database::retry::Patience;
use crate::error::{Error, ErrorKind, Result};
use crate::telemetry::measure;
use crate::value::GraphId;
use crate::write::{Write, Written};

/// A write with a shorter wait than this still gets this long to have its first try.
const LEAST_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct QueuedWrite {
    pub write: Write,
    pub caller: oneshot::Sender<Result<Written>>,
    pub arrived: Instant,
    pub patience: Patience,
    /// The server has refused it a transaction with others.
    pub goes_alone: bool,
    last_error: Option<Error>,
    span: Span,
    _room: OwnedSemaphorePermit,
}

impl QueuedWrite {
    pub fn new(
        write: Write,
        patience: Patience,
        room: OwnedSemaphorePermit,
    ) -> (Self, oneshot::Receiver<Result<Written>>) {
        let (caller, replied) = oneshot::channel();
        let (arrived, span) = (Instant::now(), Span::current());
        (Self { write, caller, arrived, patience, goes_alone: false, last_error: None, span, _room: room }, replied)
    }

    fn answer(self, result: Result<Written>) {
        // The caller may have gone.
        let _ = self.caller.send(result);
    }

    pub fn fail(mut self) {
        let never_tried = || Error::new(ErrorKind::Busy, "the write stayed queued behind others for the whole wait");
        let error = self.patience.tries.give_up(self.last_error.take().unwrap_or_else(never_tried));
        self.answer(Err(error));
    }

    /// The write and the pause before its next try, if `error` allows one. Otherwise that is its answer.
    pub fn unless_final(mut self, error: Error) -> Option<(Self, Duration)> {
        self.last_error = Some(error.clone());
        match self.patience.after(error, &self.span) {
            Ok(pause) => Some((self, pause)),
            Err(error) => {
                self.answer(Err(error));
                None
            }
        }
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        let deadline = self.patience.deadline;
        now > deadline.at + LEAST_PATIENCE.saturating_sub(deadline.wait)
    }
}

/// Drops the writes whose callers have gone, orders the rest, and says whether there are any.
pub(super) fn make_ready(group: &mut Vec<QueuedWrite>) -> bool {
    group.retain(|queued| !queued.caller.is_closed());
    // They came together, so any order is right, and this one needs the fewest statements and locks.
    group.sort_by_key(|queued| queued.write.key.lock_order());
    if !group.is_empty() {
        measure!("graph_once_group_writes", group.len() as f64);
    }
    !group.is_empty()
}

pub(super) fn answer_each(group: Vec<QueuedWrite>, results: Vec<Result<Written>>) {
    group.into_iter().zip(results).for_each(|(queued, result)| queued.answer(result));
}

/// That of the most pressed write.
pub(super) fn time_left(group: &[QueuedWrite]) -> Duration {
    group.iter().map(|queued| queued.patience.deadline.time_left()).min().unwrap_or_default()
}

pub(super) fn graphs_of<'a>(writes: &[&'a Write]) -> Vec<&'a GraphId> {
    let mut graphs: Vec<_> = writes.iter().map(|write| &*write.key.label.graph).collect();
    graphs.sort_by_key(|graph| graph.id);
    graphs.dedup_by_key(|graph| graph.id);
    graphs
}
