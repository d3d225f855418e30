//! Every behaviour, against a real AGE. `GRAPH_ONCE_AGE` picks its version.

mod bad_input;
mod batches;
mod cancellation;
mod command;
mod contention;
mod costs;
mod cypher;
mod deployments;
mod edges;
mod formats;
mod group_commit;
mod joining;
mod log;
mod model;
mod once;
mod other_clients;
mod races;
mod receipts;
mod retention;
mod roles;
mod setup;
mod support;
mod transactions;
mod values;
mod webhook;
