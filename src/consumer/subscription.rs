//! What a program asks of a subscription.

use std::sync::Arc;

use postgres_types::Type;

use super::Kind;
use crate::db::Call;
use crate::error::Result;
use crate::value::{Digest, name};

/// Where a new or reset subscription starts. One that exists goes on from its cursors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the topic's first message. It is an error if the sweep has trimmed any.
    Beginning,
    /// At the oldest message that is still kept.
    Oldest,
    /// After everything that is committed now.
    Now,
}

impl Start {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Beginning => "beginning",
            Self::Oldest => "oldest",
            Self::Now => "now",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Subscription {
    pub name: Arc<str>,
    pub kind: Kind,
    pub topics: Vec<String>,
    pub graph: Option<Digest>,
    /// `None` where a missing subscription is not to be made.
    pub start: Option<Start>,
}

impl Subscription {
    /// `sql` with the arguments of `graph_once.subscribe` bound.
    pub fn call(&self, sql: &'static str) -> Result<Call> {
        name::check_id("a subscription's name", &self.name)?;
        Ok(Call::new(sql)
            .bind(Type::TEXT, &*self.name)
            .bind(Type::TEXT, self.kind.as_str())
            .bind(Type::TEXT_ARRAY, &self.topics)
            .bind(Type::UUID, self.graph)
            .bind(Type::TEXT, self.start.map(Start::as_str)))
    }
}
