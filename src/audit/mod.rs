//! Auditing and repairing a graph, and checking a database.
