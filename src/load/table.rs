//! The rows of CSV or TSV.

use serde_json::{Map, Value};

use super::ColumnType;
use super::cells::{MAX_CELLS, Split, Splitter};
use super::header::{Header, HeaderColumn};
use super::lines::{Line, Lines, too_long};
use super::options::Format;
use super::record::{Record, SEARCHED_LINES};
use super::report::Stop;
use crate::error::{Error, Result};
use crate::value::MAX_VALUE_BYTES;

const QUOTING: &str = "put the whole cell in quotes, and double each quote inside it";

pub(super) struct Table {
    pub header: Header,
    lines: Lines,
    has_decimal_comma: bool,
    has_rows: bool,
}

impl Table {
    pub fn open(mut lines: Lines, format: &Format, key_columns: &[String]) -> Result<Self, Stop> {
        let header = Header::take(&mut lines, format, key_columns)?;
        Ok(Self { header, lines, has_decimal_comma: format.has_decimal_comma, has_rows: false })
    }

    pub fn next(&mut self) -> Result<Option<Record>, Stop> {
        while let Some(Line { number: line, mut text }) = self.lines.next()? {
            let fields = match self.split(line, &mut text)? {
                Ok(cells) if cells.iter().all(String::is_empty) => continue,
                Ok(cells) if self.is_totals_row(&cells)? => {
                    Err(Error::invalid("this last row looks like totals: remove it, or move it up if it is data"))
                }
                cells => cells.and_then(|cells| self.fields(cells)),
            };
            self.has_rows = true;
            return Ok(Some(Record { line, text, fields }));
        }
        Ok(None)
    }

    /// Splits the row that starts with `text`, adding its further lines to that.
    ///
    /// Bad quoting within one line spoils that row. Across lines, nothing says where the next row starts.
    fn split(&mut self, line: u64, text: &mut String) -> Result<Result<Vec<String>>, Stop> {
        let mut splitter = Splitter::new(self.header.delimiter);
        let mut split = splitter.feed(text);
        let is_one_line = split != Split::InQuotes;
        while split == Split::InQuotes {
            let Some(next) = self.lines.next()? else { break };
            split = splitter.feed(&next.text);
            text.push_str(&next.text);
            if text.len() > MAX_VALUE_BYTES {
                return Err(too_long(line));
            }
        }
        match split {
            Split::Complete => Ok(Ok(splitter.cells)),
            Split::TooWide => Err(Stop::at(line, format!("the row is past the limit of {MAX_CELLS} cells"))),
            _ if is_one_line => Ok(Err(Error::invalid(format!("text follows a closing quote: {QUOTING}")))),
            _ => Err(Stop::at(line, format!("a quote opens in this row and is not closed: {QUOTING}"))),
        }
    }

    /// A spreadsheet's sums would otherwise become an entity called "Total".
    fn is_totals_row(&mut self, cells: &[String]) -> Result<bool, Stop> {
        let first = cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell.trim_end_matches(':'));
        if !self.has_rows || !["total", "totals", "grand total"].iter().any(|word| first.eq_ignore_ascii_case(word)) {
            return Ok(false);
        }
        for distance in 0..SEARCHED_LINES {
            if self.lines.peek(distance)?.is_some_and(|line| line.text.contains(char::is_alphanumeric)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn fields(&self, cells: Vec<String>) -> Result<Map<String, Value>> {
        let Header { columns, delimiter, .. } = &self.header;
        if cells.len() != columns.len() {
            return Err(Error::invalid(format!(
                "the header has {} cells and this row has {}: give it as many, and quote any cell with a {delimiter:?} in it",
                columns.len(),
                cells.len()
            )));
        }
        let is_header_cell = |(cell, name): (&String, &String)| cell.trim_start_matches('\u{feff}') == name;
        if cells.len() > 1 && cells.iter().zip(&self.header.cells).all(is_header_cell) {
            return Err(Error::invalid("this row repeats the header: remove it"));
        }
        let mut fields = Map::new();
        for (index, (cell, HeaderColumn { name, stated_type })) in cells.into_iter().zip(columns).enumerate() {
            if cell.is_empty() {
                continue;
            }
            if name.is_empty() {
                return Err(Error::invalid(format!("column {} has a value, and no name in the header", index + 1)));
            }
            let value = stated_type.unwrap_or(ColumnType::String).read(name, cell, self.has_decimal_comma)?;
            fields.insert(name.clone(), value);
        }
        Ok(fields)
    }
}
