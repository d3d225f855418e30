//! Loads CSV, TSV or JSON Lines into a label (feature `load`).
//!
//! Each row is an upsert, so loading a file twice, twice at once, or again after a crash gives the same graph.

mod builder;
mod cells;
mod column;
mod exact_json;
mod header;
mod hint;
mod json_lines;
mod keys;
mod lines;
mod options;
mod pipeline;
mod record;
mod report;
mod source;
mod table;

pub use builder::Load;
pub use column::ColumnType;
pub use hint::Hint;
pub use report::{Loaded, Refused, Stopped};

#[cfg(doctest)]
#[doc = include_str!("../../guides/loading.md")]
mod guide {}
