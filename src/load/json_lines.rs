//! The rows of JSON Lines.

use serde_json::{Map, Value};

use super::ColumnType;
use super::column::position;
use super::exact_json::parse_exactly;
use super::lines::{Line, Lines};
use super::options::Format;
use super::record::{Record, SEARCHED_LINES};
use super::report::Stop;
use crate::error::{Error, Result};

pub(super) struct JsonLines {
    lines: Lines,
    format: Format,
    key_columns: Vec<String>,
}

impl JsonLines {
    pub fn open(lines: Lines, format: Format, key_columns: &[String]) -> Result<Self, Stop> {
        let mut json = Self { lines, format, key_columns: key_columns.into() };
        let mut first_fault = None;
        for distance in 0..SEARCHED_LINES {
            let Some(Line { number, text }) = json.lines.peek(distance)? else { break };
            let has = |fields: &Map<_, _>, key| !matches!(position(key, fields.keys().map(String::as_str)), Ok(None));
            let error = match parse_object(text) {
                Ok(fields) if key_columns.iter().all(|key| has(&fields, key)) => return Ok(json),
                Ok(_) => {
                    Error::invalid(format!("neither this object nor those after it have the fields {key_columns:?}"))
                }
                Err(error) => error,
            };
            first_fault.get_or_insert(Stop { error, line: Some(*number) });
        }
        first_fault.map_or(Ok(json), Err)
    }

    pub fn stated_type(&self, column: &str) -> Option<ColumnType> {
        self.format.types.iter().rfind(|(name, _)| name == column).map(|(_, stated)| *stated)
    }

    pub fn next(&mut self) -> Result<Option<Record>, Stop> {
        while let Some(Line { number: line, text }) = self.lines.next()? {
            if !text.trim().is_empty() {
                return Ok(Some(Record { line, fields: self.fields(&text), text }));
            }
        }
        Ok(None)
    }

    fn fields(&self, text: &str) -> Result<Map<String, Value>> {
        let mut fields = parse_object(text)?;
        for (name, stated) in &self.format.types {
            let cell = match take(&mut fields, name)? {
                None => continue,
                Some(Value::String(text)) if text.is_empty() && *stated != ColumnType::String => continue,
                Some(Value::String(text)) => stated.read(name, text, self.format.has_decimal_comma)?,
                Some(Value::Null) => Value::Null,
                Some(other) => stated.read(name, other.to_string(), false)?,
            };
            fields.insert(name.clone(), cell);
        }
        for name in &self.key_columns {
            if !fields.contains_key(name)
                && let Some(value) = take(&mut fields, name)?
            {
                fields.insert(name.clone(), value);
            }
        }
        Ok(fields)
    }
}

/// Removes the field that an option means by `name`.
fn take(fields: &mut Map<String, Value>, name: &str) -> Result<Option<Value>> {
    let index = position(name, fields.keys().map(String::as_str))?;
    let spelt = index.and_then(|index| fields.keys().nth(index)).cloned();
    Ok(spelt.and_then(|spelt| fields.remove(&spelt)))
}

fn parse_object(line: &str) -> Result<Map<String, Value>> {
    match parse_exactly(line.trim_end()) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Error::invalid("this is no JSON object: write one object on each line")),
        Err(error) => Err(Error::invalid(format!("{error}; each line must be one whole JSON object"))),
    }
}
