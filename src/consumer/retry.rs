//! When a message is tried again.

use std::time::Duration;

use super::failure::Advice;
use crate::database::retry::Backoff;
use crate::error::{Error, Result};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// How a failing message is retried. Pauses double, with jitter, from `min` to `max`.
///
/// ```
/// # use std::time::Duration;
/// # use graph_once::consumer::Retry;
/// let patient = Retry::default().deadline(Duration::from_secs(3600)).max_tries(200);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retry {
    /// The shortest pause. Default: 1 second.
    pub min: Duration,
    /// The longest pause, unless the handler asks for a longer one. Default: 1 minute.
    pub max: Duration,
    /// The first failure after this much time in tries and pauses is the last. Default: 15 minutes.
    ///
    /// Time in which the database was down or no consumer ran does not count.
    pub deadline: Duration,
    /// The most tries, the first included. Default: 50.
    pub max_tries: u32,
}

impl Default for Retry {
    fn default() -> Self {
        let (min, max, deadline) = (Duration::from_secs(1), Duration::from_secs(60), Duration::from_secs(15 * 60));
        Self { min, max, deadline, max_tries: 50 }
    }
}

impl Retry {
    /// With another [`min`](field@Self::min).
    #[must_use]
    pub const fn min(self, min: Duration) -> Self {
        Self { min, ..self }
    }

    /// With another [`max`](field@Self::max).
    #[must_use]
    pub const fn max(self, max: Duration) -> Self {
        Self { max, ..self }
    }

    /// With another [`deadline`](field@Self::deadline).
    #[must_use]
    pub const fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// With another [`max_tries`](field@Self::max_tries).
    #[must_use]
    pub const fn max_tries(self, max_tries: u32) -> Self {
        Self { max_tries, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.min.is_zero() || self.min > self.max || self.max > YEAR || self.max_tries == 0 {
            return Err(Error::invalid("a retry needs 0 < min <= max <= 1 year, and max_tries of at least 1"));
        }
        Ok(())
    }

    /// The pause after `tries` failures that took `spent`, or `None` if that was the last try.
    pub(super) fn pause(&self, advice: Advice, tries: u32, spent: Duration) -> Option<Duration> {
        let pause = match advice {
            _ if tries >= self.max_tries || spent >= self.deadline => return None,
            Advice::Retry => Backoff { min: self.min, max: self.max }.pause(tries),
            Advice::RetryAfter(pause) => pause,
            _ => return None,
        };
        Some(pause.min(self.deadline).max(self.min))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_end_only_at_the_deadline_or_the_last_try() {
        fastrand::seed(5);
        let seconds = |range| Duration::from_secs(fastrand::u64(range));
        for _ in 0..500 {
            let (min, max, deadline) = (seconds(1..5), seconds(5..90), seconds(0..2000));
            let retry = Retry { min, max, deadline, max_tries: fastrand::u32(1..80) };
            let (mut tries, mut spent) = (1, Duration::ZERO);
            while let Some(pause) = retry.pause(Advice::Retry, tries, spent) {
                assert!((min..=max).contains(&pause));
                (tries, spent) = (tries + 1, spent + pause);
            }
            assert!(tries == retry.max_tries || spent >= deadline);
            assert!(tries <= retry.max_tries && spent < deadline + max);
        }
    }

    #[test]
    fn a_handlers_pause_is_kept_between_the_minimum_and_the_deadline() {
        let retry = Retry::default();
        let asked = |pause| retry.pause(Advice::RetryAfter(pause), 1, Duration::ZERO);
        assert_eq!(asked(Duration::from_secs(300)), Some(Duration::from_secs(300)));
        assert_eq!(asked(Duration::ZERO), Some(retry.min));
        assert_eq!(asked(Duration::MAX), Some(retry.deadline));
        assert_eq!(retry.pause(Advice::GiveUp, 1, Duration::ZERO), None);
    }
}
