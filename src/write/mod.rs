//! The one write path. A single write is a batch of one.
//!
//! `planned` checks and encodes a write, `order` puts writes into statements, `statement` binds
//! them, `plan` lines the calls up, and `answer` reads what `sql/functions/write` says of each.

mod answer;
mod batch;
mod keys;
mod lock;
mod order;
mod plan;
mod planned;
mod read;
mod settings;
mod statement;
mod target;

pub use answer::{Outcome, Stored, Written};
pub use batch::Batch;
pub(crate) use plan::Plan;
pub(crate) use planned::{Keep, Repeat, Write};
pub use read::{Adjacent, Direction};
pub(crate) use read::{Lookup, adjacent_call, read_adjacent};
pub use settings::Writer;
pub(crate) use settings::{LONGEST, Settings};
pub use target::Target;
