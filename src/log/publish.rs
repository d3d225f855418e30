//! Checks and encodes messages, and puts them into statements. Nothing here does I/O.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::time::Duration;

use postgres_types::Type;
use serde::Serialize;

use super::{CHANGES_PREFIX, Topic, millis};
use crate::db::{Call, Rows, Step, wait_millis};
use crate::error::{Error, Result};
use crate::value::{Digest, Hasher, check_size, name, to_json_text, to_plain_json};

const STATEMENT_MESSAGES: usize = 1000;
const STATEMENT_BYTES: usize = 8 << 20;

/// What publishing one message did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    /// The message is new.
    New,
    /// Its topic, partition key and id were used before. The first message stays as it was.
    Duplicate {
        /// Whether this payload was not the first one's.
        payload_differs: bool,
    },
}

/// A message for `publish_all`. A bad name or payload is reported when it is published.
///
/// ```
/// # use graph_once::log::{Draft, Topic};
/// # use serde_json::json;
/// # async fn example(graph: graph_once::Graph, orders: Topic) -> graph_once::Result<()> {
/// let placed = Draft::new(&orders, "order-7", "placed", json!({"total": 250})).metadata(json!({"trace": "a1"}));
/// graph.publish_all(&[placed, Draft::new(&orders, "order-7", "paid", json!({}))]).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a draft does nothing until it is published"]
pub struct Draft(Result<EncodedDraft>);

#[derive(Clone)]
struct EncodedDraft {
    topic: Topic,
    partition: u16,
    key: Digest,
    fingerprint: Digest,
    partition_key: String,
    id: String,
    payload: String,
    metadata: Option<String>,
}

impl Draft {
    /// A message with the three names that make it unique. Those with one partition key stay in order.
    pub fn new(topic: &Topic, partition_key: &str, id: &str, payload: impl Serialize) -> Self {
        Self(EncodedDraft::new(topic, partition_key, id, &payload))
    }

    /// Whether it is valid, and small enough to share a statement with a thousand others.
    pub(crate) fn is_small(&self) -> bool {
        self.0.as_ref().is_ok_and(|it| it.size() <= 16 << 10)
    }

    /// Adds data about the message, such as a trace id. It is not compared on a repeat.
    pub fn metadata(self, metadata: impl Serialize) -> Self {
        Self(self.0.and_then(|it| Ok(EncodedDraft { metadata: Some(to_json_text("the metadata", &metadata)?), ..it })))
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").field("topic", &self.0.as_ref().map(|it| it.topic.name())).finish_non_exhaustive()
    }
}

impl EncodedDraft {
    fn new(topic: &Topic, partition_key: &str, id: &str, payload: &impl Serialize) -> Result<Self> {
        if topic.name().starts_with(CHANGES_PREFIX) {
            return Err(Error::invalid(format!("{:?} takes only change events: use another topic", topic.name())));
        }
        name::check_id("a partition key", partition_key)?;
        name::check_id("a message id", id)?;
        let payload = to_plain_json("the payload", payload)?;
        let text = payload.to_string();
        check_size(text.len())?;
        Ok(Self {
            topic: topic.clone(),
            partition: topic.partition_of(partition_key),
            key: Hasher::new("message/1").digest(topic.id).text(partition_key).text(id).finish(),
            fingerprint: Hasher::new("payload/1").value(&payload)?.finish(),
            partition_key: partition_key.into(),
            id: id.into(),
            payload: text,
            metadata: None,
        })
    }

    fn size(&self) -> usize {
        self.payload.len() + self.metadata.as_ref().map_or(0, String::len)
    }
}

/// The statements that publish some drafts.
pub(crate) struct Publication<'a> {
    drafts: Vec<&'a EncodedDraft>,
    /// Each statement, with the messages that it sends.
    statements: Vec<(Call, Vec<&'a EncodedDraft>)>,
}

impl<'a> Publication<'a> {
    pub fn new(drafts: &'a [Draft], wait: Duration, retention: Duration) -> Result<Self> {
        let checked = drafts.iter().enumerate().map(|(index, draft)| match &draft.0 {
            Err(error) if drafts.len() > 1 => Err(error.clone().with_write_index(index)),
            draft => draft.as_ref().map_err(Error::clone),
        });
        let drafts = checked.collect::<Result<Vec<_>>>()?;

        let mut seen = std::collections::HashSet::new();
        let mut distinct: Vec<_> = drafts.iter().copied().filter(|draft| seen.insert(draft.key)).collect();
        distinct.sort_by_key(|draft| draft.topic.id);
        let (mut count, mut bytes) = (0, 0);
        let chunks = distinct.chunk_by(|last, next| {
            (count, bytes) = (count + 1, bytes + last.size());
            let fits = last.topic.id == next.topic.id && count < STATEMENT_MESSAGES && bytes < STATEMENT_BYTES;
            if !fits {
                (count, bytes) = (0, 0);
            }
            fits
        });
        Ok(Self { statements: chunks.map(|chunk| (call(chunk, wait, retention), chunk.to_vec())).collect(), drafts })
    }

    pub fn steps(&self) -> Vec<Step<'_>> {
        self.statements.iter().map(|(call, _)| Step::Call(call)).collect()
    }

    /// One result for each draft, from one reply for each step.
    pub fn results(&self, replies: &[Rows]) -> Result<Vec<Published>> {
        let mut firsts = HashMap::with_capacity(self.drafts.len());
        for ((_, sent), reply) in self.statements.iter().zip(replies) {
            let earlier: Option<Vec<Option<Digest>>> = reply.value()?;
            let repeats = sent.iter().zip(earlier.unwrap_or_default());
            firsts.extend(repeats.filter_map(|(draft, first)| Some((draft.key, first?))));
        }
        let result = |draft: &&EncodedDraft| match firsts.entry(draft.key) {
            Entry::Occupied(first) => Published::Duplicate { payload_differs: *first.get() != draft.fingerprint },
            Entry::Vacant(first) => {
                first.insert(draft.fingerprint);
                Published::New
            }
        };
        Ok(self.drafts.iter().map(result).collect())
    }
}

/// `drafts` share a topic, and are not empty.
fn call(drafts: &[&EncodedDraft], wait: Duration, retention: Duration) -> Call {
    Call::new("SELECT graph_once.store_messages($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
        .bind(Type::UUID, drafts[0].topic.id)
        .bind_all(Type::INT4_ARRAY, drafts.iter().map(|draft| i32::from(draft.partition)))
        .bind_all(Type::UUID_ARRAY, drafts.iter().map(|draft| draft.key))
        .bind_all(Type::UUID_ARRAY, drafts.iter().map(|draft| draft.fingerprint))
        .bind_all(Type::TEXT_ARRAY, drafts.iter().map(|draft| &draft.partition_key))
        .bind_all(Type::TEXT_ARRAY, drafts.iter().map(|draft| &draft.id))
        .bind_all(Type::TEXT_ARRAY, drafts.iter().map(|draft| &draft.payload))
        .bind_sparse(Type::TEXT_ARRAY, drafts.iter().map(|draft| draft.metadata.as_ref()))
        .bind(Type::INT4, wait_millis(wait))
        .bind(Type::INT8, millis(retention))
}
