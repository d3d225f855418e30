//! TLS with libpq's meanings of `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct TlsSettings {
    mode: Option<String>,
    root_cert: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

impl TlsSettings {
    /// Takes a connection setting, if it is one of these.
    pub fn set(&mut self, name: &str, value: &str) -> bool {
        let setting = match name {
            "sslmode" => &mut self.mode,
            "sslrootcert" => &mut self.root_cert,
            "sslcert" => &mut self.cert,
            "sslkey" => &mut self.key,
            _ => return false,
        };
        *setting = Some(value.to_owned()).filter(|value| !value.is_empty());
        true
    }

    fn trusts_system(&self) -> bool {
        self.root_cert.as_deref() == Some("system")
    }

    fn mode(&self) -> &str {
        self.mode.as_deref().unwrap_or(if self.trusts_system() { "verify-full" } else { "prefer" })
    }

    pub fn driver_mode(&self) -> Result<SslMode> {
        match self.mode() {
            // Anybody can get a certificate from a public authority, so only its name proves anything.
            mode if self.trusts_system() && mode != "verify-full" => {
                Err(Error::invalid("sslrootcert=system needs sslmode=verify-full"))
            }
            "disable" => Ok(SslMode::Disable),
            "allow" | "prefer" => Ok(SslMode::Prefer),
            "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
            _ => Err(Error::invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
        }
    }

    /// The authorities to verify against. As in libpq, having some turns verification on.
    fn roots(&self) -> Result<Option<RootCertStore>> {
        let default_file = || std::env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let file = self.root_cert.as_ref().map(PathBuf::from).or_else(|| default_file().filter(|file| file.exists()));
        let certificates = match file {
            _ if self.mode() == "disable" => return Ok(None),
            _ if self.trusts_system() => rustls_native_certs::load_native_certs().certs,
            Some(file) => read_certificates(&file)?,
            None if self.mode().starts_with("verify") => {
                return Err(Error::invalid(
                    "this sslmode needs an authority: add sslrootcert=FILE or sslrootcert=system",
                ));
            }
            None => return Ok(None),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() {
            return Err(Error::invalid("sslrootcert holds no certificate: name a PEM file"));
        }
        Ok(Some(roots))
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let refuse = |error: rustls::Error| Error::invalid(format!("the TLS settings do not work: {error}"));
        let provider = crypto_provider();
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode() == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(refuse)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.cert, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(cert), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key.as_ref(), &error))?;
                builder.with_client_auth_cert(read_certificates(cert.as_ref())?, key).map_err(refuse)?
            }
            _ => return Err(Error::invalid("sslcert and sslkey go together: give both or neither")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

/// The one that the program installed, or else ring. Left to choose between two, rustls panics.
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring builds everywhere; programs that need post-quantum TLS install their own")]
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(rustls::crypto::ring::default_provider()))
}

/// Whether a handshake failed over a certificate or the like, which no retry mends.
pub(super) fn is_refusal(error: &tokio_postgres::Error) -> bool {
    let io = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    io.and_then(std::io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}

fn unreadable(file: &Path, error: &dyn std::error::Error) -> Error {
    Error::invalid(format!("cannot read {} as PEM: {error}", file.display()))
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| unreadable(file, &error))
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
