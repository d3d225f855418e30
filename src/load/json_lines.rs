//! The rows of JSON Lines.

use serde_json::{Map, Value};

use super::column::position;
use super::lines::{Line, Lines};
use super::report::Stop;
use super::source::{Row, SEARCHED_LINES};
use super::{ColumnType, Format};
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

    pub fn next(&mut self) -> Result<Option<Row>, Stop> {
        while let Some(Line { number: line, text }) = self.lines.next()? {
            if !text.trim().is_empty() {
                return Ok(Some(Row { line, fields: self.fields(&text), text }));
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

/// Parses JSON, and refuses what serde_json would change in silence: a repeated name and a very long integer.
pub(super) fn parse_exactly(text: &str) -> Result<Value> {
    let value: Value = serde_json::from_str(text).map_err(|error| {
        let place = format!(" at line {} column", error.line());
        Error::invalid(format!("this is not JSON: {}", error.to_string().replace(&place, " at column")))
    })?;
    let mut names = 0;
    for syntax in outside_strings(text) {
        names += syntax.matches(':').count();
        let words = syntax.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
        let mut integers = words.filter(|word| word.len() > 18 && !word.contains(['.', 'e', 'E']));
        if integers.any(|digits| digits.parse::<i64>().is_err() && digits.parse::<u64>().is_err()) {
            return Err(Error::invalid("an integer is past 64 bits, and would lose digits: put it in quotes"));
        }
    }
    if names != count_names(&value) {
        return Err(Error::invalid("an object has the same name twice: remove one"));
    }
    Ok(value)
}

/// The pieces of valid JSON that lie between its strings.
fn outside_strings(json: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = true;
    json.split('"').filter(move |piece| {
        is_inside = !is_inside;
        let is_outside = !is_inside;
        // An odd number of backslashes escapes the quote, so the next piece is inside too.
        if is_inside && piece.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            is_inside = false;
        }
        is_outside
    })
}

fn count_names(value: &Value) -> usize {
    match value {
        Value::Object(map) => map.len() + map.values().map(count_names).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_names).sum(),
        _ => 0,
    }
}
