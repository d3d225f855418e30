//! JSON that is read exactly or refused.

use serde_json::Value;

use crate::error::{Error, Result};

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
