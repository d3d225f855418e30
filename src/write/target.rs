//! A key with the request id and options of one write.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::value::{EdgeKey, VertexKey, to_object};

#[derive(Clone, Default)]
pub(super) struct Options {
    pub request: Option<String>,
    pub replace: bool,
    pub first_write_wins: bool,
    pub create_endpoints: bool,
    pub on_create: Option<Result<Map<String, Value>>>,
    pub expected_version: Option<i64>,
    pub position: Option<i64>,
    pub wait: Option<Duration>,
}

/// A key with options for one write. Start from any of the same methods on a key.
///
/// ```
/// # fn example(ada: &graph_once::VertexKey) {
/// let target = ada.request("signup-7").replace().expect_version(3);
/// # }
/// ```
#[derive(Clone)]
#[must_use = "options do nothing until they are passed to a write"]
pub struct Target<K> {
    pub(super) key: K,
    pub(super) options: Options,
}

impl<K: std::fmt::Debug> std::fmt::Debug for Target<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Target").field("key", &self.key).finish_non_exhaustive()
    }
}

/// Gives each option to a key, which it borrows, and to that key's `Target`.
macro_rules! options {
    ($key:ident: $($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty)?) { $field:ident: $value:expr })*) => {
        impl Target<$key> {$(
            $(#[$doc])*
            pub fn $name(mut self $(, $arg: $type)?) -> Self {
                self.options.$field = $value;
                self
            }
        )*}

        impl $key {$(
            $(#[$doc])*
            pub fn $name(&self $(, $arg: $type)?) -> Target<$key> {
                Target::from(self).$name($($arg)?)
            }
        )*}
    };
}

macro_rules! targets {
    ($($key:ident)*) => {$(
        impl From<$key> for Target<$key> {
            fn from(key: $key) -> Self {
                Self { key, options: Options::default() }
            }
        }

        impl From<&$key> for Target<$key> {
            fn from(key: &$key) -> Self {
                key.clone().into()
            }
        }

        options! { $key:
            /// Makes a `_once` write apply once per entity and request id, and not once per key.
            fn request(id: impl Into<String>) { request: Some(id.into()) }

            /// Replaces the stored properties instead of merging into them.
            fn replace() { replace: true }

            /// Adds these props only if the write creates the entity. The write's own props win over them.
            fn on_create(props: impl Serialize) { on_create: Some(to_object("the creation props", &props)) }

            /// Leaves an existing entity as it is, with the outcome `Unchanged`.
            fn first_write_wins() { first_write_wins: true }

            /// Applies only at this version, and is otherwise a `VersionConflict`. An absent entity is at 0.
            fn expect_version(version: i64) { expected_version: Some(version) }

            /// Applies only above the entity's last source position, and is otherwise `Stale`. Implies `replace`.
            fn position(position: i64) { position: Some(position) }

            /// How long the call waits in all, for a connection and for other transactions' locks, before the error `Busy`.
            fn wait(limit: Duration) { wait: Some(limit) }
        }
    )*};
}

targets!(VertexKey EdgeKey);

options! { EdgeKey:
    /// Creates a missing endpoint as a stub: a vertex with only its key.
    fn create_endpoints() { create_endpoints: true }
}
