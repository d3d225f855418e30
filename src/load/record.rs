//! One row of the input as it was read, in either format.

use serde_json::{Map, Value};

use crate::error::Result;

/// How far down the key columns are looked for.
pub(super) const SEARCHED_LINES: usize = 100;

pub(super) struct Record {
    pub line: u64,
    /// As the input has it.
    pub text: String,
    /// Columns that an option names are spelt as it does.
    pub fields: Result<Map<String, Value>>,
}
