//! The settings that writes are sent with.

use std::time::Duration;

use super::Write;

/// How an upsert reaches the label's table. Both ways give the same graph and the same responses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writer {
    /// From AGE 1.8, Cypher for a statement that writes one entity to a plain table. Rows otherwise.
    #[default]
    Auto,
    /// `cypher()` also for groups and batches. It is refused before AGE 1.8, where it scans the whole
    /// label, and on a table that is not plain, where it would differ from SQL.
    Cypher,
    /// Always SQL on the label's table.
    Rows,
}

impl Writer {
    /// As a `graph_once.writer`, for a statement that writes to this many entities.
    pub(super) fn for_entities(self, entities: usize) -> &'static str {
        match self {
            Self::Cypher => "cypher",
            Self::Auto if entities == 1 => "either",
            Self::Auto | Self::Rows => "rows",
        }
    }
}

/// Longer times are for ever, and would overflow a clock.
pub(crate) const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// `Auto` only where Cypher's writes are indexed.
    pub writer: Writer,
    pub wait: Duration,
    pub retention: Duration,
}

impl Settings {
    pub fn retention_millis(&self) -> i64 {
        // A thousand years is for ever, and still a valid timestamp.
        self.retention.as_millis().min(1000 * 365 * 86_400_000) as i64
    }

    /// The shortest wait that one of `writes` asks for, or else the usual one.
    pub fn wait_for(&self, writes: &[&Write]) -> Duration {
        writes.iter().filter_map(|write| write.wait).min().unwrap_or(self.wait).min(LONGEST)
    }
}
