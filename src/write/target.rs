//! A key with the request id and options of one write.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use super::adjustment::{Adjustment, Operator};
use crate::error::Result;
use crate::value::{EdgeKey, VertexKey, to_object};

#[derive(Clone, Default)]
pub(super) struct Options {
    pub request: Option<String>,
    pub replace: bool,
    pub first_write_wins: bool,
    pub create_endpoints: bool,
    pub on_create: Option<Result<Map<String, Value>>>,
    pub adjustments: Vec<Adjustment>,
    pub expected_version: Option<i64>,
    pub position: Option<i64>,
    pub wait: Option<Duration>,
}

impl Options {
    pub fn replaces(&self) -> bool {
        self.replace || self.position.is_some()
    }

    /// The names of those that are set, but for `request` and `wait`, which every write takes.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let all = [
            ("replace", self.replace),
            ("first_write_wins", self.first_write_wins),
            ("create_endpoints", self.create_endpoints),
            ("on_create", self.on_create.is_some()),
            ("add, max, min, union or without", !self.adjustments.is_empty()),
            ("expect_version", self.expected_version.is_some()),
            ("position", self.position.is_some()),
        ];
        all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }

    fn adjust(&mut self, operator: Operator, name: impl Into<String>, value: impl Serialize) {
        self.adjustments.push(Adjustment::new(operator, name.into(), value));
    }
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
    ($key:ident: $($(#[$doc:meta])* fn $name:ident($options:ident $(, $arg:ident: $type:ty)*) $set:block)*) => {
        impl Target<$key> {$(
            $(#[$doc])*
            pub fn $name(mut self $(, $arg: $type)*) -> Self {
                let $options = &mut self.options;
                $set
                self
            }
        )*}

        impl $key {$(
            $(#[$doc])*
            pub fn $name(&self $(, $arg: $type)*) -> Target<$key> {
                Target::from(self).$name($($arg),*)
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
            fn request(options, id: impl Into<String>) { options.request = Some(id.into()); }

            /// Replaces the stored properties instead of merging into them.
            fn replace(options) { options.replace = true; }

            /// Adds these props only if the write creates the entity. The write's own props win over them.
            fn on_create(options, props: impl Serialize) {
                options.on_create = Some(to_object("the creation props", &props));
            }

            /// Adds to a stored number, in the server. A missing property counts as 0.
            fn add(options, property: impl Into<String>, amount: impl Serialize) {
                options.adjust(Operator::Add, property, amount);
            }

            /// Keeps the greater of this and the stored value. Both are numbers, or both strings.
            fn max(options, property: impl Into<String>, value: impl Serialize) {
                options.adjust(Operator::Max, property, value);
            }

            /// Keeps the lesser of this and the stored value. Both are numbers, or both strings.
            fn min(options, property: impl Into<String>, value: impl Serialize) {
                options.adjust(Operator::Min, property, value);
            }

            /// Appends to a stored list the items that it lacks. A missing property counts as empty.
            fn union(options, property: impl Into<String>, items: impl IntoIterator<Item = impl Serialize>) {
                options.adjust(Operator::Union, property, Vec::from_iter(items));
            }

            /// Takes these items out of a stored list. A missing property stays missing.
            fn without(options, property: impl Into<String>, items: impl IntoIterator<Item = impl Serialize>) {
                options.adjust(Operator::Without, property, Vec::from_iter(items));
            }

            /// Leaves an existing entity as it is, with the outcome `Unchanged`.
            fn first_write_wins(options) { options.first_write_wins = true; }

            /// Applies only at this version, and is otherwise a `VersionConflict`. An absent entity is at 0.
            fn expect_version(options, version: i64) { options.expected_version = Some(version); }

            /// Applies only above the entity's last source position, and is otherwise `Stale`. Implies `replace`.
            fn position(options, position: i64) { options.position = Some(position); }

            /// How long the call waits in all, for a connection and for other transactions' locks, before the error `Busy`.
            fn wait(options, limit: Duration) { options.wait = Some(limit); }
        }
    )*};
}

targets!(VertexKey EdgeKey);

options! { EdgeKey:
    /// Creates a missing endpoint as a stub: a vertex with only its key.
    fn create_endpoints(options) { options.create_endpoints = true; }
}
