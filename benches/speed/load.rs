//! Loading, auditing and adopting (S9, adopt).

use crate::harness::Bench;

pub async fn run(_bench: &mut Bench) {}
