//! Bounds all the lock waits of one call together.
//!
//! `lock_timeout` bounds each wait alone, and `statement_timeout` would also cut honest work short.
//! So once a call is overdue, a spare connection cancels it if, and only if, it is waiting for a lock.

use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use postgres_types::Type;
use tokio::time::{sleep, timeout};

use super::{Call, Db, Rows, Session, Step};
use crate::error::{Cause, ErrorKind, Result};

/// How often an overdue call is looked at. The first look leaves `lock_timeout` time to strike.
const LOOK_PAUSE: Duration = Duration::from_millis(50);
const LOOK_TIMEOUT: Duration = Duration::from_secs(2);

/// Not from the thread's generator, which programs seed.
static TAGS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

async fn cancel_if_waiting(spare: &mut Session<'_>, tag: i64) -> bool {
    let cancel = Call::new(include_str!("../../sql/statements/cancel_wait.sql")).bind(Type::INT8, tag);
    matches!(timeout(LOOK_TIMEOUT, spare.call(&cancel)).await, Ok(Ok(rows)) if !rows.0.is_empty())
}

impl Session<'_> {
    /// Names the transaction to other connections, also behind a pooler, as an advisory lock that only it holds.
    ///
    /// It is the same for each use of one connection, so that a transaction never holds many.
    fn tag(&self) -> i64 {
        (TAGS.hash_one(self.identity()) >> 1) as i64
    }

    /// Must run in the transaction before `run_within`.
    pub fn tag_sql(&self) -> String {
        format!("SELECT pg_catalog.pg_advisory_xact_lock_shared({});", self.tag())
    }

    /// Like `run`. Past `wait`, waiting for any lock makes it `Busy`.
    pub async fn run_within(&mut self, db: &Arc<Db>, steps: &[Step<'_>], wait: Duration) -> Result<Vec<Rows>> {
        let tag = self.tag();
        // A large batch spends its time working. It is allowed a second for each megabyte.
        let work = Duration::from_micros(steps.iter().map(Step::size).sum::<usize>() as u64);
        let mut run = pin!(self.run_patiently(steps, wait.saturating_sub(db.timeouts.connection)));
        let (mut pause, mut has_cancelled) = (wait.saturating_add(work + LOOK_PAUSE), false);
        let result = loop {
            let next_look = async {
                sleep(pause).await;
                db.spare_session().await
            };
            tokio::select! {
                biased;
                result = &mut run => break result,
                // Seen to its end, so that no cancel can reach the transaction's next call.
                spare = next_look => if let Ok(mut spare) = spare {
                    has_cancelled |= cancel_if_waiting(&mut spare, tag).await;
                }
            }
            pause = LOOK_PAUSE;
        };
        match result {
            Err(error) if has_cancelled && error.why().is_cancellation() => {
                let advice = "other transactions held locks for the whole wait; try again later";
                Err(error.leads_to(ErrorKind::Busy, advice).with_cause(Cause::CancelledWaiting))
            }
            result => result,
        }
    }
}
