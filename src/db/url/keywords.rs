//! Every keyword of libpq, as of Postgres 18.

use self::Support::{Any, Only};

pub(crate) struct Keyword {
    pub name: &'static str,
    /// Gives its value where the connection string does not.
    pub variable: Option<&'static str>,
    pub(super) support: Support,
}

/// Which of a keyword's values we take.
#[derive(Clone, Copy)]
pub(super) enum Support {
    Any,
    /// The others ask for something that the driver cannot do.
    Only(&'static [&'static str]),
}

const fn keyword(name: &'static str, variable: Option<&'static str>, support: Support) -> Keyword {
    Keyword { name, variable, support }
}

pub(crate) const KEYWORDS: &[Keyword] = &[
    // Which server.
    keyword("host", Some("PGHOST"), Any),
    keyword("hostaddr", Some("PGHOSTADDR"), Any),
    keyword("port", Some("PGPORT"), Any),
    keyword("target_session_attrs", Some("PGTARGETSESSIONATTRS"), Any),
    keyword("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Any),
    // The login.
    keyword("dbname", Some("PGDATABASE"), Any),
    keyword("user", Some("PGUSER"), Any),
    keyword("password", Some("PGPASSWORD"), Any),
    keyword("passfile", Some("PGPASSFILE"), Any),
    keyword("channel_binding", Some("PGCHANNELBINDING"), Any),
    keyword("options", Some("PGOPTIONS"), Any),
    keyword("application_name", Some("PGAPPNAME"), Any),
    keyword("fallback_application_name", None, Any),
    // The socket.
    keyword("connect_timeout", Some("PGCONNECT_TIMEOUT"), Any),
    keyword("keepalives", None, Any),
    keyword("keepalives_idle", None, Any),
    keyword("keepalives_interval", None, Any),
    keyword("keepalives_count", None, Any),
    keyword("tcp_user_timeout", None, Any),
    // TLS. `requiressl` is an old way to set `sslmode`, and comes first so that PGSSLMODE overrides it.
    keyword("requiressl", Some("PGREQUIRESSL"), Any),
    keyword("sslmode", Some("PGSSLMODE"), Any),
    keyword("sslnegotiation", Some("PGSSLNEGOTIATION"), Any),
    keyword("sslrootcert", Some("PGSSLROOTCERT"), Any),
    keyword("sslcrl", Some("PGSSLCRL"), Any),
    keyword("sslcrldir", Some("PGSSLCRLDIR"), Any),
    keyword("sslcert", Some("PGSSLCERT"), Any),
    keyword("sslkey", Some("PGSSLKEY"), Any),
    keyword("sslpassword", None, Any),
    keyword("sslcertmode", Some("PGSSLCERTMODE"), Only(&["disable", "allow"])),
    keyword("sslsni", Some("PGSSLSNI"), Any),
    keyword("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), Any),
    keyword("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Any),
    // Ignored: they change nothing for us, or tune a way of logging in that fails by itself.
    keyword("client_encoding", None, Any),
    keyword("sslcompression", None, Any),
    keyword("sslkeylogfile", None, Any),
    keyword("max_protocol_version", None, Any),
    keyword("krbsrvname", None, Any),
    keyword("gsslib", None, Any),
    keyword("gssdelegation", None, Any),
    keyword("oauth_issuer", None, Any),
    keyword("oauth_client_id", None, Any),
    keyword("oauth_client_secret", None, Any),
    keyword("oauth_scope", None, Any),
    // Refused: ignoring them would reach another server, or skip a check.
    keyword("service", Some("PGSERVICE"), Only(&[])),
    keyword("require_auth", Some("PGREQUIREAUTH"), Only(&[])),
    keyword("requirepeer", Some("PGREQUIREPEER"), Only(&[])),
    keyword("scram_client_key", None, Only(&[])),
    keyword("scram_server_key", None, Only(&[])),
    keyword("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"])),
    keyword("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Only(&["3.0"])),
    keyword("replication", None, Only(&["false", "off", "no", "0"])),
];
