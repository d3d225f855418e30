//! Isolation levels.

/// A transaction's isolation level. Guarded writes are safe at each of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Writers to one key queue, and all apply.
    #[default]
    ReadCommitted,
    /// A write to a key that changed since the snapshot is a `Conflict`. `delete_vertex` is refused.
    RepeatableRead,
    /// As `RepeatableRead`, with Postgres's serializability checks too.
    Serializable,
}

impl Isolation {
    pub(super) fn begin_sql(self) -> &'static str {
        match self {
            Self::ReadCommitted => "BEGIN ISOLATION LEVEL READ COMMITTED;",
            Self::RepeatableRead => "BEGIN ISOLATION LEVEL REPEATABLE READ;",
            Self::Serializable => "BEGIN ISOLATION LEVEL SERIALIZABLE;",
        }
    }
}
