//! Values, names, keys and fingerprints. Nothing here does I/O.

mod agtype;
mod digest;
mod encode;
mod json;
mod key;
mod label;
pub(crate) mod name;
mod numeric;
mod parse;
mod properties;
mod strict;

pub use agtype::{Agtype, Edge, Vertex};
pub(crate) use digest::{Digest, Hasher};
pub(crate) use encode::{encode_object, encode_value};
pub(crate) use json::{check_size, from_json, to_json, to_json_text, to_object, to_plain_json};
pub(crate) use key::Identity;
pub use key::{EdgeKey, Key, VertexKey};
pub use label::{AnyLabel, EdgeLabel, VertexLabel};
pub(crate) use label::{GraphId, Label, Shape};
pub use numeric::Numeric;
pub use properties::Properties;

/// The most bytes in the props of one write, a payload or a stored response.
pub(crate) const MAX_VALUE_BYTES: usize = 16 << 20;
/// The most lists and objects that a value may lie within, the outermost included.
pub(crate) const MAX_DEPTH: usize = 100;
