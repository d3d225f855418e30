//! TLS through OpenSSL, so that it takes the certificates that libpq takes.

mod name;
mod settings;
mod stream;

use std::error::Error;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use futures_util::future::BoxFuture;
use openssl::error::ErrorStack;
use openssl::ssl::{self, Ssl, SslVerifyMode};
use openssl::x509::X509VerifyResult;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_openssl::SslStream;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

pub(super) use self::settings::{TlsMode, TlsSettings};
pub(super) use self::stream::TlsStream;

type BoxError = Box<dyn Error + Send + Sync>;

/// OpenSSL's reason for a connection that just closed.
const UNEXPECTED_EOF: i32 = 294;
/// Its reasons for the alerts by which a server rejects our certificate.
const CERTIFICATE_ALERTS: [i32; 7] = [1042, 1043, 1044, 1045, 1046, 1048, 1116];

/// Why a handshake failed, where no retry mends it.
#[derive(Debug)]
enum Refusal {
    /// A file of ours is unusable.
    Settings(String),
    /// The server's certificate failed verification.
    Certificate(String),
    /// The two sides have no protocol in common.
    Protocol(ssl::Error),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings(cause) => f.write_str(cause),
            Self::Certificate(cause) => write!(f, "the server's certificate is refused: {cause}"),
            Self::Protocol(error) => error.fmt(f),
        }
    }
}

impl Error for Refusal {}

impl From<ErrorStack> for Refusal {
    fn from(error: ErrorStack) -> Self {
        Self::Settings(format!("the TLS settings do not work: {error}"))
    }
}

/// Whether a handshake failed over a certificate or the like, which no retry mends.
pub(super) fn is_refusal(error: &tokio_postgres::Error) -> bool {
    let Some(cause) = error.source() else { return false };
    // Under TLS 1.3, the server's verdict on our certificate comes after the handshake.
    let late = cause.downcast_ref().and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref());
    cause.is::<Refusal>() || late.is_some_and(|error| has_reason(error, &CERTIFICATE_ALERTS))
}

/// Whether a handshake failed with no certificate in doubt.
pub(super) fn is_mismatch(error: &tokio_postgres::Error) -> bool {
    matches!(error.source().and_then(|cause| cause.downcast_ref()), Some(Refusal::Protocol(_)))
}

fn has_reason(error: &ssl::Error, reasons: &[i32]) -> bool {
    error.ssl_error().is_some_and(|stack| stack.errors().iter().any(|error| reasons.contains(&error.reason_code())))
}

/// Secures one connection, if its server agrees to.
#[derive(Clone)]
pub(super) struct TlsConnector {
    settings: Arc<TlsSettings>,
    host: String,
    began: Arc<OnceLock<()>>,
}

impl TlsConnector {
    pub fn new(settings: &Arc<TlsSettings>, host: &str) -> Self {
        Self { settings: settings.clone(), host: host.into(), began: Arc::default() }
    }

    /// Whether the server agreed to TLS.
    pub fn has_begun(&self) -> bool {
        self.began.get().is_some()
    }

    async fn shake_hands<S: AsyncRead + AsyncWrite + Unpin>(self, socket: S) -> Result<TlsStream<S>, BoxError> {
        self.began.get_or_init(|| ());
        // Made for each connection, so that renewed certificates are picked up.
        let settings = self.settings.clone();
        let context = tokio::task::spawn_blocking(move || settings.context()).await.map_err(io::Error::other)??;
        let mut ssl = Ssl::new(&context).map_err(Refusal::from)?;
        if self.settings.sends_host_name() && self.host.parse::<IpAddr>().is_err() {
            ssl.set_hostname(&self.host).map_err(Refusal::from)?;
        }
        // OpenSSL reads each record's header by itself.
        let mut stream = SslStream::new(ssl, BufReader::new(socket)).map_err(Refusal::from)?;
        if let Err(error) = Pin::new(&mut stream).connect().await {
            return Err(explain(error, stream.ssl()));
        }
        let is_for_host = || stream.ssl().peer_certificate().is_some_and(|it| name::is_for_host(&it, &self.host));
        if self.settings.mode == TlsMode::VerifyFull && !is_for_host() {
            return Err(Refusal::Certificate("it is for another host name".into()).into());
        }
        Ok(TlsStream(stream))
    }
}

fn explain(error: ssl::Error, ssl: &ssl::SslRef) -> BoxError {
    if ssl.verify_mode() != SslVerifyMode::NONE && ssl.verify_result() != X509VerifyResult::OK {
        Refusal::Certificate(ssl.verify_result().to_string()).into()
    } else if error.ssl_error().is_some() && !has_reason(&error, &[UNEXPECTED_EOF]) {
        Refusal::Protocol(error).into()
    } else {
        error.into_io_error().unwrap_or_else(|_| io::ErrorKind::UnexpectedEof.into()).into()
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> MakeTlsConnect<S> for TlsConnector {
    type Stream = TlsStream<S>;
    type TlsConnect = Self;
    type Error = !;

    fn make_tls_connect(&mut self, host: &str) -> Result<Self, !> {
        Ok(Self { host: host.into(), ..self.clone() })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> TlsConnect<S> for TlsConnector {
    type Stream = TlsStream<S>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<TlsStream<S>, BoxError>>;

    fn connect(self, socket: S) -> Self::Future {
        Box::pin(self.shake_hands(socket))
    }
}
