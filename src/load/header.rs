//! Finds a table's header, and what it says of each column.

use std::collections::HashSet;

use super::cells::{Split, Splitter};
use super::column::position;
use super::lines::Lines;
use super::options::Format;
use super::record::SEARCHED_LINES;
use super::report::Stop;
use super::{ColumnType, Hint};
use crate::error::{Error, Result};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub(super) struct HeaderColumn {
    /// Empty where the header has none.
    pub name: String,
    pub stated_type: Option<ColumnType>,
}

pub(super) struct Header {
    pub line: u64,
    pub text: String,
    pub delimiter: char,
    pub cells: Vec<String>,
    pub columns: Vec<HeaderColumn>,
}

impl Header {
    /// Takes the header, and any title above it, off `lines`.
    pub fn take(lines: &mut Lines, format: &Format, key_columns: &[String]) -> Result<Self, Stop> {
        if format.delimiter.is_some_and(|delimiter| "\"\r\n".contains(delimiter)) {
            return Err(Error::invalid("a quote or a line end cannot be the delimiter").into());
        }
        while lines.peek(0)?.is_some_and(|line| Some(line.number) < format.header_line) {
            lines.next()?;
        }
        let searched = if format.header_line.is_some() { 1 } else { SEARCHED_LINES };
        for distance in 0..searched {
            let Some(mut header) = Self::with_keys(lines, distance, format, key_columns)? else { continue };
            header.check_not_data(lines, distance)?;
            header.name_columns(format, key_columns).map_err(|error| Stop { error, line: Some(header.line) })?;
            let mut left = header.text.len();
            while left > 0 {
                let Some(line) = lines.next()? else { break };
                left -= if line.number < header.line { 0 } else { line.text.len() };
            }
            return Ok(header);
        }
        if let Some(first) = lines.peek(0)?.map(|line| line.number)
            && is_like_json(lines)?
        {
            let advice = "each line must be one whole object, as `jq -c '.[]'` makes of an array";
            return Err(Stop::at(first, format!("the input looks like JSON, and this line is no object: {advice}")));
        }
        let place =
            format.header_line.map_or(format!("the first {SEARCHED_LINES} lines"), |line| format!("line {line}"));
        Err(Stop::from(Error::invalid(format!(
            "no header in {place} has the columns {key_columns:?}: check their names, and that the input is \
             a table with a header or has one JSON object on each line"
        ))))
    }

    pub fn stated_type(&self, name: &str) -> Option<ColumnType> {
        self.columns.iter().find(|column| column.name == name)?.stated_type
    }

    /// The row that starts `distance` lines ahead, if it is well formed.
    fn peek(lines: &mut Lines, distance: usize, delimiter: char) -> Result<Option<Self>, Stop> {
        let (mut splitter, mut text) = (Splitter::new(delimiter), String::new());
        for extra in 0..SEARCHED_LINES {
            let Some(line) = lines.peek(distance + extra)? else { break };
            text.push_str(&line.text);
            match splitter.feed(&line.text) {
                Split::InQuotes => {}
                Split::TextAfterQuote | Split::TooWide => break,
                Split::Complete => {
                    let (line, cells) = (line.number - extra as u64, splitter.cells);
                    let columns = cells.iter().map(|cell| HeaderColumn::new(cell)).collect();
                    return Ok(Some(Self { line, text, delimiter, cells, columns }));
                }
            }
        }
        Ok(None)
    }

    /// That row, split by the delimiter that brings out the key columns.
    fn with_keys(lines: &mut Lines, distance: usize, format: &Format, keys: &[String]) -> Result<Option<Self>, Stop> {
        let mut found: Option<Self> = None;
        for &delimiter in format.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref) {
            let Some(header) = Self::peek(lines, distance, delimiter)? else { continue };
            if keys.iter().any(|key| matches!(header.position(key), Ok(None))) {
                continue;
            }
            match &found {
                None => found = Some(header),
                Some(first) if first.cells == header.cells => {}
                Some(Self { delimiter: first, line, .. }) => {
                    let message = format!("{first:?} or {delimiter:?} may part the cells: name the delimiter");
                    return Err(Stop::at(*line, message).with_hint(Hint::Delimiter));
                }
            }
        }
        Ok(found)
    }

    /// A full row above it is no title. It may be the real header, with a key column under another name.
    fn check_not_data(&self, lines: &mut Lines, distance: usize) -> Result<(), Stop> {
        let filled = |row: &Self| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        for earlier in 0..distance {
            if let Some(above) = Self::peek(lines, earlier, self.delimiter)?
                && (above.cells.len(), filled(&above)) == (self.cells.len(), filled(self))
            {
                let line = self.line;
                let message = format!(
                    "this line has the key columns, but line {} looks like a header too: check the columns' names, \
                     or name the header's line",
                    above.line
                );
                return Err(Stop::at(line, message).with_hint(Hint::HeaderLine(line)));
            }
        }
        Ok(())
    }

    fn position(&self, wanted: &str) -> Result<Option<usize>> {
        position(wanted, self.columns.iter().map(|column| column.name.as_str()))
    }

    /// Gives the columns that options name those options' spelling and types.
    fn name_columns(&mut self, format: &Format, key_columns: &[String]) -> Result<()> {
        let mut seen = HashSet::new();
        if let Some(twice) = self.columns.iter().find(|column| !column.name.is_empty() && !seen.insert(&column.name)) {
            return Err(Error::invalid(format!("the header has {:?} twice: rename one", twice.name)));
        }
        let typed = format.types.iter().map(|(name, stated)| (name, Some(*stated)));
        for (name, stated_type) in typed.chain(key_columns.iter().map(|name| (name, None))) {
            let index = self.position(name)?;
            let index = index.ok_or_else(|| Error::invalid(format!("the header has no column {name:?}")))?;
            let column = &mut self.columns[index];
            *column = HeaderColumn { name: name.clone(), stated_type: stated_type.or(column.stated_type) };
        }
        for HeaderColumn { name, .. } in self.columns.iter().filter(|column| column.stated_type.is_none()) {
            // It may be a misspelt type, whose numbers would be stored as text.
            if let Some((_, suffix)) = name.rsplit_once(':').filter(|_| !key_columns.contains(name)) {
                suffix.parse::<ColumnType>().map_err(|error| {
                    let message = format!("in {name:?}, {error}; if it is all one name, give the column a type");
                    Hint::StringColumn(name.clone()).error(message)
                })?;
            }
        }
        Ok(())
    }
}

/// True of a JSON array, and of JSON Lines under a comment.
fn is_like_json(lines: &mut Lines) -> Result<bool, Stop> {
    let mut starts =
        |distance| Ok(lines.peek(distance)?.is_some_and(|it| it.text.trim_start().starts_with(['[', '{'])));
    starts(0).and_then(|first| Ok(first || starts(1)?))
}

impl HeaderColumn {
    fn new(cell: &str) -> Self {
        let typed = cell.rsplit_once(':').and_then(|(name, suffix)| Some((name, Some(suffix.parse().ok()?))));
        let (name, stated_type) = typed.unwrap_or((cell, None));
        Self { name: name.trim().into(), stated_type }
    }
}
