//! What names a write's receipt, and what tells a repeat from another write.

use super::target::Options;
use crate::error::{Error, Result};
use crate::value::{Digest, Hasher, Identity, name};

/// Whether a write is one of the `_once` forms.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Receipt,
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub key: Digest,
    pub fingerprint: Digest,
}

impl Receipt {
    /// `hash_content` adds the name of the write's action, and then what else it is made of.
    pub fn new(
        entity: &Identity,
        options: &Options,
        keep: Keep,
        hash_content: impl FnOnce(&mut Hasher) -> Result<()>,
    ) -> Result<Option<Self>> {
        let key = match (&options.request, keep) {
            (None, Keep::Nothing) => return Ok(None),
            (None, Keep::Receipt) => entity.claim,
            (Some(request), Keep::Receipt) => {
                name::check_id("a request id", request)?;
                Hasher::new("request/1").digest(entity.claim).text(request).finish()
            }
            (Some(_), Keep::Nothing) => {
                return Err(Error::invalid(
                    "this call keeps no receipt, so its request id would do nothing: use its _once form",
                ));
            }
        };
        let mut hasher = Hasher::new("write/1");
        // The stored format has these two as the bits of one number.
        hasher.integer(Some(i64::from(options.replaces()) | i64::from(options.first_write_wins) << 1));
        hasher.integer(Some(options.create_endpoints.into()));
        hash_content(hasher.integer(options.expected_version).integer(options.position))?;
        Ok(Some(Self { key, fingerprint: hasher.finish() }))
    }
}
