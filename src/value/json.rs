//! Between users' types and JSON values.

use std::cell::Cell;

use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer};
use serde_json::{Map, Number, Value};

use super::numeric::{self, Numeric};
use super::strict::{Strict, TOO_LARGE, too_deep};
use super::{MAX_DEPTH, MAX_VALUE_BYTES};
use crate::error::{Error, Result};

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        return Err(Error::invalid(format!("a value cannot be stored: {TOO_LARGE}")));
    }
    Ok(())
}

fn is_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| is_within(item, levels - 1)),
        Value::Object(map) => levels > 0 && map.values().all(|item| is_within(item, levels - 1)),
        _ => true,
    }
}

/// `value` as JSON with sorted names, or an error where JSON cannot hold it exactly.
pub(crate) fn to_json(what: &str, value: &(impl Serialize + ?Sized)) -> Result<Value> {
    let refuse = |reason: String| Error::invalid(format!("{what} cannot be stored: {reason}"));
    let mut value =
        serde_json::to_value(Strict::new(value, &Cell::new(0))).map_err(|error| refuse(error.to_string()))?;
    if !is_within(&value, MAX_DEPTH) {
        return Err(refuse(too_deep()));
    }
    value.sort_all_objects();
    Ok(value)
}

pub(crate) fn to_object(what: &str, value: &(impl Serialize + ?Sized)) -> Result<Map<String, Value>> {
    match to_json(what, value)? {
        Value::Object(map) => Ok(map),
        _ => Err(Error::invalid(format!("{what} must be an object: pass a struct, a map or json!({{…}})"))),
    }
}

/// The same for JSON that is stored as JSON.
pub(crate) fn to_plain_json(what: &str, value: &(impl Serialize + ?Sized)) -> Result<Value> {
    let mut value = to_json(what, value)?;
    numeric::turn_into_strings(&mut value);
    Ok(value)
}

/// `value` as JSON text within the size limit.
pub(crate) fn to_json_text(what: &str, value: &(impl Serialize + ?Sized)) -> Result<String> {
    let text = to_plain_json(what, value)?.to_string();
    check_size(text.len())?;
    Ok(text)
}

pub(crate) fn from_json<'de, T: DeserializeOwned>(
    json: impl Deserializer<'de, Error = serde_json::Error>,
) -> Result<T> {
    T::deserialize(json).map_err(|error| {
        // serde quotes the value that it found, so only what it wanted is passed on.
        let message = error.to_string();
        let wanted = match message.rfind(", expected ") {
            Some(at) => &message[at + 2..],
            None if message.starts_with("missing field") => &message,
            None => "the type refused it",
        };
        Error::decode(format!("a stored value is no {}: {wanted}", std::any::type_name::<T>()))
    })
}

/// A number as AGE stores it, whichever features serde_json was built with.
pub(super) enum Scalar {
    Integer(i64),
    /// The digits of any other.
    Wide(String),
    Float(f64),
}

impl Scalar {
    /// What the same digits are to an SQL client, whose jsonb has no numerics. So either replays the other's request.
    pub(super) fn as_from_sql(numeric: &Numeric) -> Self {
        let integer = numeric.as_str().parse().ok().map(Self::Integer);
        let float = || numeric.as_float_from_sql().map(Self::Float);
        integer.or_else(float).unwrap_or_else(|| Self::Wide(numeric.as_str().into()))
    }

    pub(super) fn of(number: &Number) -> Result<Self> {
        if let Some(integer) = number.as_i64() {
            return Ok(Self::Integer(integer));
        }
        if let Some(float) = number.as_f64().filter(|_| number.is_f64()) {
            return Ok(Self::Float(float));
        }
        let digits = number.to_string();
        if digits.contains(['.', 'e', 'E']) {
            return Err(Error::invalid("a number is too large for a float: send it as text"));
        }
        Ok(Self::Wide(digits))
    }
}
