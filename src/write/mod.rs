//! The one write path. A single write is a batch of one.
//!
//! `planned` checks and encodes a write, `order` puts writes into statements, `statement` binds
//! them, `plan` lines the calls up, and `answer` reads what `sql/templates/write.sql` says of each.

mod answer;
mod batch;
mod lock;
mod order;
mod plan;
mod planned;
mod read;
mod statement;
mod target;

pub use answer::{Outcome, Stored, Written};
pub use batch::Batch;
pub(crate) use plan::Plan;
pub(crate) use planned::{Keep, Repeat, Write};
pub use read::{Adjacent, Direction};
pub(crate) use read::{Lookup, adjacent_call, read_adjacent};
pub use statement::Writer;
pub(crate) use statement::{LONGEST, Settings};
pub use target::Target;
