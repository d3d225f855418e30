//! Workers and projections, which read the [`log`](crate::log), and the calls that manage them.
//!
//! | consumer | made by | guarantee |
//! | --- | --- | --- |
//! | worker | [`Graph::worker`], [`Graph::step_worker`] | at least once, for effects outside the database |
//! | projection | [`Graph::projection`] | exactly once: the cursor commits with the writes |
//!
//! [`Graph::worker`]: crate::Graph::worker
//! [`Graph::step_worker`]: crate::Graph::step_worker
//! [`Graph::projection`]: crate::Graph::projection

mod builder;
mod dispatcher;
mod failure;
mod handler;
mod job;
mod manage;
mod projection;
mod retry;
mod running;
mod settings;
mod status;
mod store;
mod subscription;
mod worker;

pub use builder::Consumer;
pub use failure::Failure;
pub use handler::{Step, TxHandler};
pub use manage::{Letters, Subscriptions};
pub use retry::Retry;
pub use running::{ConsumerState, Running};
pub use status::{DeadLetter, Kind, State, Status};
pub use subscription::Start;
#[cfg(feature = "webhook")]
pub(crate) use {
    failure::Advice,
    handler::{BoxedTxHandler, erase_in_tx, guarded},
    settings::ConsumerSettings,
    store::as_refusal,
    subscription::Subscription,
};

#[cfg(doctest)]
#[doc = include_str!("../../guides/outbox.md")]
mod outbox_guide {}

#[cfg(doctest)]
#[doc = include_str!("../../guides/projections.md")]
mod projections_guide {}
