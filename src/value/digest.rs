//! The hashes that name claims and receipts and fingerprint requests.
//!
//! They are stored, so every byte that goes into one is part of the stored format.
//! sql/functions/api/fingerprints.sql makes the same for SQL clients.

use bytes::BytesMut;
use postgres_types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};

use super::Numeric;
use super::json::Scalar;
use crate::error::Result;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The first 128 bits of a SHA-256. Postgres holds it as a `uuid`, its fastest key of that size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub [u8; 16]);

impl Digest {
    /// The digest of `parts` run together, as `graph_once.digest` computes it in the server.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Hasher(Sha256::new());
        parts.iter().for_each(|part| hasher.0.update(part));
        hasher.finish()
    }

    pub fn hex(self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.0))
    }
}

impl ToSql for Digest {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    accepts!(UUID);
    to_sql_checked!();
}

impl FromSql<'_> for Digest {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(raw.try_into()?))
    }

    accepts!(UUID);
}

/// Hashes a type-tagged encoding, never JSON text, which varies with serde_json's version.
pub(crate) struct Hasher(Sha256);

impl Hasher {
    /// `purpose` ends in the encoding's version, such as `write/1`.
    pub fn new(purpose: &str) -> Self {
        let mut hasher = Self(Sha256::new());
        hasher.text(purpose);
        hasher
    }

    fn tagged(&mut self, tag: u8, word: [u8; 8]) -> &mut Self {
        self.0.update([tag]);
        self.0.update(word);
        self
    }

    fn counted(&mut self, tag: u8, count: usize) -> &mut Self {
        self.tagged(tag, (count as u64).to_be_bytes())
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.counted(b's', text.len()).0.update(text);
        self
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.counted(b'd', digest.0.len()).0.update(digest.0);
        self
    }

    pub fn integer(&mut self, integer: Option<i64>) -> &mut Self {
        match integer {
            Some(integer) => self.tagged(b'i', integer.to_be_bytes()),
            None => self.counted(b'n', 0),
        }
    }

    /// The names must be sorted, as `to_json` leaves them.
    pub fn object(&mut self, map: &Map<String, Value>) -> Result<&mut Self> {
        self.counted(b'o', map.len());
        for (name, value) in map {
            self.text(name).value(value)?;
        }
        Ok(self)
    }

    fn number(&mut self, number: Scalar) -> &mut Self {
        match number {
            Scalar::Integer(integer) => self.integer(Some(integer)),
            Scalar::Float(float) => self.tagged(b'f', float.to_be_bytes()),
            Scalar::Wide(digits) => self.counted(b'w', 0).text(&digits),
        }
    }

    pub fn value(&mut self, value: &Value) -> Result<&mut Self> {
        Ok(match value {
            Value::Null => self.integer(None),
            Value::Bool(truth) => self.counted(b'b', usize::from(*truth)),
            Value::String(text) => self.text(text),
            Value::Object(map) => match Numeric::from_serialized(map) {
                Some(numeric) => self.number(Scalar::as_from_sql(&numeric?)),
                None => self.object(map)?,
            },
            Value::Number(number) => self.number(Scalar::of(number)?),
            Value::Array(items) => {
                items.iter().try_fold(self.counted(b'l', items.len()), |hasher, item| hasher.value(item))?
            }
        })
    }

    pub fn finish(&mut self) -> Digest {
        let mut digest = [0; 16];
        digest.copy_from_slice(&self.0.finalize_reset()[..16]);
        Digest(digest)
    }
}
