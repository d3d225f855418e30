//! The rows of the input, in either format.

use super::json_lines::JsonLines;
use super::lines::{Input, Lines};
use super::options::Format;
use super::record::Record;
use super::report::Stop;
use super::table::Table;
use super::{ColumnType, Hint};
use crate::error::{Error, Result};

pub(super) enum Source {
    Table(Table),
    JsonLines(JsonLines),
}

impl Source {
    /// Reads far enough to know that the input has `key_columns`.
    pub fn open(input: Input, format: Format, key_columns: &[String]) -> Result<Self, Stop> {
        let mut lines = Lines::new(input, format.encoding.as_deref())?;
        let is_json = loop {
            let Some(line) = lines.peek(0)? else { return Err(Error::invalid("the input is empty").into()) };
            match line.text.trim_start() {
                "" => lines.next()?,
                text if text.contains('\0') => {
                    let advice = "if it is UTF-16 with no byte-order mark, name its encoding";
                    return Err(Stop::at(line.number, format!("the text holds NUL characters: {advice}"))
                        .with_hint(Hint::Encoding("utf-16le")));
                }
                text => break text.starts_with('{') && format.delimiter.is_none(),
            };
        };
        match is_json {
            true => JsonLines::open(lines, format, key_columns).map(Self::JsonLines),
            false => Table::open(lines, &format, key_columns).map(Self::Table),
        }
    }

    pub fn next(&mut self) -> Result<Option<Record>, Stop> {
        match self {
            Self::Table(table) => table.next(),
            Self::JsonLines(json) => json.next(),
        }
    }

    /// The type that a header or an option gives the column.
    pub fn stated_type(&self, column: &str) -> Option<ColumnType> {
        match self {
            Self::Table(table) => table.header.stated_type(column),
            Self::JsonLines(json) => json.stated_type(column),
        }
    }

    /// The header's line and text.
    pub fn header(&self) -> Option<(u64, String)> {
        match self {
            Self::Table(table) => Some((table.header.line, table.header.text.clone())),
            Self::JsonLines(_) => None,
        }
    }
}
