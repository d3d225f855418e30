//! AGE's value type, and its codec for tokio-postgres.

use std::collections::BTreeMap;
use std::fmt;

use bytes::{BufMut, BytesMut};
use postgres_types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Numeric, Properties, encode_object, from_json};
use crate::error::Result;

/// The first byte of agtype's binary form. The text follows it.
const WIRE_VERSION: u8 = 1;

/// Any value that AGE prints. It also binds to, and reads from, `agtype` in your own SQL.
///
/// `Display` and `FromStr` use AGE's text form. `Debug` shows the type and not the value.
///
/// ```
/// use graph_once::Agtype;
///
/// let value: Agtype = "[1, 2.0, 3::numeric]".parse()?;
/// assert_eq!(value.to_string(), "[1, 2.0, 3::numeric]");
/// assert_eq!(value.parse::<Vec<f64>>()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), graph_once::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub enum Agtype {
    /// Null.
    Null,
    /// True or false.
    Bool(bool),
    /// A 64-bit integer.
    Integer(i64),
    /// A 64-bit float, which may be NaN or infinite.
    Float(f64),
    /// A number of any size and precision.
    Numeric(Numeric),
    /// Text.
    String(String),
    /// A list.
    List(Vec<Agtype>),
    /// A map.
    Map(BTreeMap<String, Agtype>),
    /// A vertex.
    Vertex(Vertex),
    /// An edge.
    Edge(Edge),
    /// Vertices and edges in turn.
    Path(Vec<Agtype>),
}

/// A vertex, as Cypher returns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vertex {
    /// AGE's id, as `id(n)` gives it.
    pub id: i64,
    /// The label's name.
    pub label: String,
    /// Its properties.
    pub properties: Properties,
}

/// An edge, as Cypher returns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// AGE's id, as `id(e)` gives it.
    pub id: i64,
    /// The label's name.
    pub label: String,
    /// The id of the vertex that it leaves.
    pub start_id: i64,
    /// The id of the vertex that it reaches.
    pub end_id: i64,
    /// Its properties.
    pub properties: Properties,
}

impl Agtype {
    /// Reads the value as your own type, by way of [`into_json`](Self::into_json).
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(self.clone().into_json())
    }

    /// The value as JSON. Vertices and edges become objects, and paths lists.
    ///
    /// NaN, the infinities and numerics that no JSON number holds exactly become strings.
    pub fn into_json(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => truth.into(),
            Self::Integer(integer) => integer.into(),
            Self::Float(float) if float.is_finite() => float.into(),
            Self::Float(_) => self.to_string().into(),
            Self::Numeric(numeric) => numeric.to_number().map_or(Value::String(numeric.0), Value::Number),
            Self::String(text) => text.into(),
            Self::List(items) | Self::Path(items) => items.into_iter().map(Self::into_json).collect(),
            Self::Map(map) => map.into_iter().map(|(name, value)| (name, value.into_json())).collect(),
            Self::Vertex(vertex) => json!(vertex),
            Self::Edge(edge) => json!(edge),
        }
    }
}

fn write_list(f: &mut fmt::Formatter<'_>, items: &[Agtype]) -> fmt::Result {
    f.write_str("[")?;
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str("]")
}

/// Properties that AGE would refuse are written as JSON, for the server to refuse by name.
fn properties_text(properties: &Properties) -> String {
    encode_object(properties).unwrap_or_else(|_| json!(properties).to_string())
}

impl fmt::Display for Agtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(f64::INFINITY) => f.write_str("Infinity"),
            Self::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Numeric(numeric) => write!(f, "{}::numeric", numeric.0),
            Self::String(text) => write!(f, "{}", json!(text)),
            Self::List(items) => write_list(f, items),
            Self::Path(items) => write_list(f, items).and_then(|()| f.write_str("::path")),
            Self::Map(map) => {
                f.write_str("{")?;
                for (index, (name, value)) in map.iter().enumerate() {
                    write!(f, "{}{}: {value}", if index == 0 { "" } else { ", " }, json!(name))?;
                }
                f.write_str("}")
            }
            Self::Vertex(Vertex { id, label, properties }) => {
                let (label, properties) = (json!(label), properties_text(properties));
                write!(f, r#"{{"id": {id}, "label": {label}, "properties": {properties}}}::vertex"#)
            }
            Self::Edge(Edge { id, label, start_id, end_id, properties }) => {
                let (label, properties) = (json!(label), properties_text(properties));
                write!(f, r#"{{"id": {id}, "label": {label}, "end_id": {end_id}, "start_id": {start_id}, "#)?;
                write!(f, r#""properties": {properties}}}::edge"#)
            }
        }
    }
}

impl fmt::Debug for Agtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("Null"),
            Self::Bool(_) => f.write_str("Bool(..)"),
            Self::Integer(_) => f.write_str("Integer(..)"),
            Self::Float(_) => f.write_str("Float(..)"),
            Self::Numeric(numeric) => numeric.fmt(f),
            Self::String(_) => f.write_str("String(..)"),
            Self::List(items) | Self::Path(items) => items.fmt(f),
            Self::Map(map) => map.fmt(f),
            Self::Vertex(vertex) => vertex.fmt(f),
            Self::Edge(edge) => edge.fmt(f),
        }
    }
}

impl ToSql for Agtype {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        out.put_u8(WIRE_VERSION);
        out.put_slice(self.to_string().as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(ty: &Type) -> bool {
        ty.name() == "agtype"
    }

    to_sql_checked!();
}

impl FromSql<'_> for Agtype {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let text = raw.strip_prefix(&[WIRE_VERSION]).ok_or("unknown agtype wire version")?;
        Ok(std::str::from_utf8(text)?.parse()?)
    }

    // Cypher returns its null as SQL's.
    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self::Null)
    }

    fn accepts(ty: &Type) -> bool {
        <Self as ToSql>::accepts(ty)
    }
}
