//! Calls that commit by themselves and share no group: batches, Cypher, and publishing many messages.
//!
//! Each has a transaction of its own, whose commit is sent only when the call has returned. So one
//! that is dropped before that writes nothing.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::maybe_done;
use tracing::Span;

use super::{Graph, GraphTx};
use crate::database::Isolation;
use crate::database::alone::Waiters;
use crate::database::retry::{Deadline, Tries};
use crate::error::Result;

/// How long a first try waits for a lock, while others have the connections that may wait long.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const BRIEF_WAIT: Duration = Duration::from_millis(100);

impl Graph {
    /// `call` gets the transaction and how long it may wait, and gives the transaction back.
    pub(super) async fn commit_alone<T, F: Future<Output = (Result<T>, GraphTx<'static>)>>(
        &self,
        wait: Duration,
        call: impl Fn(GraphTx<'static>, Duration) -> F,
    ) -> Result<T> {
        let Waiters { patient, brief } = &self.services.tasks().waiters;
        // It keeps its place in that queue from one try to the next, and once it has a permit, that too.
        let mut patience = pin!(maybe_done(patient.acquire()));
        let (mut tries, mut deadline, mut was_held) = (Tries::default(), Deadline::after(wait), false);
        loop {
            let (brief_permit, longest) = tokio::select! {
                biased;
                () = &mut patience => (None, Duration::MAX),
                () = async {}, if !was_held => (None, FIRST_WAIT),
                permit = brief.acquire() => (permit.ok(), BRIEF_WAIT),
                () = tokio::time::sleep(deadline.time_left()) => (None, Duration::ZERO),
            };
            let attempt = async {
                let session = self.engine().db.session_within(deadline.time_left()).await?;
                let mut tx = GraphTx::new(self, session, Some(Isolation::ReadCommitted));
                tx.is_one_call = true;
                let (began, time_left) = (Instant::now(), deadline.time_left());
                let (value, mut tx) = call(tx, longest.min(time_left)).await;
                if longest < time_left && !was_held {
                    // The rest of a try that was cut short went on work. Doing that again is part of waiting.
                    deadline.at += began.elapsed().saturating_sub(longest);
                }
                let value = value?;
                tx.end_with_commit().await.map(|()| value)
            };
            let pause = match attempt.await {
                Ok(value) => return Ok(value),
                Err(error) if deadline.outlasts(&error) => {
                    was_held = true;
                    FIRST_WAIT.min(deadline.time_left())
                }
                Err(error) => {
                    deadline.allow_for(&error);
                    tries.after(error, self.engine(), &Span::current())?
                }
            };
            drop(brief_permit);
            tokio::time::sleep(pause).await;
        }
    }
}
