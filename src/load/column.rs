//! Column names and types.

use std::str::FromStr;

use serde_json::{Number, Value};

use super::Hint;
use super::exact_json::parse_exactly;
use crate::error::{Error, Result};

/// What a column's cells are stored as. It parses from the names that a header uses after a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnType {
    /// `string` or `text`: the cell as it is.
    String,
    /// `int`, `integer` or `long`: a 64-bit integer.
    Int,
    /// `double` or `float`: a finite 64-bit float.
    Double,
    /// `bool` or `boolean`: `true` or `false`, in any letter case.
    Bool,
    /// `json`: any JSON value, such as a list.
    Json,
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "string" | "text" => Ok(Self::String),
            "int" | "integer" | "long" => Ok(Self::Int),
            "double" | "float" => Ok(Self::Double),
            "bool" | "boolean" => Ok(Self::Bool),
            "json" => Ok(Self::Json),
            _ => Err(Error::invalid(format!("{name:?} is no type: use string, int, double, bool or json"))),
        }
    }
}

impl ColumnType {
    /// The value of a cell of `column`. An error does not quote the cell.
    pub(super) fn read(self, column: &str, cell: String, has_decimal_comma: bool) -> Result<Value> {
        let double = |text: &str| text.parse().ok().and_then(Number::from_f64).map(Value::Number);
        let text = cell.trim();
        let (value, expected) = match self {
            Self::String => return Ok(cell.into()),
            Self::Json => return parse_exactly(text).map_err(|error| Error::invalid(format!("{column:?}: {error}"))),
            Self::Int => (text.parse::<i64>().ok().map(Value::from), "int: write only digits and a sign, as in -1234"),
            Self::Bool => (text.to_ascii_lowercase().parse().ok().map(Value::Bool), "bool: write true or false"),
            Self::Double if has_decimal_comma => (
                double(&text.replace(',', ".")).filter(|_| !text.contains('.')),
                "double with a decimal comma: write it as -1234,5",
            ),
            Self::Double if text.contains(',') => {
                let advice = "write it as -1234.5, or say that its comma is the decimal mark";
                return Err(Hint::DecimalComma.error(format!("the value of {column:?} is no double: {advice}")));
            }
            Self::Double => (double(text), "double: write it as -1234.5 or 1.2e3, or leave the cell empty"),
        };
        value.ok_or_else(|| Error::invalid(format!("the value of {column:?} is no {expected}")))
    }
}

/// Which of `names` an option means by `wanted`: the one spelt that way, or else the only one in another letter case.
pub(super) fn position<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    if let Some(exact) = names.clone().position(|name| name == wanted) {
        return Ok(Some(exact));
    }
    let fold = |name: &str| name.trim().to_lowercase();
    let folded = fold(wanted);
    let mut alike = names.enumerate().filter(|(_, name)| fold(name) == folded);
    match (alike.next(), alike.next()) {
        (Some((_, a)), Some((_, b))) => {
            Err(Error::invalid(format!("{wanted:?} could mean {a:?} or {b:?}: spell it as one of them")))
        }
        (only, _) => Ok(only.map(|(index, _)| index)),
    }
}
