//! The log and its consumers (S10, S11, events).

use crate::harness::Bench;

pub async fn run(_bench: &mut Bench) {}
