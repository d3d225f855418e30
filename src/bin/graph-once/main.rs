//! The `graph-once` command.

fn main() {}
