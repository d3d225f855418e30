//! One signed POST, and what its answer calls for.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, Url, redirect};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::address::Resolver;
use super::secret::Signed;
use super::{Allow, ID_HEADER, SIGNATURE_HEADER, Secret, TIMESTAMP_HEADER, unix_time};
use crate::consumer::{Advice, Failure};
use crate::error::{Error, Result};

/// An answer is read this far, so that its connection can be used again, and no further.
const MAX_READ_BYTES: usize = 64 << 10;
/// How much of a failing answer is kept for the operator.
const KEPT_BYTES: usize = 300;

/// `authorities` are PEM files to trust beside the system's.
pub(super) fn client(allow: Allow, timeout: Duration, authorities: &[Vec<u8>]) -> Result<Client> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for pem in authorities {
        if roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()).0 == 0 {
            return Err(Error::invalid("what was given to `trust` holds no certificate: pass a PEM file's content"));
        }
    }
    let failed = |error: &dyn std::error::Error| Error::setup(format!("cannot make an HTTP client: {error}"));
    let tls = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions();
    Client::builder()
        .tls_backend_preconfigured(
            tls.map_err(|error| failed(&error))?.with_root_certificates(roots).with_no_client_auth(),
        )
        .dns_resolver(Arc::new(Resolver(allow)))
        .no_proxy()
        .redirect(redirect::Policy::none())
        .timeout(timeout)
        .user_agent(concat!("graph-once/", env!("CARGO_PKG_VERSION")))
        .build()
        .map_err(|error| failed(&error))
}

/// The one that the program installed, or else ring. Left to choose between two, rustls panics.
fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring builds everywhere; programs that need post-quantum TLS install their own")]
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

/// How one try ended.
pub(super) struct Answer {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub result: Result<(), Failure>,
}

pub(super) async fn post(client: &Client, url: Url, secrets: &[Secret], id: &str, body: Vec<u8>) -> Answer {
    let timestamp = unix_time().to_string();
    let signed = Signed { id, timestamp: &timestamp, body: &body };
    let signatures: Vec<_> = secrets.iter().map(|secret| secret.sign(signed)).collect();
    let request = client
        .post(url)
        .header(CONTENT_TYPE, "application/json")
        .header(ID_HEADER, id)
        .header(TIMESTAMP_HEADER, timestamp)
        .header(SIGNATURE_HEADER, signatures.join(" "))
        .body(body);
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) => return Answer { status: None, result: Err(error.without_url().into()) },
    };
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let advice = advice(status.as_u16(), retry_after, SystemTime::now());
    let said = read_start(response).await;
    let failure = advice.map(|advice| {
        let colon = if said.is_empty() { "" } else { ": " };
        Failure::new(advice, format_args!("the endpoint answered {status}{colon}{said}"))
    });
    Answer { status: Some(status.as_u16()), result: failure.map_or(Ok(()), Err) }
}

/// The status has decided already, so a body that breaks off is no failure.
async fn read_start(mut response: Response) -> String {
    let (mut kept, mut read) = (Vec::new(), 0);
    while read < MAX_READ_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        kept.extend(chunk.iter().take(KEPT_BYTES - kept.len()));
        read += chunk.len();
    }
    // It will be shown on a terminal.
    String::from_utf8_lossy(&kept).replace(char::is_control, " ").trim().to_owned()
}

/// `None` for a success.
fn advice(status: u16, retry_after: Option<&str>, now: SystemTime) -> Option<Advice> {
    let pause = |text: &str| match text.trim().parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok().map(|due| due.duration_since(now).unwrap_or_default()),
    };
    match status {
        200..300 => None,
        408 | 429 | 500..600 => Some(retry_after.and_then(pause).map_or(Advice::Retry, Advice::RetryAfter)),
        410 => Some(Advice::Pause),
        _ => Some(Advice::GiveUp),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_counts_only_where_a_retry_does() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let after = |seconds| Some(Advice::RetryAfter(Duration::from_secs(seconds)));
        for (status, header, expected) in [
            (429, "120", after(120)),
            (503, "Sun, 06 Nov 1994 08:50:37 GMT", after(60)),
            (503, "Sat, 05 Nov 1994 08:50:37 GMT", after(0)),
            (408, "-1", Some(Advice::Retry)),
            (500, "soon", Some(Advice::Retry)),
            (404, "120", Some(Advice::GiveUp)),
            (204, "120", None),
        ] {
            assert_eq!(advice(status, Some(header), now), expected, "{status} {header}");
        }
    }
}
