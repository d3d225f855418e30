//! A consumer's settings.

use std::time::Duration;

use super::Retry;
use crate::error::{Error, Result};

const MAX_BATCH_SIZE: u16 = 10_000;
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Debug)]
pub(crate) struct ConsumerSettings {
    pub retry: Retry,
    pub time_limit: Duration,
    pub batch_size: u16,
    pub lease: Duration,
    pub poll_interval: Duration,
    pub listens: bool,
    pub keeps_dead_letters: bool,
}

impl Default for ConsumerSettings {
    fn default() -> Self {
        Self {
            retry: Retry::default(),
            time_limit: Duration::from_secs(60),
            batch_size: 1000,
            lease: Duration::from_secs(15),
            poll_interval: Duration::from_secs(1),
            listens: true,
            keeps_dead_letters: true,
        }
    }
}

impl ConsumerSettings {
    pub fn check(&self) -> Result<()> {
        if !(1..=MAX_BATCH_SIZE).contains(&self.batch_size) {
            return Err(Error::invalid("batch_size must be from 1 to 10,000"));
        }
        let times = [self.time_limit, self.lease, self.poll_interval];
        if !times.iter().all(|time| (Duration::from_millis(1)..=DAY).contains(time)) {
            return Err(Error::invalid("time_limit, lease and poll_interval must be from 1 millisecond to 24 hours"));
        }
        self.retry.check()
    }
}
