//! Secrets, and the signatures that they make.

use std::fmt;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error::{Error, Result};

const PREFIX: &str = "whsec_";
const VERSION: &str = "v1,";

/// A signing secret of 24 to 64 bytes. It parses from `whsec_` and base64, and only [`expose`](Self::expose) shows it.
///
/// ```
/// use graph_once::webhook::Secret;
///
/// let secret = Secret::generate()?;
/// assert_eq!(secret.expose().parse::<Secret>()?.expose(), secret.expose());
/// assert_eq!(format!("{secret:?}"), "Secret(..)");
/// # Ok::<(), graph_once::Error>(())
/// ```
#[derive(Clone)]
pub struct Secret {
    bytes: Vec<u8>,
    keyed: Hmac<Sha256>,
}

/// What a signature covers.
#[derive(Clone, Copy)]
pub(super) struct Signed<'a> {
    pub id: &'a str,
    pub timestamp: &'a str,
    pub body: &'a [u8],
}

impl Secret {
    /// 32 random bytes from the system.
    pub fn generate() -> Result<Self> {
        let mut bytes = vec![0; 32];
        openssl::rand::rand_bytes(&mut bytes).map_err(|_| Error::setup("the system gave no random bytes"))?;
        Self::from_bytes(bytes)
    }

    /// The secret as `whsec_` and base64, for the other side.
    pub fn expose(&self) -> String {
        format!("{PREFIX}{}", STANDARD.encode(&self.bytes))
    }

    pub(super) fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let keyed = Hmac::new_from_slice(&bytes).ok().filter(|_| (24..=64).contains(&bytes.len()));
        let wrong_size = || Error::invalid(format!("a webhook secret must have 24 to 64 bytes, not {}", bytes.len()));
        Ok(Self { keyed: keyed.ok_or_else(wrong_size)?, bytes })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn mac(&self, Signed { id, timestamp, body }: Signed<'_>) -> Hmac<Sha256> {
        [id.as_bytes(), b".", timestamp.as_bytes(), b".", body].into_iter().fold(self.keyed.clone(), Mac::chain_update)
    }

    /// One entry of the signature header.
    pub(super) fn sign(&self, signed: Signed<'_>) -> String {
        format!("{VERSION}{}", STANDARD.encode(self.mac(signed).finalize().into_bytes()))
    }

    /// Whether any entry of the signature header is ours. Each is compared in constant time.
    pub(super) fn has_signed(&self, signed: Signed<'_>, header: &str) -> bool {
        let mac = self.mac(signed);
        let mut signatures = header.split(' ').filter_map(|entry| STANDARD.decode(entry.strip_prefix(VERSION)?).ok());
        signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok())
    }
}

impl FromStr for Secret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The decoder's error quotes the text.
        let bytes = STANDARD.decode(text.trim().trim_prefix(PREFIX));
        Self::from_bytes(bytes.map_err(|_| Error::invalid("a webhook secret is `whsec_` and then base64"))?)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
