//! The handle on one database: its pool, settings, retries, group commit and sweep.

mod alone;
mod builder;
mod engine;
mod group;
mod handle;
mod isolation;
pub(crate) mod retry;
mod services;
mod settings;
mod sweep;
mod topic;
mod transaction;

pub use builder::DatabaseBuilder;
pub(crate) use engine::Engine;
pub use handle::Database;
pub use isolation::Isolation;
pub(crate) use services::Services;
pub use sweep::Swept;
pub(crate) use sweep::sweep_dropped_labels;
pub use topic::DeclareTopic;
pub(crate) use transaction::{Block, Risk, Transaction};
