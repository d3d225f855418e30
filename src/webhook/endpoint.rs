//! An endpoint, as it is asked for and as it is stored.

use std::fmt;
use std::time::SystemTime;

use serde::Serialize;

use super::Secret;
use crate::consumer::{Start, Status};
use crate::db::Row;
use crate::error::Result;
use crate::log::{Change, ChangeKind, serialize_optional_time};

/// An endpoint for [`Webhooks::add`](super::Webhooks::add). `Debug` shows only its name.
///
/// ```
/// # use graph_once::{consumer::Start, log::ChangeKind, webhook::NewEndpoint};
/// let endpoint = NewEndpoint::new("crm", "https://crm.example.org/hooks", ["changes:social"], Start::Now)
///     .labels(["Person"])
///     .kinds([ChangeKind::Created, ChangeKind::Deleted]);
/// ```
#[derive(Clone)]
#[must_use = "an endpoint does nothing until it is added"]
pub struct NewEndpoint {
    pub(super) name: String,
    pub(super) url: String,
    pub(super) topics: Vec<String>,
    pub(super) start: Start,
    pub(super) filter: Filter,
    pub(super) secret: Option<Secret>,
}

/// Which change events an endpoint gets. An empty list admits any.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Filter {
    pub labels: Vec<String>,
    pub kinds: Vec<ChangeKind>,
}

impl Filter {
    pub fn from_row(row: &Row) -> Result<Self> {
        let kinds = row.try_get::<_, Vec<&str>>("kinds")?.into_iter().map(str::parse).collect::<Result<_>>()?;
        Ok(Self { labels: row.try_get("labels")?, kinds })
    }

    pub fn admits(&self, change: &Change) -> bool {
        (self.labels.is_empty() || self.labels.contains(&change.entity.label))
            && (self.kinds.is_empty() || self.kinds.contains(&change.kind))
    }
}

/// In one order, so that the same endpoint compares equal however it is listed.
fn sorted(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    names.into_iter().collect()
}

impl NewEndpoint {
    /// One that gets the messages of `topics` from `start` on. `name` is also its subscription's.
    pub fn new(name: &str, url: &str, topics: impl IntoIterator<Item = impl AsRef<str>>, start: Start) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            topics: sorted(topics),
            start,
            filter: Filter::default(),
            secret: None,
        }
    }

    /// Of change events, it gets only those of these labels. Default: all.
    pub fn labels(mut self, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.filter.labels = sorted(labels);
        self
    }

    /// Of change events, it gets only those of these kinds. Default: all.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item = ChangeKind>) -> Self {
        self.filter.kinds = kinds.into_iter().collect();
        self.filter.kinds.sort_by_key(|kind| kind.as_str());
        self.filter.kinds.dedup();
        self
    }

    /// What its deliveries are signed with. Default: a new random secret.
    pub fn secret(self, secret: Secret) -> Self {
        Self { secret: Some(secret), ..self }
    }
}

impl fmt::Debug for NewEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewEndpoint").field("name", &self.name).finish_non_exhaustive()
    }
}

/// An endpoint as the database has it now. It holds no secret, and `Debug` leaves out its URL and error.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Endpoint {
    /// Its subscription: name, topics, state, lag and dead letters.
    pub status: Status,
    /// Where its deliveries go.
    pub url: String,
    /// The labels whose change events it gets. Empty for all.
    pub labels: Vec<String>,
    /// The kinds of change events that it gets. Empty for all.
    pub kinds: Vec<ChangeKind>,
    /// The HTTP status of the last try. `None` if that got no answer, or there was none.
    pub last_status: Option<u16>,
    /// Why the last try failed, with the start of the answer.
    pub last_error: Option<String>,
    /// When the last try was, to within a second.
    #[serde(serialize_with = "serialize_optional_time")]
    pub last_tried_at: Option<SystemTime>,
}

impl Endpoint {
    pub(super) fn from_row(row: &Row) -> Result<Self> {
        let Filter { labels, kinds } = Filter::from_row(row)?;
        Ok(Self {
            status: Status::from_row(row)?,
            url: row.try_get("url")?,
            labels,
            kinds,
            last_status: row.try_get::<_, Option<i32>>("last_status")?.and_then(|code| code.try_into().ok()),
            last_error: row.try_get("last_error")?,
            last_tried_at: row.try_get("last_tried_at")?,
        })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("status", &self.status)
            .field("last_status", &self.last_status)
            .finish_non_exhaustive()
    }
}
