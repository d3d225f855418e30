//! Clients in other languages and on other drivers.

mod python;
mod racing;
