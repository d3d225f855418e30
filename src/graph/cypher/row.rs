//! What a Cypher query returns.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::value::{Agtype, from_json};

/// One row of a Cypher query.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub(super) columns: Arc<[String]>,
    pub(super) values: Vec<Agtype>,
}

/// A column's place from 0, or its name: the alias, or else the expression as the query has it.
pub trait Column: std::fmt::Display {
    /// Where it is among `columns`.
    fn place(&self, columns: &[String]) -> Option<usize>;
}

impl Column for usize {
    fn place(&self, _: &[String]) -> Option<usize> {
        Some(*self)
    }
}

impl Column for &str {
    fn place(&self, columns: &[String]) -> Option<usize> {
        columns.iter().position(|name| name == self)
    }
}

impl Row {
    /// Reads one column as your own type, or as a [`Vertex`](crate::Vertex) or an [`Edge`](crate::Edge).
    pub fn get<T: DeserializeOwned>(&self, column: impl Column) -> Result<T> {
        let value = column.place(&self.columns).and_then(|place| self.values.get(place));
        value.ok_or_else(|| Error::invalid(format!("there is no column {column} among {:?}", self.columns)))?.parse()
    }

    /// Reads the whole row as a struct whose fields are named like its columns.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let values = self.values.iter().map(|value| value.clone().into_json());
        from_json(self.columns.iter().cloned().zip(values).collect::<Value>())
    }

    /// The columns' names.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The values, exactly as AGE gave them.
    pub fn values(&self) -> &[Agtype] {
        &self.values
    }
}
