//! The URLs and passwords of throwaway logins.

use crate::db::url::syntax::is_url;
use crate::error::{Error, Result};
use crate::value::Digest;

/// A later setting overrides an earlier one, in both forms of connection string.
pub(super) fn with_setting(url: &str, name: &str, value: &str) -> String {
    let separator = match is_url(url) {
        true if url.contains('?') => '&',
        true => '?',
        false => ' ',
    };
    format!("{url}{separator}{name}={value}")
}

/// From the system, since a test may have seeded the thread's generator.
pub(super) fn random_password() -> Result<String> {
    let mut bytes = [0; 16];
    let filled = openssl::rand::rand_bytes(&mut bytes);
    filled.map(|()| Digest(bytes).hex()).map_err(|_| Error::setup("the system gave no random bytes"))
}
