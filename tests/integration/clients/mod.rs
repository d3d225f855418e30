//! Clients in other languages and on other drivers, and the guides that are written for them.

mod guides;
mod python;
mod racing;
