//! The command, and the library calls under it.
