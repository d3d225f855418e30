//! A message as it is read.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::CHANGES_PREFIX;
use super::change::{Change, RawChange};
use crate::db::Row;
use crate::error::{Error, Result};
use crate::value::{Digest, from_json};

#[derive(Debug)]
pub(crate) struct Partition {
    /// Unique in the database.
    pub id: i32,
    pub topic: String,
    pub number: u16,
}

impl Partition {
    pub fn from_row(row: &Row) -> Result<Arc<Self>> {
        let number = u16::try_from(row.try_get::<_, i32>("number")?).unwrap_or(u16::MAX);
        Ok(Arc::new(Self { id: row.try_get("partition")?, topic: row.try_get("topic")?, number }))
    }
}

/// One message of a topic. Cheap to clone. `Debug` shows only where it is.
#[derive(Clone)]
pub struct Message(Arc<Fields>);

struct Fields {
    partition: Arc<Partition>,
    position: i64,
    key: Digest,
    published_at: SystemTime,
    partition_key: String,
    id: String,
    body: Body,
    metadata: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    /// JSON.
    Payload(String),
    Change(RawChange),
    /// A change event that an erasure took back. No handler gets one.
    Withdrawn,
}

impl Body {
    fn from_row(row: &Row) -> Result<Self> {
        if let Some(payload) = row.try_get("payload")? {
            return Ok(Self::Payload(payload));
        }
        let Some(heading) = row.try_get("change")? else { return Ok(Self::Withdrawn) };
        let (before, after) = (row.try_get("before")?, row.try_get("after")?);
        Ok(Self::Change(RawChange { heading, before, after }))
    }
}

impl Message {
    pub(crate) fn from_row(partition: Arc<Partition>, row: &Row) -> Result<Self> {
        Ok(Self(Arc::new(Fields {
            partition,
            position: row.try_get("position")?,
            key: row.try_get("key")?,
            published_at: row.try_get("published_at")?,
            partition_key: row.try_get("partition_key")?,
            id: row.try_get("id")?,
            body: Body::from_row(row)?,
            metadata: row.try_get("metadata")?,
        })))
    }

    /// Unique in every database.
    pub(crate) fn key(&self) -> Digest {
        self.0.key
    }

    pub(crate) fn partition_id(&self) -> i32 {
        self.0.partition.id
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        matches!(self.0.body, Body::Withdrawn)
    }

    /// Its topic's name.
    pub fn topic(&self) -> &str {
        &self.0.partition.topic
    }

    /// What it stays in order by. For a change event, a digest of the entity's key.
    pub fn partition_key(&self) -> &str {
        &self.0.partition_key
    }

    /// The id that it was published with. A change event's is unique by itself.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its partition, counted from 0.
    pub fn partition(&self) -> u16 {
        self.0.partition.number
    }

    /// Its place in its partition, counted from 1. Only an erasure leaves a gap.
    pub fn position(&self) -> i64 {
        self.0.position
    }

    /// When it was first published, by the server's clock.
    pub fn published_at(&self) -> SystemTime {
        self.0.published_at
    }

    /// Reads the payload as your own type. That of a change event is its [`Change`] as JSON.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        match &self.0.body {
            Body::Change(_) | Body::Withdrawn => from_json(json!(self.change()?)),
            Body::Payload(payload) => from_json(&mut serde_json::Deserializer::from_str(payload)),
        }
    }

    /// Reads the metadata as your own type, if there is any.
    pub fn metadata<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.0.metadata.as_deref().map(|text| from_json(&mut serde_json::Deserializer::from_str(text))).transpose()
    }

    /// Whether it is a change event.
    pub fn is_change(&self) -> bool {
        matches!(self.0.body, Body::Change(_))
    }

    /// Reads a change event. Any other message is an error.
    pub fn change(&self) -> Result<Change> {
        match (&self.0.body, self.topic().strip_prefix(CHANGES_PREFIX)) {
            (Body::Change(change), Some(graph)) => change.read(graph),
            _ => Err(Error::decode("this message is no change event: read it with `payload`")),
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}

/// With its payload and metadata.
impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Message", 8)?;
        fields.serialize_field("topic", self.topic())?;
        fields.serialize_field("partition", &self.partition())?;
        fields.serialize_field("position", &self.position())?;
        fields.serialize_field("partition_key", self.partition_key())?;
        fields.serialize_field("id", self.id())?;
        fields.serialize_field("published_at", &rfc3339(self.published_at()))?;
        // A dead letter that cannot be read must still be listed.
        fields.serialize_field("payload", &self.payload().unwrap_or_else(|_| json!(self.0.body)))?;
        fields.serialize_field("metadata", &self.metadata().unwrap_or_else(|_| Some(json!(self.0.metadata))))?;
        fields.end()
    }
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

pub(crate) fn serialize_time<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    rfc3339(*time).serialize(serializer)
}

pub(crate) fn serialize_optional_time<S: Serializer>(time: &Option<SystemTime>, out: S) -> Result<S::Ok, S::Error> {
    time.map(rfc3339).serialize(out)
}
