//! The one write path. A single write is a batch of one.
//!
//! `planned` checks and encodes a write, `order` puts writes into statements, `statement` binds
//! them, `plan` lines the calls up, and `answer` reads what `sql/functions/write` says of each.

mod action;
mod adjustment;
mod answer;
mod batch;
mod keys;
mod lock;
mod neighbors;
mod order;
mod plan;
mod planned;
mod read;
mod receipt;
mod repeat;
mod settings;
mod statement;
mod target;

pub use answer::{Outcome, Stored, Written};
pub use batch::Batch;
pub(crate) use neighbors::Neighbors;
pub use neighbors::{Adjacent, Direction, Reach};
pub(crate) use plan::Plan;
pub(crate) use planned::Write;
pub(crate) use read::{Lookup, read_stored};
pub(crate) use receipt::Keep;
pub(crate) use repeat::Repeat;
pub use settings::Writer;
pub(crate) use settings::{LONGEST, Settings};
pub use target::Target;
