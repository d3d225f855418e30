//! The properties of a vertex or an edge.

use std::fmt;
use std::ops::{Deref, Index};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::from_json;
use crate::error::Result;

/// A JSON object. Indexing by an absent name gives null, and `Debug` shows only the names.
///
/// What JSON cannot hold and another client stored reads as [`Agtype::into_json`](crate::Agtype::into_json) describes.
///
/// ```
/// use graph_once::Properties;
///
/// let ada: Properties = serde_json::from_str(r#"{"born": 1815}"#)?;
/// assert_eq!(ada["born"], 1815);
/// assert!(ada["died"].is_null());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Properties(Arc<Map<String, Value>>);

impl Properties {
    /// Reads the properties as your own type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(&*self.0)
    }
}

impl From<Map<String, Value>> for Properties {
    fn from(map: Map<String, Value>) -> Self {
        Self(Arc::new(map))
    }
}

impl From<Properties> for Value {
    fn from(properties: Properties) -> Self {
        Value::Object(Arc::unwrap_or_clone(properties.0))
    }
}

impl Deref for Properties {
    type Target = Map<String, Value>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Index<&str> for Properties {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }
}

impl PartialEq<Value> for Properties {
    fn eq(&self, other: &Value) -> bool {
        other.as_object() == Some(&self.0)
    }
}

impl Serialize for Properties {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Self::from)
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.keys().map(|name| (name, ..))).finish()
    }
}
