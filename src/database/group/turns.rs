//! Writes that are held up or slow. Outside the lanes they hold nobody else up, and are not committed once their
//! caller has gone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::time::timeout;

use super::Committer;
use super::lane::GroupCommit;
use super::queued::{QueuedWrite, answer_each, graphs_of, make_ready, time_left};
use crate::database::retry::SHORT_WAIT;
use crate::database::{Risk, Transaction};
use crate::error::Result;
use crate::value::Digest;
use crate::write::{Plan, Settings, Written};

/// The longest that one key keeps a connection while other keys wait for theirs.
const LONGEST_TURN: Duration = Duration::from_millis(500);

impl Committer {
    pub(super) fn queue_by_claim(self: &Arc<Self>, queued: QueuedWrite) {
        let claim = queued.write.key.claim;
        let by_claim = &mut self.lock().queue.by_claim;
        if !by_claim.contains_key(&claim) {
            self.engine.db.spawn(self.clone().serve_claim(claim));
        }
        by_claim.entry(claim).or_default().push_back(queued);
    }

    /// Waits for one claim in turns, so that held claims take few connections and all get tried.
    async fn serve_claim(self: Arc<Self>, claim: Digest) {
        loop {
            let _turn = self.turns.acquire().await;
            let began = Instant::now();
            // A claim that proves free keeps its turn, or each of its writes would wait out the held ones'.
            loop {
                let Some((group, rivals)) = self.lock().queue.take_by_claim(claim) else { return };
                if !self.take_turn(group, rivals).await || began.elapsed() >= self.turn_length(rivals) {
                    break;
                }
            }
        }
    }

    /// Short enough that each of `rivals` claims has a turn within about `LONGEST_TURN`.
    fn turn_length(&self, rivals: usize) -> Duration {
        LONGEST_TURN / u32::try_from(rivals.div_ceil(self.most_turns)).unwrap_or(u32::MAX)
    }

    /// Tries one claim's writes while `rivals` claims are served. False if they were held up or failed.
    async fn take_turn(self: &Arc<Self>, mut group: Vec<QueuedWrite>, rivals: usize) -> bool {
        let long_turn = self.long_turns.try_acquire().ok().filter(|_| rivals <= self.most_turns);
        let wait = if long_turn.is_some() { Duration::MAX } else { self.turn_length(rivals) };
        if !make_ready(&mut group) {
            return true;
        }
        // A trigger's NOWAIT fails at once, and must not be tried in a tight loop.
        let shortest_turn = tokio::time::sleep(SHORT_WAIT.min(wait));
        match self.commit_patiently(&mut group, wait).await {
            Ok(Some(results)) => answer_each(group, results),
            Ok(None) => group.into_iter().for_each(|queued| self.queue_by_claim(queued)),
            Err(error) => {
                self.recover(group, &error);
                shortest_turn.await;
                return false;
            }
        }
        true
    }

    pub(super) async fn run_slow(self: Arc<Self>, mut group: Vec<QueuedWrite>) {
        let Ok(_permit) = timeout(time_left(&group), self.slow_writes.acquire()).await else {
            return group.into_iter().for_each(QueuedWrite::fail);
        };
        match self.commit_patiently(&mut group, Duration::MAX).await {
            Ok(results) => answer_each(group, results.unwrap_or_default()),
            Err(error) => self.recover(group, &error),
        }
    }

    /// Commits only once the writes are done. `None` if a caller went before that.
    async fn commit_patiently(
        &self,
        group: &mut [QueuedWrite],
        wait: Duration,
    ) -> Result<Option<Vec<Result<Written>>>> {
        let engine = &self.engine;
        let mut transaction = Transaction::for_one_call(engine.db.session_within(time_left(group)).await?);
        if group.len() > 1 {
            transaction.share();
        }
        let wait = wait.min(time_left(group));
        let (writes, callers_gone): (Vec<_>, Vec<_>) =
            group.iter_mut().map(|queued| (&queued.write, Box::pin(queued.caller.closed()))).unzip();
        let plan = Plan::in_call_order(&writes, &Settings { wait, ..engine.settings })?;
        let steps = plan.steps();
        let replies = tokio::select! {
            biased;
            _ = select_all(callers_gone) => return Ok(None),
            replies = transaction.run(engine, &steps, Risk::Waiting(wait)) => replies?,
        };
        let results = plan.results(&replies)?;
        transaction.commit(engine, &[], &graphs_of(&writes), false).await?;
        Ok(Some(results))
    }
}
