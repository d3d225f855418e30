//! The two forms of connection string: a `postgres://` URL, and `name=value` pairs.

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

pub(super) struct Pair {
    pub name: String,
    pub value: String,
    /// A later '@' in a URL suggests that this is really part of a password that was not escaped.
    pub precedes_at_sign: bool,
}

impl Pair {
    fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into(), precedes_at_sign: false }
    }
}

fn strip_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://"))
}

#[cfg(feature = "testing")]
pub(crate) fn is_url(text: &str) -> bool {
    strip_scheme(text).is_some()
}

pub(super) fn malformed(cause: &str) -> Error {
    Error::invalid(format!(
        "bad connection string: {cause}; write postgres://user:password@host:port/database, percent-encoded"
    ))
}

/// The settings, in the order in which they are given.
pub(super) fn parse(text: &str) -> Result<Vec<Pair>> {
    let pairs = match strip_scheme(text) {
        Some(url) => parse_url(url)?,
        // More likely a setting that was forgotten than a wish for the default server.
        None if text.trim().is_empty() => return Err(malformed("it is empty")),
        None => parse_pairs(text)?,
    };
    if pairs.iter().any(|pair| pair.value.contains('\0')) {
        return Err(malformed("it holds a NUL"));
    }
    Ok(pairs)
}

fn parse_url(url: &str) -> Result<Vec<Pair>> {
    let (credentials, rest) = url.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", url));
    let (user, password) = split_at(credentials, ':');
    let (rest, query) = split_at(rest, '?');
    let (servers, dbname) = split_at(rest, '/');
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).collect::<Result<_>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let mut pairs = Vec::new();
    for (name, value) in [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)]
    {
        if !value.is_empty() {
            pairs.push(Pair::new(name, decode(value)?));
        }
    }
    pairs.extend(parse_query(query)?);
    Ok(pairs)
}

fn split_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else { return Ok(split_at(server, ':')) };
    let split = bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, "")));
    split
        .filter(|(address, _)| !address.is_empty())
        .ok_or_else(|| malformed("an IPv6 address must be as in [::1]:5432"))
}

fn parse_query(mut query: &str) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    while !query.is_empty() {
        let (parameter, rest) = split_at(query, '&');
        if !parameter.is_empty() {
            let (name, value) = parameter.split_once('=').ok_or_else(|| malformed("a parameter has no '='"))?;
            pairs.push(match (decode(name)?, decode(value)?) {
                // JDBC's way to say it.
                (name, value) if name == "ssl" && value == "true" => Pair::new("sslmode", "require"),
                (name, value) => Pair { name, value, precedes_at_sign: query.contains('@') },
            });
        }
        query = rest;
    }
    Ok(pairs)
}

fn split_at(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn decode(text: &str) -> Result<String> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed("it is not UTF-8 once decoded"))
}

fn parse_pairs(mut text: &str) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    while !text.trim_ascii().is_empty() {
        let (name, rest) = text.split_once('=').ok_or_else(|| malformed("it is neither a URL nor name=value pairs"))?;
        let (value, rest) = split_value(rest.trim_ascii_start())?;
        pairs.push(Pair::new(name.trim_ascii(), value));
        text = rest;
    }
    Ok(pairs)
}

/// The bare or single-quoted value that `text` starts with, and what follows it.
fn split_value(text: &str) -> Result<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut chars = text.trim_prefix('\'').chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            Some('\\') => value.extend(chars.next()),
            Some('\'') if is_quoted => return Ok((value, chars.as_str())),
            None if is_quoted => return Err(malformed("a quote is not closed")),
            Some(c) if is_quoted || !c.is_ascii_whitespace() => value.push(c),
            _ => return Ok((value, chars.as_str())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_split_as_in_libpq() {
        for (text, expected) in [
            ("postgresql://", ""),
            ("postgres://a%40b:c:d?e%2F@h:1/x%20y/z", "user=a@b|password=c:d?e/|host=h|port=1|dbname=x y/z"),
            ("postgres://h/db?user=me@example.org&", "host=h|dbname=db|user=me@example.org"),
            ("postgres://[::1]:1,[fe80::1%25lo],h", "host=::1,fe80::1%lo,h|port=1,,"),
            ("postgres://%2Frun%2Fpg:1,:2?options=-c+a%3Db", "host=/run/pg,|port=1,2|options=-c+a=b"),
            ("postgres://:@:/?", ""),
            (r" host = h password='a \'b\\'user=c\ d dbname=", r"host=h|password=a 'b\|user=c d|dbname="),
        ] {
            let pairs: Vec<_> = parse(text).unwrap().iter().map(|it| format!("{}={}", it.name, it.value)).collect();
            assert_eq!(pairs.join("|"), expected, "{text}");
        }
        for text in ["", "db", "postgres://[::1", "postgres://[]", "postgres://[::1]x", "postgres://h/%ff", "a='b"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
