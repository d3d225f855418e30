//! The settings of a `Database`.

use std::time::Duration;

use crate::db::Timeouts;
use crate::error::{Error, Result};
use crate::write::{Settings, Writer};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub(super) struct DatabaseSettings {
    pub pool_size: usize,
    pub writes: Settings,
    pub reply_timeout: Duration,
    pub sweep_interval: Option<Duration>,
    pub max_retries: u32,
}

impl Default for DatabaseSettings {
    fn default() -> Self {
        Self {
            pool_size: 16,
            writes: Settings { writer: Writer::Auto, wait: Duration::from_secs(30), retention: 24 * HOUR },
            reply_timeout: Duration::from_secs(120),
            sweep_interval: Some(HOUR),
            max_retries: 50,
        }
    }
}

impl DatabaseSettings {
    pub fn check(&self) -> Result<()> {
        if self.pool_size == 0 || self.pool_size > 10_000 {
            return Err(Error::invalid("pool_size must be from 1 to 10,000"));
        }
        if self.writes.wait.is_zero() || self.sweep_interval.is_some_and(|interval| interval.is_zero()) {
            return Err(Error::invalid("wait and sweep_interval must be above zero"));
        }
        if self.reply_timeout <= self.writes.wait {
            return Err(Error::invalid("reply_timeout must be longer than wait, since a reply comes after the wait"));
        }
        Ok(())
    }

    pub fn timeouts(&self) -> Timeouts {
        Timeouts { connection: self.writes.wait, reply: self.reply_timeout }
    }
}
