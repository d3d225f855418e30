//! Connection strings. The driver parses them, but for libpq's TLS settings, which it does not know.

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;

use super::sqlstate::describe;
use super::tls::TlsSettings;
use crate::error::{Error, Result};

pub(crate) fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

/// Reads a `postgres://` URL or libpq's `name=value` pairs.
pub(super) fn parse(text: &str) -> Result<(Config, TlsSettings)> {
    let mut tls = TlsSettings::default();
    let rest = if is_url(text) { take_from_url(text, &mut tls) } else { take_from_pairs(text, &mut tls) };
    let mut config: Config = rest.parse().map_err(|error| {
        // The driver quotes what it stumbled on, which may be part of a badly escaped password.
        let cause = describe(&error);
        let cause = if cause.contains("invalid value for option") { cause.as_str() } else { "it does not parse" };
        Error::invalid(format!(
            "bad connection string: {cause}; write postgres://user:password@host:port/database, percent-encoded"
        ))
    })?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(Error::invalid("the connection string names no host: write postgres://user@host/database"));
    }
    config.ssl_mode(tls.driver_mode()?);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(std::time::Duration::from_secs(5));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(std::time::Duration::from_secs(30));
    }
    if config.get_application_name().is_none() {
        config.application_name("graph-once");
    }
    // Among several hosts, only the primary can take our writes.
    if config.get_hosts().len() > 1 && !rest.contains("target_session_attrs") {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    Ok((config, tls))
}

fn take_from_url(url: &str, tls: &mut TlsSettings) -> String {
    // The driver ends the password at the first '@', so a '?' before that is not the query's.
    let credentials = url.find('@').unwrap_or(0);
    let Some(query) = url[credentials..].find('?').map(|at| credentials + at + 1) else { return url.into() };
    let others = url[query..].split('&').filter(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        !tls.set(name, &percent_decode_str(value).decode_utf8_lossy())
    });
    format!("{}{}", &url[..query], others.collect::<Vec<_>>().join("&"))
}

fn take_from_pairs(mut text: &str, tls: &mut TlsSettings) -> String {
    let mut others = String::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (value, rest) = split_value(rest.trim_start());
        if !tls.set(name.trim(), &value) {
            others.push_str(&text[..text.len() - rest.len()]);
        }
        text = rest;
    }
    others + text
}

/// The bare or single-quoted value that `text` starts with, and what follows it.
fn split_value(text: &str) -> (String, &str) {
    let quoted = text.strip_prefix('\'');
    let mut chars = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        let rest = chars.as_str();
        match chars.next() {
            Some('\\') => value.extend(chars.next()),
            Some('\'') if quoted.is_some() => return (value, chars.as_str()),
            Some(c) if quoted.is_some() || !c.is_whitespace() => value.push(c),
            _ => return (value, rest),
        }
    }
}
