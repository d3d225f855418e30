//! When to try again.

use std::time::{Duration, Instant};

use tracing::Span;

use crate::error::{Cause, Error};
use crate::telemetry;

/// How long a try waits for a lock while it has a connection that others need, and the pause before the next.
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(20);

/// Pauses that double from `min` to `max`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub min: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The pause after `failures` failures: a random time from `min` to the doubled one, so that rivals part.
    pub fn pause(self, failures: u32) -> Duration {
        let longest = self.min.saturating_mul(2_u32.saturating_pow(failures)).min(self.max);
        self.min + longest.saturating_sub(self.min).mul_f64(fastrand::f64())
    }
}

const BACKOFF: Backoff = Backoff { min: Duration::from_millis(1), max: Duration::from_millis(250) };

/// The tries of one call that commits by itself.
pub(crate) struct Tries {
    max_retries: u32,
    /// No try begins later than this after the first failure.
    wait: Duration,
    failures: u32,
    first_failure: Option<Instant>,
    /// An earlier try that may have committed.
    unknown: Option<Error>,
}

impl Tries {
    pub(super) fn new(max_retries: u32, wait: Duration) -> Self {
        Self { max_retries, wait, failures: 0, first_failure: None, unknown: None }
    }

    /// The pause before the next try, or the error to give up with.
    pub fn after(&mut self, error: Error, span: &Span) -> Result<Duration, Error> {
        if error.why() == Cause::CommitUnanswered {
            self.unknown = Some(error.clone());
        }
        let spent = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        // A wait has had all the time that the caller allowed.
        let may_pass = error.is_retryable() && !error.why().is_wait();
        if !may_pass || self.failures >= self.max_retries || spent > self.wait {
            return Err(self.give_up(error));
        }
        self.failures += 1;
        telemetry::retrying(span, self.failures, &error);
        Ok(BACKOFF.pause(self.failures))
    }

    /// A later failure does not show that an earlier try failed too.
    pub(super) fn give_up(&mut self, error: Error) -> Error {
        self.doubt(error.is_retryable()).unwrap_or(error)
    }

    /// The error of an earlier try that may have committed. `may_pass` is whether the last failure may.
    pub fn doubt(&mut self, may_pass: bool) -> Option<Error> {
        let unknown = self.unknown.take()?;
        let is_retryable = may_pass && unknown.is_retryable();
        Some(unknown.with_retryable(is_retryable))
    }
}

/// When a call that commits by itself is to stop waiting.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub wait: Duration,
    pub at: Instant,
}

impl Deadline {
    pub fn after(wait: Duration) -> Self {
        Self { wait, at: Instant::now() + wait }
    }

    pub fn time_left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }
}

/// The tries of a call that waits for locks in several short ones, up to one deadline.
pub(super) struct Patience {
    pub deadline: Deadline,
    pub tries: Tries,
}

impl Patience {
    /// The pause before the next try, or the error to give up with.
    pub fn after(&mut self, error: Error, span: &Span) -> Result<Duration, Error> {
        let time_left = self.deadline.time_left();
        // The wait ended early, as at a group's limit or the server's `statement_timeout`. That is no failure.
        if error.why().is_wait() && !time_left.is_zero() {
            return Ok(SHORT_WAIT.min(time_left));
        }
        // Losing a connection can take longer than the wait by itself, so the next try gets a new one.
        if error.why().is_disconnection() || error.why() == Cause::CommitUnanswered {
            self.deadline = Deadline::after(self.deadline.wait);
        }
        self.tries.after(error, span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_stay_between_the_minimum_and_the_doubled_time() {
        fastrand::seed(1);
        let backoff = Backoff { min: Duration::from_secs(1), max: Duration::from_secs(60) };
        for (failures, longest) in [(1, 2), (3, 8), (6, 60), (u32::MAX, 60)] {
            let pauses: Vec<_> = (0..200).map(|_| backoff.pause(failures).as_secs_f64()).collect();
            assert!(pauses.iter().all(|pause| (1.0..=f64::from(longest)).contains(pause)));
            assert!(pauses.iter().any(|&pause| pause > f64::from(longest) * 0.9));
        }
    }
}
