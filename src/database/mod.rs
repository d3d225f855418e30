//! The handle on one database: its pool, settings, retries, group commit and sweep.

pub(crate) mod alone;
mod builder;
pub(crate) mod engine;
mod group;
mod handle;
mod isolation;
mod publisher;
mod queues;
pub(crate) mod retry;
mod settings;
mod sweep;
mod tasks;
mod topic;

pub use builder::DatabaseBuilder;
pub(crate) use engine::Engine;
pub use handle::Database;
pub use isolation::Isolation;
pub use sweep::Swept;
pub(crate) use tasks::Services;
pub use topic::DeclareTopic;
