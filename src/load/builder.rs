//! `Load` and its options.

use std::io::{self, Read};

use super::options::{Format, KeyedBy, Mapping};
use super::pipeline::{self, SetAside};
use super::{ColumnType, Loaded, Refused, Stopped};
use crate::graph::Graph;

/// A load of one file into one label. The label is declared if it is new.
///
/// ```
/// # async fn example(graph: graph_once::Graph) -> Result<(), Box<dyn std::error::Error>> {
/// use graph_once::load::Load;
///
/// let loaded = Load::vertices("Airport", ["code"]).run(&graph, std::fs::File::open("airports.csv")?).await?;
/// println!("{} created", loaded.created);
/// # Ok(()) }
/// ```
#[must_use = "nothing is loaded until `run`"]
pub struct Load<'a> {
    mapping: Mapping,
    format: Format,
    connections: usize,
    set_aside: Option<SetAside<'a>>,
}

impl<'a> Load<'a> {
    /// Each row is a vertex, and the `key` columns are the label's key properties.
    pub fn vertices(label: &str, key: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(KeyedBy::new(label, key), None)
    }

    /// Each row is an edge. `from` and `to` each give a declared vertex label, and the columns that hold its key.
    pub fn edges(
        label: &str,
        from: (&str, impl IntoIterator<Item = impl AsRef<str>>),
        to: (&str, impl IntoIterator<Item = impl AsRef<str>>),
    ) -> Self {
        Self::new(KeyedBy::new(label, [""; 0]), Some([KeyedBy::new(from.0, from.1), KeyedBy::new(to.0, to.1)]))
    }

    fn new(entity: KeyedBy, ends: Option<[KeyedBy; 2]>) -> Self {
        let mapping = Mapping { entity, ends, is_undirected: false, creates_endpoints: false };
        Self { mapping, format: Format::default(), connections: 3, set_aside: None }
    }

    /// Makes these columns part of each edge's key, as [`Declare::keyed_by`](crate::Declare::keyed_by) does.
    pub fn keyed_by(mut self, key: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.mapping.entity = KeyedBy::new(&self.mapping.entity.label, key);
        self
    }

    /// Whether a new edge label is undirected. One that is declared already stays as it is. Default: no.
    pub fn undirected(mut self, is_on: bool) -> Self {
        self.mapping.is_undirected = is_on;
        self
    }

    /// Whether an edge's missing endpoint is created with only its key. Default: no, its row is refused.
    pub fn create_endpoints(mut self, is_on: bool) -> Self {
        self.mapping.creates_endpoints = is_on;
        self
    }

    /// Gives a column a type, in place of any that its header gives.
    pub fn column_type(mut self, column: &str, column_type: ColumnType) -> Self {
        self.format.types.push((column.into(), column_type));
        self
    }

    /// The encoding of input with no byte-order mark, by its WHATWG name such as `windows-1252`. Default: UTF-8.
    pub fn encoding(mut self, name: impl Into<Option<String>>) -> Self {
        self.format.encoding = name.into();
        self
    }

    /// What parts the cells. Default: the comma, semicolon, tab or `|` with which the header has the key columns.
    pub fn delimiter(mut self, delimiter: impl Into<Option<char>>) -> Self {
        self.format.delimiter = delimiter.into();
        self
    }

    /// The header's line, counted from 1. Default: the first that has the key columns.
    pub fn header_line(mut self, line: impl Into<Option<u64>>) -> Self {
        self.format.header_line = line.into();
        self
    }

    /// Whether doubles are written as `12,5`. Default: no, as `12.5`.
    pub fn decimal_comma(mut self, is_on: bool) -> Self {
        self.format.has_decimal_comma = is_on;
        self
    }

    /// How many batches are written at once. They still commit in the file's order. Default: 3.
    pub fn connections(self, connections: usize) -> Self {
        Self { connections: connections.max(1), ..self }
    }

    /// Hands each bad row to `set_aside` and goes on. Without this, the first bad row stops the load.
    pub fn on_refused(self, set_aside: impl FnMut(Refused<'_>) -> io::Result<()> + Send + 'a) -> Self {
        Self { set_aside: Some(Box::new(set_aside)), ..self }
    }

    /// Streams `input` into `graph`. Input that starts with `{` is JSON Lines, and any other is a table.
    ///
    /// It is read on a thread of its own, so a read may block.
    pub async fn run(self, graph: &Graph, input: impl Read + Send + 'static) -> Result<Loaded, Stopped> {
        let (operation, mut loaded) = (graph.operation("load"), Loaded::default());
        operation.record("label", &*self.mapping.entity.label);
        let Self { mapping, format, connections, set_aside } = self;
        let run = pipeline::run(graph, Box::new(input), format, &mapping, connections, set_aside, &mut loaded);
        let result = operation.within(run).await;
        let error = result.as_ref().err().map(|stop| &stop.error);
        operation.record("writes", loaded.created + loaded.updated + loaded.unchanged);
        operation.end(error.map(|error| error.kind().as_str()), error);
        result.map(|()| loaded).map_err(|stop| Stopped { error: stop.error, line: stop.line, loaded })
    }
}

impl std::fmt::Debug for Load<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Load").field("mapping", &self.mapping).field("format", &self.format).finish_non_exhaustive()
    }
}
