//! Leases, retries, workers and projections.
