//! Turns a row's fields into a write, with keys of the types that the graph has.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::ColumnType;
use super::options::{KeyedBy, Mapping};
use super::source::Source;
use crate::db::{Call, Template};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::schema::declared::Declared;
use crate::schema::index::{has_usable_key, key_parts, key_text};
use crate::value::{EdgeLabel, Label, Shape, VertexLabel};
use crate::write::{Keep, Write};

struct KeyColumn {
    name: String,
    /// Whether its values are integers and not strings. The first row settles it if nothing else has.
    is_integer: Option<bool>,
}

/// The columns that hold a key of `label`.
struct KeyReader {
    label: Arc<Label>,
    columns: Vec<KeyColumn>,
}

pub(super) struct Mapper {
    entity: KeyReader,
    ends: Option<[KeyReader; 2]>,
    creates_endpoints: bool,
    key_columns: Vec<String>,
}

impl Mapper {
    /// Declares the label, once everything else is known to fit.
    pub async fn new(graph: &Graph, mapping: &Mapping, source: &mut Source) -> Result<Self> {
        let Mapping { entity, ends, is_undirected, creates_endpoints } = mapping;
        let (label, ends) = match ends {
            None if *is_undirected || *creates_endpoints => {
                return Err(Error::invalid("undirected and create_endpoints are options for edges"));
            }
            None => (graph.vertex_label(&entity.label, &entity.columns).await?.0, None),
            Some([from, to]) => {
                let ends = [endpoint(graph, from, source).await?, endpoint(graph, to, source).await?];
                let declared = Declared::find(&graph.engine().db, &graph.id, &entity.label).await?;
                let mut edges = graph.edge_label(&entity.label).keyed_by(&entity.columns);
                if *is_undirected || declared.is_some_and(|it| it.label.shape == Shape::UndirectedEdge) {
                    edges = edges.undirected();
                }
                (edges.await?.0, Some(ends))
            }
        };
        let entity = KeyReader::new(graph, label, &entity.columns, source).await?;
        Ok(Self { entity, ends, creates_endpoints: *creates_endpoints, key_columns: mapping.key_columns() })
    }

    pub fn write(&mut self, mut fields: Map<String, Value>) -> Result<Write> {
        let values = self.entity.read(&fields)?;
        let ends = match &mut self.ends {
            Some([from, to]) => {
                let start = from.agreeing_with(to).read(&fields)?;
                Some([start, to.agreeing_with(from).read(&fields)?])
            }
            None => None,
        };
        for name in &self.key_columns {
            fields.remove(name);
        }
        let Some(([from, to], [from_values, to_values])) = self.ends.as_ref().zip(ends) else {
            return Write::upsert(VertexLabel(self.entity.label.clone()).key(values).into(), &fields, Keep::Nothing);
        };
        let (from, to) =
            (VertexLabel(from.label.clone()).key(from_values), VertexLabel(to.label.clone()).key(to_values));
        let key = EdgeLabel(self.entity.label.clone()).key_with(&from, &to, values);
        Write::upsert(if self.creates_endpoints { key.create_endpoints() } else { key.into() }, &fields, Keep::Nothing)
    }
}

async fn endpoint(graph: &Graph, end: &KeyedBy, source: &mut Source) -> Result<KeyReader> {
    let KeyedBy { label: name, columns } = end;
    let declared = Declared::find(&graph.engine().db, &graph.id, name).await?;
    let Some(Declared { label, .. }) = declared.filter(|it| it.label.shape == Shape::Vertex) else {
        return Err(Error::invalid(format!("{name:?} is no declared vertex label: load or adopt its vertices first")));
    };
    if columns.len() != label.key_names.len() {
        return Err(Error::invalid(format!("the key of {name} is {:?}: name one column for each", label.key_names)));
    }
    KeyReader::new(graph, graph.vertex_label(name, &label.key_names).await?.0, columns, source).await
}

/// For each key property, whether it is an integer in the label's lowest and highest keys.
///
/// Strings sort before integers in the key index, so these two differ if the first property has both.
async fn stored_as_integers(graph: &Graph, label: &Label) -> Result<Vec<Vec<bool>>> {
    let Some(key_text) = key_text(label) else { return Ok(Vec::new()) };
    let template = Template::default()
        .value("table", label.table())
        .value("key_parts", key_parts(&label.key_names).join(", "))
        .value("has_usable_key", has_usable_key(&label.key_names))
        .value("order", if label.shape.is_edge() { "id".into() } else { key_text });
    let rows =
        graph.engine().db.call(&Call::new(template.render(include_str!("../../sql/templates/key_types.sql"))?)).await?;
    rows.0.iter().map(|row| row.try_get(0)).collect()
}

impl KeyReader {
    async fn new(graph: &Graph, label: Arc<Label>, names: &[String], source: &mut Source) -> Result<Self> {
        let samples = stored_as_integers(graph, &label).await?;
        let column = |(index, name): (usize, &String)| {
            let is_stored = |is_integer| samples.iter().any(|sample| sample.get(index) == Some(&is_integer));
            let refuse = |reason: &str| {
                Err(Error::invalid(format!("the column {name:?} holds keys of {}, {reason}", label.name)))
            };
            let is_integer = match (source.stated_type(name), is_stored(true), is_stored(false)) {
                (None, true, true) => return refuse("which has both integers and strings: give it a type"),
                (None, integers, strings) => (integers || strings).then_some(integers),
                (Some(ColumnType::Int), false, true) => return refuse("which are strings: it cannot be an int"),
                (Some(ColumnType::String), true, false) => return refuse("which are integers: it cannot be a string"),
                (Some(ColumnType::Int), ..) => Some(true),
                (Some(ColumnType::String), ..) => Some(false),
                (Some(_), ..) => return refuse("so it must be a string or an int"),
            };
            Ok(KeyColumn { name: name.clone(), is_integer })
        };
        let columns = names.iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(Self { label, columns })
    }

    /// Where both ends are of one empty label, the type that is settled first holds for both.
    fn agreeing_with(&mut self, other: &Self) -> &mut Self {
        for (own, other) in self.columns.iter_mut().zip(&other.columns).filter(|_| self.label.id == other.label.id) {
            own.is_integer = own.is_integer.or(other.is_integer);
        }
        self
    }

    fn read(&mut self, fields: &Map<String, Value>) -> Result<Vec<Value>> {
        self.columns.iter_mut().map(|column| column.read(fields)).collect()
    }
}

impl KeyColumn {
    fn read(&mut self, fields: &Map<String, Value>) -> Result<Value> {
        let name = &self.name;
        let refuse = |reason: &str| Error::invalid(format!("the key column {name:?} {reason}"));
        let value = match fields.get(name).unwrap_or(&Value::Null) {
            Value::Null => return Err(refuse("is empty or missing")),
            value if value.is_string() || value.is_i64() => value,
            _ => return Err(refuse("holds neither a string nor a 64-bit signed integer")),
        };
        match (*self.is_integer.get_or_insert(value.is_i64()), value) {
            // Only an integer's own spelling, or 007 and 7 would become one entity.
            (true, Value::String(text)) => (text.parse::<i64>().ok())
                .filter(|integer| integer.to_string() == *text)
                .map(Value::from)
                .ok_or_else(|| refuse("holds no plain integer, and the label's other keys are integers")),
            (false, Value::Number(integer)) => Ok(integer.to_string().into()),
            _ => Ok(value.clone()),
        }
    }
}
