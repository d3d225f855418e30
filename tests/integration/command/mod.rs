//! The `graph-once` command, and the library calls beneath it.

mod adopting;
mod doctor;
mod file_loader;
mod formats;
mod granting;
pub mod guides;
mod labels;
mod loading;
mod names;
mod removing;
mod repairing;
mod restoring;
mod shaped_tables;
mod shared_ids;
pub mod shell;
mod subscriptions;
mod unusable_keys;
mod versions;
