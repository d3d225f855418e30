//! Standard Webhooks, out and in (feature `webhook`). guides/webhooks.md is the cookbook.
//!
//! | to | use |
//! | --- | --- |
//! | register endpoints | [`Webhooks`] |
//! | deliver to them | [`Sender`] |
//! | check a delivery, in any framework | [`Verifier`] |
//! | apply each delivery once, with a route for axum (feature `axum`) | [`Receiver`] |
//! | keep a graph equal to another | [`Mirror`] |

mod address;
mod delivery;
mod endpoint;
mod http;
mod manage;
mod mirror;
mod receiver;
#[cfg(feature = "axum")]
mod route;
mod secret;
mod sender;
mod verifier;

pub use address::Allow;
pub use endpoint::{Endpoint, NewEndpoint};
pub use manage::Webhooks;
pub use mirror::Mirror;
pub use receiver::{Receiver, Reply};
pub use secret::Secret;
pub use sender::Sender;
pub use verifier::{Delivery, Rejection, Verifier};

const ID_HEADER: &str = "webhook-id";
const TIMESTAMP_HEADER: &str = "webhook-timestamp";
const SIGNATURE_HEADER: &str = "webhook-signature";

/// Seconds since 1970, as the timestamp header has them.
fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

#[cfg(doctest)]
#[doc = include_str!("../../guides/webhooks.md")]
mod guide {}
