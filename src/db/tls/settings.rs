//! libpq's `ssl…` settings, and the OpenSSL context that they describe.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use openssl::pkey::PKey;
use openssl::ssl::{SslContext, SslContextBuilder, SslFiletype, SslMethod, SslMode, SslVerifyMode, SslVersion};
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;
use tokio_postgres::config::SslNegotiation;

use super::Refusal;
use crate::db::url::UrlSettings;
use crate::error::{Error, Result};

/// `sslmode`, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(in crate::db) enum TlsMode {
    Disable,
    Allow,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: &[(&str, TlsMode)] = &[
    ("disable", TlsMode::Disable),
    ("allow", TlsMode::Allow),
    ("prefer", TlsMode::Prefer),
    ("require", TlsMode::Require),
    ("verify-ca", TlsMode::VerifyCa),
    ("verify-full", TlsMode::VerifyFull),
];

const VERSIONS: &[(&str, SslVersion)] = &[
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

/// The default verifies nothing and reads no file.
#[derive(Default)]
pub(in crate::db) struct TlsSettings {
    pub mode: TlsMode,
    is_direct: bool,
    omits_host_name: bool,
    min_version: Option<SslVersion>,
    max_version: Option<SslVersion>,
    trusts_system: bool,
    root_file: Option<PathBuf>,
    /// libpq takes such a file for not given, and so a typo would turn verification off.
    missing_file: Option<&'static str>,
    revocation_file: Option<PathBuf>,
    revocation_folder: Option<String>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    key_password: String,
}

impl TlsSettings {
    pub fn new(settings: &UrlSettings) -> Result<Self> {
        let trusts_system = settings.get("sslrootcert") == Some("system");
        let default_mode = if trusts_system { TlsMode::VerifyFull } else { TlsMode::Prefer };
        let revocation_folder = settings.get("sslcrldir").map(String::from);
        let sends_certificate = settings.get("sslcertmode") != Some("disable");
        Ok(Self {
            mode: settings.choice("sslmode", MODES)?.unwrap_or(default_mode),
            is_direct: settings.choice("sslnegotiation", &[("postgres", false), ("direct", true)])?.unwrap_or(false),
            omits_host_name: settings.get("sslsni").is_some_and(|value| !value.starts_with('1')),
            min_version: settings.choice("ssl_min_protocol_version", VERSIONS)?,
            max_version: settings.choice("ssl_max_protocol_version", VERSIONS)?,
            trusts_system,
            root_file: settings.file("sslrootcert", ".postgresql/root.crt").filter(|_| !trusts_system),
            missing_file: ["sslrootcert", "sslcrl"]
                .into_iter()
                .find(|name| settings.get(name).is_some_and(|file| file != "system" && !Path::new(file).exists())),
            revocation_file: match revocation_folder {
                Some(_) => settings.get("sslcrl").map(PathBuf::from),
                None => settings.file("sslcrl", ".postgresql/root.crl"),
            },
            revocation_folder,
            certificate_file: settings.file("sslcert", ".postgresql/postgresql.crt").filter(|_| sends_certificate),
            key_file: settings.file("sslkey", ".postgresql/postgresql.key"),
            key_password: settings.get("sslpassword").unwrap_or_default().into(),
        })
    }

    /// Refuses settings with which no TCP connection can be made.
    pub fn check(&self) -> Result<()> {
        let problem = match self.mode {
            TlsMode::Disable => return Ok(()),
            // Anybody can get a certificate from a public authority, so only its name proves anything.
            mode if self.trusts_system && mode != TlsMode::VerifyFull => "sslrootcert=system needs sslmode=verify-full",
            mode if self.is_direct && mode < TlsMode::Require => {
                "sslnegotiation=direct needs sslmode=require or stronger"
            }
            mode if mode >= TlsMode::VerifyCa && !self.trusts_system && existing(&self.root_file).is_none() => {
                "this sslmode needs an authority: add sslrootcert=system, or sslrootcert= with a file that exists"
            }
            _ => match self.missing_file {
                Some(name) => &format!("{name} names a file that does not exist"),
                None => return Ok(()),
            },
        };
        Err(Error::invalid(problem))
    }

    pub fn negotiation(&self) -> SslNegotiation {
        if self.is_direct { SslNegotiation::Direct } else { SslNegotiation::Postgres }
    }

    pub(super) fn sends_host_name(&self) -> bool {
        !self.omits_host_name
    }

    /// Reads the files. `SslConnector` would not do, as it always loads and trusts the system's authorities.
    pub(super) fn context(&self) -> Result<SslContext, Refusal> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        // A write that had to wait is repeated from a buffer that may have moved and grown.
        context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE | SslMode::AUTO_RETRY);
        context.set_min_proto_version(self.min_version.or(Some(SslVersion::TLS1_2)))?;
        context.set_max_proto_version(self.max_version)?;
        context.set_alpn_protos(b"\x0apostgresql")?;
        self.add_authorities(&mut context)?;
        self.add_client_certificate(&mut context)?;
        Ok(context.build())
    }

    /// Having some turns verification on, whatever the mode.
    fn add_authorities(&self, context: &mut SslContextBuilder) -> Result<(), Refusal> {
        if self.trusts_system {
            context.set_default_verify_paths()?;
        } else if let Some(file) = existing(&self.root_file) {
            context.set_ca_file(as_text(file)?).map_err(|error| unusable("sslrootcert", file, error))?;
            self.add_revocations(context)?;
        } else if self.mode < TlsMode::VerifyCa {
            return Ok(());
        }
        context.set_verify(SslVerifyMode::PEER);
        Ok(())
    }

    fn add_revocations(&self, context: &mut SslContextBuilder) -> Result<(), Refusal> {
        let (store, file) = (context.cert_store_mut(), existing(&self.revocation_file));
        if let Some(file) = file {
            let loaded = store.add_lookup(X509Lookup::file())?.load_crl_file(as_text(file)?, SslFiletype::PEM);
            loaded.map_err(|error| unusable("sslcrl", file, error))?;
        }
        if let Some(folder) = &self.revocation_folder {
            store.add_lookup(X509Lookup::hash_dir())?.add_dir(folder, SslFiletype::PEM)?;
        }
        if file.is_some() || self.revocation_folder.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        Ok(())
    }

    fn add_client_certificate(&self, context: &mut SslContextBuilder) -> Result<(), Refusal> {
        let Some(file) = existing(&self.certificate_file) else { return Ok(()) };
        context.set_certificate_chain_file(as_text(file)?).map_err(|error| unusable("sslcert", file, error))?;

        let file = self.key_file.as_deref().ok_or_else(|| Refusal::Settings("sslcert needs an sslkey".into()))?;
        let bytes = std::fs::read(file).map_err(|error| unusable("sslkey", file, error))?;
        // Given a password, even an empty one, OpenSSL does not ask for it on the terminal.
        let key = PKey::private_key_from_pem_passphrase(&bytes, self.key_password.as_bytes())
            .or_else(|_| PKey::private_key_from_der(&bytes))
            .map_err(|_| unusable("sslkey", file, "it holds no key, or sslpassword does not open it"))?;
        let added = context.set_private_key(&key).and_then(|()| context.check_private_key());
        added.map_err(|_| unusable("sslkey", file, "it is not the key of sslcert"))
    }
}

fn existing(file: &Option<PathBuf>) -> Option<&Path> {
    file.as_deref().filter(|file| file.exists())
}

/// The OpenSSL crate panics on any other path.
fn as_text(file: &Path) -> Result<&str, Refusal> {
    file.to_str().ok_or_else(|| Refusal::Settings(format!("the path {} is not UTF-8", file.display())))
}

fn unusable(setting: &str, file: &Path, cause: impl Display) -> Refusal {
    Refusal::Settings(format!("cannot use {} as {setting}: {cause}", file.display()))
}
