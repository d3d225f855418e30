//! Workers and projections, which read the [`log`](crate::log), and the calls that manage them.
//!
//! | face | made by | guarantee |
//! | --- | --- | --- |
//! | worker | [`Graph::worker`], [`Graph::step_worker`] | at least once, for effects outside the database |
//! | projection | [`Graph::projection`] | exactly once: the cursor commits with the writes |
//!
//! [`Graph::worker`]: crate::Graph::worker
//! [`Graph::step_worker`]: crate::Graph::step_worker
//! [`Graph::projection`]: crate::Graph::projection

mod builder;
mod failure;
mod handler;
mod job;
mod manage;
mod projection;
mod retry;
mod running;
mod runtime;
mod status;
mod store;
mod worker;

pub use builder::{Consumer, Start};
pub use failure::Failure;
pub use handler::{Step, TxHandler};
pub use manage::{Letters, Subscriptions};
pub use retry::Retry;
pub use running::{ConsumerState, Running};
#[cfg(feature = "testing")]
pub(crate) use runtime::Runtime;
pub use status::{DeadLetter, Kind, State, Status};
#[cfg(feature = "webhook")]
pub(crate) use {
    builder::Settings,
    failure::Advice,
    handler::{InTx, erase_in_tx, guarded},
    store::{Subscription, as_refusal},
};

#[cfg(doctest)]
#[doc = include_str!("../../guides/outbox.md")]
mod outbox_guide {}

#[cfg(doctest)]
#[doc = include_str!("../../guides/projections.md")]
mod projections_guide {}
