//! Calls that commit by themselves and share no group: batches, Cypher, and publishing many messages.
//!
//! Each has a transaction of its own, whose commit is sent only when the call has returned. So one
//! that is dropped before that writes nothing.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::maybe_done;
use tokio::sync::Semaphore;
use tracing::Span;

use super::retry::SHORT_WAIT;
use super::{Engine, Transaction};
use crate::error::Result;

/// How long a call waits in each of its turns.
const TURN: Duration = Duration::from_millis(100);

/// Keeps calls that wait for a lock to half of the pool.
pub(crate) struct Waiters {
    engine: Engine,
    /// For as long as they like.
    long_turns: Semaphore,
    /// One after another, so that a key which is held for long does not keep the others from being tried.
    turns: Semaphore,
}

impl Waiters {
    pub(super) fn new(engine: Engine) -> Self {
        let quarter = engine.share_of_pool(4);
        Self { engine, long_turns: Semaphore::new(quarter), turns: Semaphore::new(quarter) }
    }

    /// Tries `call` until it commits, its error is final, or it has waited for `wait` in all.
    ///
    /// `call` gets a transaction and how long it may wait there, and gives the future that commits.
    pub async fn commit_in_turns<T, Called, Commit>(
        &self,
        wait: Duration,
        call: impl Fn(Transaction<'static>, Duration) -> Called,
    ) -> Result<T>
    where
        Called: Future<Output = Result<Commit>>,
        Commit: Future<Output = Result<T>>,
    {
        // It keeps its place in that queue from one try to the next, and once it has a permit, that too.
        let mut long_turn = pin!(maybe_done(self.long_turns.acquire()));
        let (mut patience, mut was_held) = (self.engine.patience(wait), false);
        loop {
            let deadline = &mut patience.deadline;
            let (turn, longest) = tokio::select! {
                biased;
                () = &mut long_turn => (None, Duration::MAX),
                () = async {}, if !was_held => (None, SHORT_WAIT),
                permit = self.turns.acquire() => (permit.ok(), TURN),
                () = tokio::time::sleep(deadline.time_left()) => (None, Duration::ZERO),
            };
            let attempt = async {
                let session = self.engine.db.session_within(deadline.time_left()).await?;
                let (began, time_left) = (Instant::now(), deadline.time_left());
                let commit = call(Transaction::for_one_call(session), longest.min(time_left)).await;
                if longest < time_left && !was_held {
                    // The rest of a try that was cut short went on work. Doing that again is part of waiting.
                    deadline.at += began.elapsed().saturating_sub(longest);
                }
                commit?.await
            };
            let error = match attempt.await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            was_held |= error.why().is_wait();
            let pause = patience.after(error, &Span::current())?;
            drop(turn);
            tokio::time::sleep(pause).await;
        }
    }
}
