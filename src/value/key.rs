//! Keys: what names one entity, and the claim that guards it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Digest, EdgeLabel, GraphId, Label, Shape, VertexLabel, encode_value, to_json};
use crate::error::{Error, Result};

const MAX_KEY_BYTES: usize = 2000;

/// A key that passed every check.
pub(crate) struct Identity {
    pub label: Arc<Label>,
    /// One string or integer for each key name.
    pub values: Vec<Value>,
    /// The values as AGE prints them, joined by commas: what the label's key index holds.
    pub text: String,
    pub claim: Digest,
    /// An edge's start and end.
    pub endpoints: Option<[Arc<Identity>; 2]>,
}

impl Identity {
    fn vertex(label: &Arc<Label>, values: &impl Serialize) -> Result<Arc<Self>> {
        let (values, text) = key_values(label, values)?;
        let claim = Digest::of(&[&label.id.to_be_bytes(), text.as_bytes()]);
        Ok(Arc::new(Self { label: label.clone(), values, text, claim, endpoints: None }))
    }

    fn edge(label: &Arc<Label>, from: &Key, to: &Key, values: &impl Serialize) -> Result<Arc<Self>> {
        let mut endpoints = [from.identity_in(&label.graph)?.clone(), to.identity_in(&label.graph)?.clone()];
        let mut claims = [endpoints[0].claim, endpoints[1].claim];
        if label.shape == Shape::UndirectedEdge {
            endpoints.sort_by(|a, b| a.natural_order().cmp(b.natural_order()));
            // The server orders them too, when a vertex takes its edges along, and has only the claims.
            claims.sort();
        }
        let (values, text) = key_values(label, values)?;
        let claim = Digest::of(&[&label.id.to_be_bytes(), &claims[0].0, &claims[1].0, text.as_bytes()]);
        Ok(Arc::new(Self { label: label.clone(), values, text, claim, endpoints: Some(endpoints) }))
    }

    /// By label name, then by value: integers by size, before strings by their bytes.
    fn natural_order(&self) -> impl Iterator<Item = (Option<&str>, Option<i64>)> {
        let values = self.values.iter().map(|value| (value.as_str(), value.as_i64()));
        [(Some(&*self.label.name), None)].into_iter().chain(values)
    }

    /// Every transaction that takes several claims at once takes them in this order.
    pub fn lock_order(&self) -> (bool, i32, Digest) {
        (self.label.shape.is_edge(), self.label.id, self.claim)
    }

    pub fn endpoints(&self) -> &[Arc<Identity>] {
        self.endpoints.as_ref().map_or(&[], |endpoints| endpoints)
    }
}

fn key_values(label: &Label, values: &impl Serialize) -> Result<(Vec<Value>, String)> {
    let Label { name, key_names, .. } = label;
    let values = match to_json("a key", values)? {
        Value::Array(values) => values,
        Value::Object(mut map) => key_names.iter().map(|name| map.remove(name).unwrap_or_default()).collect(),
        value => vec![value],
    };
    if values.len() != key_names.len() {
        return Err(Error::invalid(format!(
            "a key of {name} needs one value for each of {key_names:?}, and {} were given",
            values.len()
        )));
    }
    let too_long = || Error::invalid(format!("a key of {name} is past the limit of 2,000 bytes: key by a hash of it"));
    let mut text = String::new();
    for (key_name, value) in key_names.iter().zip(&values) {
        match value {
            Value::String(string) if string.len() > MAX_KEY_BYTES => return Err(too_long()),
            Value::String(_) => {}
            _ if value.is_i64() => {}
            _ => {
                return Err(Error::invalid(format!(
                    "the key property {key_name:?} of {name} is {}: it must be a string or a 64-bit signed integer",
                    if value.is_null() { "null or missing" } else { "of another type" }
                )));
            }
        }
        if !text.is_empty() {
            text.push(',');
        }
        text.push_str(&encode_value(value)?);
    }
    if text.len() > MAX_KEY_BYTES {
        return Err(too_long());
    }
    Ok((values, text))
}

/// The key of a vertex or of an edge. Cheap to clone. `Debug` shows only the label.
#[derive(Clone)]
pub struct Key(pub(crate) Result<Arc<Identity>>);

/// The key of a vertex, from [`VertexLabel::key`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VertexKey(pub(crate) Key);

/// The key of an edge, from [`EdgeLabel::key`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EdgeKey(pub(crate) Key);

impl Key {
    /// The values of the key properties in the declared order, or why the key is not valid.
    pub fn values(&self) -> Result<&[Value]> {
        Ok(&self.identity()?.values)
    }

    /// The name of the key's label, or why the key is not valid.
    pub fn label(&self) -> Result<&str> {
        Ok(&self.identity()?.label.name)
    }

    pub(crate) fn identity(&self) -> Result<&Arc<Identity>> {
        self.0.as_ref().map_err(Error::clone)
    }

    pub(crate) fn identity_in(&self, graph: &GraphId) -> Result<&Arc<Identity>> {
        let identity = self.identity()?;
        identity.label.check_graph(graph)?;
        Ok(identity)
    }

    fn name(&self) -> Option<(Digest, Digest)> {
        self.0.as_ref().ok().map(|identity| (identity.label.graph.id, identity.claim))
    }
}

impl VertexLabel {
    /// The key of one vertex.
    ///
    /// `values` is a string or an integer, a tuple or list of them in the declared order, or an
    /// object that has the key properties. A bad key is reported by the call that uses it.
    pub fn key(&self, values: impl Serialize) -> VertexKey {
        VertexKey(Key(Identity::vertex(&self.0, &values)))
    }
}

impl EdgeLabel {
    /// The key of the one edge from `from` to `to`.
    pub fn key(&self, from: &VertexKey, to: &VertexKey) -> EdgeKey {
        self.key_with(from, to, [(); 0])
    }

    /// The key of an edge whose label has key properties. `values` is as for [`VertexLabel::key`].
    pub fn key_with(&self, from: &VertexKey, to: &VertexKey, values: impl Serialize) -> EdgeKey {
        EdgeKey(Key(Identity::edge(&self.0, from, to, &values)))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(..)", self.label().unwrap_or("invalid"))
    }
}

macro_rules! key_conversions {
    ($($type:ident)*) => {$(
        impl Deref for $type {
            type Target = Key;

            fn deref(&self) -> &Key {
                &self.0
            }
        }

        impl From<$type> for Key {
            fn from(key: $type) -> Key {
                key.0
            }
        }

        impl From<&$type> for Key {
            fn from(key: &$type) -> Key {
                key.0.clone()
            }
        }
    )*};
}

key_conversions!(VertexKey EdgeKey);

/// So a call that takes several keys takes one.
impl AsRef<[VertexKey]> for VertexKey {
    fn as_ref(&self) -> &[VertexKey] {
        std::slice::from_ref(self)
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Key {
        key.clone()
    }
}

impl Error {
    /// The vertex that an edge needed, for [`ErrorKind::MissingEndpoint`](crate::ErrorKind::MissingEndpoint).
    pub fn missing_endpoint(&self) -> Option<&VertexKey> {
        self.attachment()
    }

    pub(crate) fn with_missing_endpoint(self, key: VertexKey) -> Self {
        self.with_attachment(key)
    }
}
