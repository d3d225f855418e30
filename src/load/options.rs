//! What a load is told: how to read its input, and what to make of it.

use super::ColumnType;

/// How the bytes become rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Format {
    pub encoding: Option<String>,
    pub delimiter: Option<char>,
    pub header_line: Option<u64>,
    pub has_decimal_comma: bool,
    pub types: Vec<(String, ColumnType)>,
}

/// A label, and the columns that hold one of its keys.
#[derive(Clone, Debug)]
pub(super) struct KeyedBy {
    pub label: String,
    pub columns: Vec<String>,
}

/// What each row becomes.
#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub entity: KeyedBy,
    /// `None` for vertices.
    pub ends: Option<[KeyedBy; 2]>,
    pub is_undirected: bool,
    pub creates_endpoints: bool,
}

impl KeyedBy {
    pub fn new(label: &str, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { label: label.into(), columns: columns.into_iter().map(|name| name.as_ref().into()).collect() }
    }
}

impl Mapping {
    pub fn key_columns(&self) -> Vec<String> {
        self.ends.iter().flatten().chain([&self.entity]).flat_map(|keyed| keyed.columns.clone()).collect()
    }
}
