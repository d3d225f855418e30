//! Cursors of outside streams.

/// What [`GraphTx::advance_cursor`](crate::GraphTx::advance_cursor) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "what is not above the previous position has been applied, and must be skipped"]
pub struct Advance {
    /// Whether the position was above the cursor, which is now there.
    pub moved: bool,
    /// Where the cursor was. `None` for a new stream.
    pub previous: Option<i64>,
}
