//! Decimal numbers that keep their digits.

use std::fmt;
use std::str::FromStr;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Number, Value};

use crate::error::{Error, Result};

/// A numeric passes through serde_json as an object with this one name. Its NUL keeps it apart from all that can be stored.
const MARK: &str = "\0numeric";
/// Postgres's limits.
const MAX_WHOLE_DIGITS: usize = 131_072;
const MAX_FRACTION_DIGITS: usize = 16_383;

/// A decimal number of any size and precision: AGE's `::numeric`.
///
/// In props and in Cypher's parameters it is stored with exactly its digits. In a payload it is a string.
///
/// ```
/// use graph_once::Numeric;
///
/// let price: Numeric = "19.90".parse()?;
/// let props = serde_json::json!({"price": price});
/// # Ok::<(), graph_once::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Numeric(pub(super) String);

impl Numeric {
    /// The number as Postgres prints it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The numeric that `map` stands for, if it is one in its serialized form.
    pub(crate) fn from_serialized(map: &Map<String, Value>) -> Option<Result<Self>> {
        serialized_digits(map).map(str::parse)
    }

    /// The JSON number that has this value, if there is one.
    pub(super) fn to_number(&self) -> Option<Number> {
        let digits = match self.0.contains('.') {
            true => self.0.trim_end_matches('0').trim_end_matches('.'),
            false => &self.0,
        };
        let number = Number::from_str(digits).ok()?;
        let is_exact = !number.is_f64() || (digits.contains('.') && number.as_f64()?.to_string() == digits);
        is_exact.then_some(number)
    }

    /// The float that an SQL client means by these digits, as `graph_once.hashed_number` decides it.
    pub(super) fn as_float_from_sql(&self) -> Option<f64> {
        let float: f64 = self.0.parse().ok()?;
        let shortest = float.to_string();
        let is_float = match self.0.strip_suffix(".0") {
            Some(whole) => whole == shortest,
            None => self.0 == shortest && (self.0.contains('.') || float.abs() >= 1e40),
        };
        is_float.then_some(float)
    }
}

fn serialized_digits(map: &Map<String, Value>) -> Option<&str> {
    if map.len() == 1 { map.get(MARK)?.as_str() } else { None }
}

/// For JSON that is stored as JSON, where a number could lose its digits to whoever reads it.
pub(super) fn turn_into_strings(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(turn_into_strings),
        Value::Object(map) => match serialized_digits(map) {
            Some(digits) => *value = digits.into(),
            None => map.values_mut().for_each(turn_into_strings),
        },
        _ => {}
    }
}

/// From digits with an optional sign and fraction, such as `-19.90`.
impl FromStr for Numeric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unsigned = text.trim_prefix(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').map_or((unsigned, None), |(whole, it)| (whole, Some(it)));
        let are_digits =
            |part: &str, most| (1..=most).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
        if !are_digits(whole, MAX_WHOLE_DIGITS) || !fraction.is_none_or(|part| are_digits(part, MAX_FRACTION_DIGITS)) {
            return Err(Error::invalid(format!(
                "a numeric is written like -19.90, with at most {MAX_WHOLE_DIGITS} digits before the point \
                 and {MAX_FRACTION_DIGITS} after it"
            )));
        }
        let leading_zeros = (whole.len() - whole.trim_start_matches('0').len()).min(whole.len() - 1);
        let is_negative = text.starts_with('-') && unsigned.contains(|c| !matches!(c, '0' | '.'));
        Ok(Self(format!("{}{}", if is_negative { "-" } else { "" }, &unsigned[leading_zeros..])))
    }
}

impl Serialize for Numeric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(MARK, &self.0)?;
        map.end()
    }
}

/// From a number or a string, which is how a stored one reads as JSON.
impl<'de> Deserialize<'de> for Numeric {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = Value::deserialize(deserializer)?;
        turn_into_strings(&mut value);
        let digits = match value {
            // Rust prints a float with no exponent.
            Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
            Value::String(digits) => digits,
            other => other.to_string(),
        };
        digits.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Debug for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Numeric(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_kept_as_postgres_prints_them_and_all_else_is_refused() {
        for (text, digits) in
            [("19.90", "19.90"), ("+007.50", "7.50"), ("-0.00", "0.00"), ("-000", "0"), ("-0.1", "-0.1")]
        {
            assert_eq!(text.parse::<Numeric>().unwrap().as_str(), digits);
        }
        for text in ["", "-", ".5", "5.", "1e3", "NaN", "1.2.3", "--1", "1, \"a\": 2", "١", &"9".repeat(131_073)] {
            assert!(text.parse::<Numeric>().is_err(), "{text:.20}");
        }
    }
}
