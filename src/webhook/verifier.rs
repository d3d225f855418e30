//! Checks a delivery's signature, with no framework and no I/O.

use std::fmt;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::secret::Signed;
use super::{ID_HEADER, SIGNATURE_HEADER, Secret, TIMESTAMP_HEADER, unix_time};
use crate::error::{Error, Result};
use crate::value::{from_json, name};

/// Why a delivery was not believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// The named header is missing or malformed.
    BadHeader(&'static str),
    /// No signature is that of any secret.
    Forged,
    /// Its timestamp is too far from now, in either direction.
    Stale,
    /// Its body is past the limit.
    TooLarge,
}

impl Rejection {
    /// The HTTP status to answer with: 401 if it is forged, 413 if it is too large, and otherwise 400.
    pub fn status(self) -> u16 {
        match self {
            Self::BadHeader(_) | Self::Stale => 400,
            Self::Forged => 401,
            Self::TooLarge => 413,
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadHeader(name) => write!(f, "the header {name} is missing or malformed"),
            Self::Forged => f.write_str("no signature matches; check the secret"),
            Self::Stale => f.write_str("the timestamp is too far from now; check both clocks"),
            Self::TooLarge => f.write_str("the body is past the receiver's limit"),
        }
    }
}

impl std::error::Error for Rejection {}

/// A delivery whose signature was verified. `Debug` leaves out its body.
#[derive(Clone)]
pub struct Delivery {
    id: String,
    body: Vec<u8>,
}

impl Delivery {
    /// Its `webhook-id`, which is the same in every try.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The bytes that were signed.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Reads the body as JSON of your own type.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(&mut serde_json::Deserializer::from_slice(&self.body))
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Verifies Standard Webhooks deliveries.
///
/// ```
/// use graph_once::webhook::{Rejection, Secret, Verifier};
///
/// let verifier = Verifier::new([Secret::generate()?])?;
/// let unsigned = verifier.verify(|_name| None, b"{}");
/// assert_eq!(unsigned.unwrap_err(), Rejection::BadHeader("webhook-id"));
/// # Ok::<(), graph_once::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Verifier {
    secrets: Vec<Secret>,
    tolerance: Duration,
    pub(super) body_limit: usize,
}

impl Verifier {
    /// Believes a signature by any of `secrets`, of which there must be at least one.
    pub fn new(secrets: impl IntoIterator<Item = Secret>) -> Result<Self> {
        let secrets: Vec<_> = secrets.into_iter().collect();
        if secrets.is_empty() {
            return Err(Error::invalid("a verifier needs at least one secret"));
        }
        Ok(Self { secrets, tolerance: Duration::from_secs(300), body_limit: 4 << 20 })
    }

    /// How far a delivery's timestamp may be from now. Default: 5 minutes.
    #[must_use]
    pub fn tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// The most bytes in a body. Default: 4 MiB.
    #[must_use]
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// Checks one request. `header` gives a header's value by its name in lower case, and `body` is as it came.
    pub fn verify<'h>(&self, header: impl Fn(&str) -> Option<&'h str>, body: &[u8]) -> Result<Delivery, Rejection> {
        if body.len() > self.body_limit {
            return Err(Rejection::TooLarge);
        }
        // A full stop in the id would let the signed text be cut into another id, time and body.
        let id = header(ID_HEADER).filter(|id| name::check_id("", id).is_ok() && !id.contains('.'));
        let id = id.ok_or(Rejection::BadHeader(ID_HEADER))?;
        let timestamp = header(TIMESTAMP_HEADER).unwrap_or_default();
        let sent_at: u64 = timestamp.parse().map_err(|_| Rejection::BadHeader(TIMESTAMP_HEADER))?;
        let signatures = header(SIGNATURE_HEADER).ok_or(Rejection::BadHeader(SIGNATURE_HEADER))?;

        if !self.secrets.iter().any(|secret| secret.has_signed(Signed { id, timestamp, body }, signatures)) {
            return Err(Rejection::Forged);
        }
        if sent_at.abs_diff(unix_time()) > self.tolerance.as_secs() {
            return Err(Rejection::Stale);
        }
        Ok(Delivery { id: id.into(), body: body.into() })
    }
}
