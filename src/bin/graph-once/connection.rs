//! Where the database is: `--url`, `DATABASE_URL` and libpq's variables.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::output::{Exit, Failure};

/// These say which database, so a URL takes the place of them all.
const PLACE: [(&str, &str); 5] =
    [("PGHOST", "host"), ("PGHOSTADDR", "hostaddr"), ("PGPORT", "port"), ("PGDATABASE", "dbname"), ("PGUSER", "user")];

/// These also fill in what a URL leaves out.
const MANNER: [(&str, &str); 9] = [
    ("PGPASSWORD", "password"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn settings(variables: &[(&str, &'static str)]) -> Vec<(&'static str, String)> {
    variables.iter().filter_map(|&(name, setting)| Some((setting, variable(name)?))).collect()
}

fn pairs(settings: &[(&str, String)]) -> String {
    let quote = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    settings.iter().map(|(name, value)| format!("{name}='{}' ", quote(value))).collect()
}

pub fn resolve(option: Option<&str>) -> Result<String, Failure> {
    let manner = settings(&MANNER);
    let given = match option.map(String::from).or_else(|| variable("DATABASE_URL")) {
        Some(given) => given,
        None => from_variables()?,
    };
    // In both forms, a later setting overrides an earlier one.
    let Some(rest) = given.strip_prefix("postgres://").or(given.strip_prefix("postgresql://")) else {
        return Ok(pairs(&manner) + &given);
    };
    let credentials = rest.split_once('@').map_or("", |(credentials, _)| credentials);
    let query = rest[credentials.len()..].split_once('?').map(|(_, query)| query);
    let added = manner.iter().filter(|(name, _)| *name != "password" || !credentials.contains(':'));
    let added = added.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)));
    let all: Vec<_> = added.chain(query.map(String::from)).collect();
    let base = &given[..given.len() - query.map_or(0, |query| query.len() + 1)];
    Ok(if all.is_empty() { base.into() } else { format!("{base}?{}", all.join("&")) })
}

fn from_variables() -> Result<String, Failure> {
    let mut place = settings(&PLACE);
    if place.is_empty() {
        let message = "no database is named: pass --url, or set DATABASE_URL or PGHOST, PGUSER and PGDATABASE";
        return Err(Failure::new(Exit::Usage, message));
    }
    if !place.iter().any(|(name, _)| name.starts_with("host")) {
        place.push(("host", "localhost".into()));
    }
    Ok(pairs(&place))
}
