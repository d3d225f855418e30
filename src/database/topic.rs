//! Declaring topics.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Database;
use crate::error::Result;
use crate::log::{Topic, TopicDeclaration};
use crate::telemetry::Operation;

impl Database {
    /// Declares a topic, which all of the database's graphs share.
    pub fn topic(&self, name: &str) -> DeclareTopic {
        let wanted = TopicDeclaration { name: name.into(), partitions: None, retention: None };
        DeclareTopic { database: self.clone(), wanted }
    }
}

/// A topic's declaration. Await it to get the topic, which is made if it is missing.
#[derive(Debug)]
#[must_use = "a topic is declared when this is awaited"]
pub struct DeclareTopic {
    database: Database,
    wanted: TopicDeclaration,
}

impl DeclareTopic {
    /// How many of its messages a subscription can handle at once, from 1 to 256. It is fixed when the topic is made.
    ///
    /// Default: 8, or 1 for change events.
    pub fn partitions(mut self, count: u16) -> Self {
        self.wanted.partitions = Some(count);
        self
    }

    /// Keeps its messages for at least this long, whatever their publishers' retention.
    ///
    /// Without this call it stays as it is: at first zero, or 24 hours for change events.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.wanted.retention = Some(retention);
        self
    }
}

impl IntoFuture for DeclareTopic {
    type Output = Result<Topic>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { database, wanted } = self;
        Box::pin(async move {
            let declare = async {
                let call = wanted.call()?;
                let rows = database.install().await?.engine.apply(&call).await?;
                wanted.topic(rows.first()?)
            };
            Operation::start("topic", "").run(declare).await
        })
    }
}
