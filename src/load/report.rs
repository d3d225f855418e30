//! What a load tells its caller.

use std::fmt;

use serde::Serialize;

use super::Hint;
use crate::error::Error;

/// What a load has committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Loaded {
    /// Rows that made a new entity.
    pub created: u64,
    /// Rows that changed one.
    pub updated: u64,
    /// Rows that left one as it was.
    pub unchanged: u64,
    /// Rows that were set aside.
    pub refused: u64,
    /// The line on which the last of those rows starts, or 0. Rows commit in the file's order.
    pub last_line: u64,
    /// The line that was taken as a table's header. Those above it were passed over.
    pub header_line: Option<u64>,
}

/// A row that was not written.
#[non_exhaustive]
pub struct Refused<'a> {
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// Why.
    pub error: &'a Error,
    /// The row as the input has it, with its line end.
    pub text: &'a str,
    /// The table's header in the same form. Empty for JSON Lines.
    pub header: &'a str,
}

impl fmt::Debug for Refused<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("line", &self.line).field("error", &self.error).finish_non_exhaustive()
    }
}

/// Why a load ended early, and how far it came.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stopped {
    /// The cause.
    pub error: Error,
    /// The line at fault, if one is. Every row before it is committed, and none after it.
    pub line: Option<u64>,
    /// What was committed.
    pub loaded: Loaded,
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(f, "line {line}: "))?;
        self.error.fmt(f)
    }
}

impl std::error::Error for Stopped {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

/// What ends a load, even one that sets bad rows aside.
pub(super) struct Stop {
    pub error: Error,
    pub line: Option<u64>,
}

impl Stop {
    pub fn at(line: u64, message: impl Into<String>) -> Self {
        Self { error: Error::invalid(message), line: Some(line) }
    }

    pub fn with_hint(self, hint: Hint) -> Self {
        Self { error: self.error.with_attachment(hint), ..self }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self { error, line: None }
    }
}
