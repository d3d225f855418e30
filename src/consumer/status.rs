//! What the database says of a subscription.

use std::fmt;
use std::time::SystemTime;

use serde::Serialize;

use crate::db::Row;
use crate::error::{Error, Result};
use crate::log::{Message, Partition, serialize_optional_time, serialize_time};

/// What consumes a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A handler that gets each message at least once.
    Worker,
    /// A handler whose writes commit with the cursor.
    Projection,
    /// Deliveries to one endpoint.
    Webhook,
}

impl Kind {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Projection => "projection",
            Self::Webhook => "webhook",
        }
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        let all = [Self::Worker, Self::Projection, Self::Webhook];
        all.into_iter().find(|it| it.as_str() == name).ok_or_else(|| unknown(name))
    }
}

/// What is happening to a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Every partition is held by a consumer whose lease is current.
    Running,
    /// It should be running, and some partition has no live consumer.
    Unattended,
    /// It was paused, and waits to be resumed.
    Paused,
    /// A failure stopped it, and it waits to be resumed.
    Halted,
}

impl State {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Unattended => "unattended",
            Self::Paused => "paused",
            Self::Halted => "halted",
        }
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        let all = [Self::Running, Self::Unattended, Self::Paused, Self::Halted];
        all.into_iter().find(|it| it.as_str() == name).ok_or_else(|| unknown(name))
    }
}

fn unknown(name: &str) -> Error {
    Error::decode(format!("this version of graph-once does not know {name:?}"))
}

/// A subscription as the database has it now. `Debug` leaves out the handler's error texts.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Its name.
    pub name: String,
    /// What consumes it.
    pub kind: Kind,
    /// The names of the topics that it reads.
    pub topics: Vec<String>,
    /// What is happening to it.
    pub state: State,
    /// The error that halted or paused it.
    pub reason: Option<String>,
    /// How many consumers have a current lease, those on standby included.
    pub consumers: u64,
    /// How many partitions it reads.
    pub partitions: u64,
    /// How many of them a live consumer holds.
    pub leased: u64,
    /// How many of them wait behind a message that has failed.
    pub failing: u64,
    /// The error of one such message.
    pub error: Option<String>,
    /// How many committed messages its cursors have yet to pass.
    pub lag: u64,
    /// When the longest waiting of them was published.
    #[serde(serialize_with = "serialize_optional_time")]
    pub waiting_since: Option<SystemTime>,
    /// How many dead letters it has.
    pub dead_letters: u64,
}

impl Status {
    /// Gives the rows that `from_row` reads: all, or the one whose name is `$1`.
    pub(crate) const SQL: &str = include_str!("../../sql/statements/subscription_status.sql");

    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let count = |column| row.try_get::<_, i64>(column).map(i64::unsigned_abs);
        Ok(Self {
            name: row.try_get("name")?,
            kind: Kind::named(row.try_get("kind")?)?,
            topics: row.try_get("topics")?,
            state: State::named(row.try_get("state")?)?,
            reason: row.try_get("reason")?,
            consumers: count("consumers")?,
            partitions: count("partitions")?,
            leased: count("leased")?,
            failing: count("failing")?,
            error: row.try_get("error")?,
            lag: count("lag")?,
            waiting_since: row.try_get("waiting_since")?,
            dead_letters: count("dead_letters")?,
        })
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Status")
            .field("name", &self.name)
            .field("state", &self.state)
            .field("consumers", &self.consumers)
            .field("failing", &self.failing)
            .field("lag", &self.lag)
            .field("dead_letters", &self.dead_letters)
            .finish_non_exhaustive()
    }
}

/// A message that a subscription gave up on. `Debug` leaves out its payload and error; `Serialize` does not.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Rises with each new dead letter in the database.
    pub id: i64,
    /// A copy of the message, which is kept however the log is trimmed.
    pub message: Message,
    /// The text of the last failure.
    pub error: String,
    /// How often the message, or its failing step, was tried.
    pub tries: u32,
    /// How many of its steps had finished.
    pub steps_done: u32,
    /// When it last failed.
    #[serde(serialize_with = "serialize_time")]
    pub failed_at: SystemTime,
    /// Whether it waits for a consumer to try it again.
    pub is_due: bool,
}

impl DeadLetter {
    pub(super) fn from_row(row: &Row) -> Result<Self> {
        let count = |column| row.try_get::<_, i32>(column).map(i32::unsigned_abs);
        Ok(Self {
            id: row.try_get("letter")?,
            message: Message::from_row(Partition::from_row(row)?, row)?,
            error: row.try_get("error")?,
            tries: count("tries")?,
            steps_done: count("steps_done")?,
            failed_at: row.try_get("failed_at")?,
            is_due: row.try_get("is_due")?,
        })
    }
}

impl fmt::Debug for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetter").field("id", &self.id).field("message", &self.message).finish_non_exhaustive()
    }
}
