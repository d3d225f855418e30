//! Loading files (feature `load`).
