//! One host's turn: logging in with or without TLS, and seeing whether it is the kind of server that is wanted.

use std::sync::Arc;

use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config, Error};

use super::Connection;
use super::host::Host;
use crate::db::server_error::ServerError;
use crate::db::tls::{self, TlsConnector, TlsMode, TlsSettings};
use crate::error::Cause;

/// A kind of server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

pub(super) async fn connect(
    mut config: Config,
    host: &Host,
    tls: &Arc<TlsSettings>,
    wanted: Wanted,
) -> Result<(Client, Connection), Error> {
    config.target_session_attrs(match wanted {
        Wanted::ReadWrite => TargetSessionAttrs::ReadWrite,
        Wanted::ReadOnly => TargetSessionAttrs::ReadOnly,
        Wanted::Any | Wanted::Primary | Wanted::Standby => TargetSessionAttrs::Any,
    });
    let (client, mut connection) = log_in(config, host, tls).await?;
    let is_unwanted = match wanted {
        Wanted::Primary => "pg_is_in_recovery()",
        Wanted::Standby => "NOT pg_is_in_recovery()",
        _ => return Ok((client, connection)),
    };
    // The server raises the error, since we cannot make one of the driver's.
    let check = format!(
        "DO $$ BEGIN IF {is_unwanted} THEN \
         RAISE SQLSTATE 'GO002' USING MESSAGE = 'it is not what target_session_attrs asks for'; END IF; END $$"
    );
    tokio::select! {
        Err(error) = &mut connection => return Err(error),
        checked = client.batch_execute(&check) => checked?,
    }
    Ok((client, connection))
}

/// `allow` and `prefer` try the other way too, since `pg_hba.conf` may admit only that.
async fn log_in(mut config: Config, host: &Host, tls: &Arc<TlsSettings>) -> Result<(Client, Connection), Error> {
    let mode = if host.socket_folder().is_some() { TlsMode::Disable } else { tls.mode };
    let connector = TlsConnector::new(tls, &host.name);
    config.ssl_negotiation(tls.negotiation()).ssl_mode(match mode {
        TlsMode::Disable | TlsMode::Allow => SslMode::Disable,
        TlsMode::Prefer => SslMode::Prefer,
        TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => SslMode::Require,
    });
    let first = match config.connect(connector.clone()).await {
        Ok(opened) => return Ok(opened),
        Err(error) => error,
    };
    config.ssl_mode(match mode {
        TlsMode::Allow if is_login_refused(&first) => SslMode::Prefer,
        // Unlike libpq, never after a certificate failed verification.
        TlsMode::Prefer if connector.has_begun() && (is_login_refused(&first) || tls::is_mismatch(&first)) => {
            SslMode::Disable
        }
        _ => return Err(first),
    });
    // That the other way has no line in pg_hba.conf says less than a wrong password does.
    let has_no_line = |error: &Error| servers_cause(error) == Some(Cause::NotAdmitted);
    config.connect(connector).await.map_err(|second| if has_no_line(&second) { first } else { second })
}

pub(super) fn is_login_refused(error: &Error) -> bool {
    servers_cause(error).is_some_and(Cause::is_login_refusal)
}

fn servers_cause(error: &Error) -> Option<Cause> {
    error.as_db_error().map(|error| ServerError::from(error).cause())
}
