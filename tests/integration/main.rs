//! Every behaviour, against a real AGE. `GRAPH_ONCE_AGE` picks its version.

mod bad_input;
mod cancellation;
mod command;
mod joining;
mod log;
mod model;
mod other_clients;
mod races;
mod receipts;
mod setup;
mod support;
mod transactions;
mod values;
mod webhook;
