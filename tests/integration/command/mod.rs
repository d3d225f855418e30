//! The `graph-once` command, and the library calls beneath it.

mod adopting;
mod doctor;
mod formats;
mod guides;
mod loading;
mod repairing;
mod restoring;
mod shell;
mod subscriptions;
