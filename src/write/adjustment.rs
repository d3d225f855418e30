//! The options that change a property from what is stored. sql/functions/write/adjust.sql applies them.

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::value::{Numeric, to_json};

/// In the order in which they apply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operator {
    Add,
    Max,
    Min,
    Without,
    Union,
}

impl Operator {
    fn as_str(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Max => "max",
            Self::Min => "min",
            Self::Without => "without",
            Self::Union => "union",
        }
    }

    fn check_value(self, name: &str, value: &Value) -> Result<()> {
        let is_number = value.is_number() || value.as_object().and_then(Numeric::from_serialized).is_some();
        let wanted = match self {
            Self::Add if !is_number => "a number",
            Self::Max | Self::Min if !is_number && !value.is_string() => "a number or a string",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("the option {} needs {wanted} for {name:?}", self.as_str())))
    }
}

#[derive(Clone)]
pub(super) struct Adjustment {
    operator: Operator,
    name: String,
    value: Result<Value>,
}

impl Adjustment {
    pub fn new(operator: Operator, name: String, value: impl serde::Serialize) -> Self {
        Self { operator, name, value: to_json("the value of an option", &value) }
    }
}

/// The list that the server takes, if there is any adjustment. `props` are the write's, with its key.
pub(super) fn to_list(mut adjustments: Vec<Adjustment>, props: &Map<String, Value>) -> Result<Option<Value>> {
    if adjustments.is_empty() {
        return Ok(None);
    }
    check_names(&mut adjustments, props)?;
    adjustments.sort_by_key(|adjustment| adjustment.operator);
    let mut list = Vec::new();
    for Adjustment { operator, name, value } in adjustments {
        let value = value?;
        operator.check_value(&name, &value)?;
        list.push(json!([operator.as_str(), name, value]));
    }
    to_json("the options", &list).map(Some)
}

/// A property is changed in one way, or the order would matter. A list may lose some items and gain others.
fn check_names(adjustments: &mut [Adjustment], props: &Map<String, Value>) -> Result<()> {
    adjustments.sort_by(|a, b| (&a.name, a.operator).cmp(&(&b.name, b.operator)));
    for same_name in adjustments.chunk_by(|a, b| a.name == b.name) {
        let operators: Vec<_> = same_name.iter().map(|adjustment| adjustment.operator).collect();
        let name = &same_name[0].name;
        if props.contains_key(name) || !matches!(operators[..], [_] | [Operator::Without, Operator::Union]) {
            return Err(Error::invalid(format!(
                "the option {} changes {name:?}, which the key, the props or an option already set: name it once",
                operators[0].as_str()
            )));
        }
    }
    Ok(())
}
