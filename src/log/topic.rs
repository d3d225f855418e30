//! A topic and its declaration.

use std::sync::Arc;
use std::time::Duration;

use postgres_types::Type;

use super::millis;
use crate::db::{Call, Row};
use crate::error::{Error, Result};
use crate::value::{Digest, name};

/// With a graph's name, this names the topic of its change events.
pub(crate) const CHANGES_PREFIX: &str = "changes:";
const DEFAULT_PARTITIONS: u16 = 8;
const MAX_PARTITIONS: u16 = 256;

/// A declared topic, from [`Graph::topic`](crate::Graph::topic). Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub(super) id: Digest,
    name: Arc<str>,
    partitions: u16,
}

impl Topic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many partitions it has.
    pub fn partitions(&self) -> u16 {
        self.partitions
    }

    /// The partition of every message with this key, counted from 0.
    pub fn partition_of(&self, partition_key: &str) -> u16 {
        let Digest([high, low, ..]) = Digest::of(&[partition_key.as_bytes()]);
        u16::from_be_bytes([high, low]) % self.partitions
    }
}

impl AsRef<str> for Topic {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

/// What a program asks of a topic. `None` leaves a setting as it is.
#[derive(Debug)]
pub(crate) struct TopicDeclaration {
    pub name: String,
    pub partitions: Option<u16>,
    pub retention: Option<Duration>,
}

impl TopicDeclaration {
    pub fn call(&self) -> Result<Call> {
        name::check_id("a topic's name", &self.name)?;
        // One partition keeps an edge's events in order with those of its endpoints.
        let default = if self.name.starts_with(CHANGES_PREFIX) { 1 } else { DEFAULT_PARTITIONS };
        let partitions = self.partitions.unwrap_or(default);
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            return Err(Error::invalid(format!("a topic must have 1 to {MAX_PARTITIONS} partitions")));
        }
        Ok(Call::new("SELECT id, partitions FROM graph_once.open_topic($1, $2, $3)")
            .bind(Type::TEXT, &self.name)
            .bind(Type::INT4, i32::from(partitions))
            .bind(Type::INT8, self.retention.map(millis)))
    }

    pub fn topic(&self, row: &Row) -> Result<Topic> {
        let stored: i32 = row.try_get("partitions")?;
        let partitions = u16::try_from(stored).ok().filter(|&stored| self.partitions.is_none_or(|it| it == stored));
        let partitions = partitions.ok_or_else(|| {
            Error::setup(format!(
                "the topic {:?} has {stored} partitions, which cannot change: declare it so, or use another topic",
                self.name
            ))
        })?;
        Ok(Topic { id: row.try_get("id")?, name: self.name.as_str().into(), partitions })
    }
}
