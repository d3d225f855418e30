//! Topics, messages and change events. guides/log.md explains them.
//!
//! [`Database::topic`](crate::Database::topic) declares a topic, [`GraphTx::publish`](crate::GraphTx::publish)
//! adds to it, and the [`consumer`](crate::consumer) module reads it.

mod change;
mod message;
mod publish;
mod stream;
mod topic;

pub use change::{Change, ChangeKind, Entity};
pub use message::Message;
pub(crate) use message::{Partition, serialize_optional_time, serialize_time};
pub(crate) use publish::Publication;
pub use publish::{Draft, Published};
pub use stream::Advance;
pub use topic::Topic;
pub(crate) use topic::{CHANGES_PREFIX, TopicDeclaration};

/// A time as the log's functions take it. Over a century is for ever, and would overflow a clock.
pub(crate) fn millis(time: std::time::Duration) -> i64 {
    const CENTURY: i64 = 100 * 365 * 86_400_000;
    i64::try_from(time.as_millis()).map_or(CENTURY, |millis| millis.min(CENTURY))
}

#[cfg(doctest)]
#[doc = include_str!("../../guides/log.md")]
mod guide {}
