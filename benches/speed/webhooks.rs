//! Webhook deliveries.

use crate::harness::Bench;

pub async fn run(_bench: &mut Bench) {}
