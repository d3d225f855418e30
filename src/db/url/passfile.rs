//! The password file, `~/.pgpass`.

use std::fs::Metadata;
use std::path::Path;

/// The password on the first line that matches `login`: a host, a port, a database and a user.
pub(in crate::db) fn look_up(file: &Path, login: [&str; 4]) -> Option<String> {
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    if is_open_to_others(&metadata) {
        tracing::warn!(target: "graph_once", file = %file.display(), "the password file is ignored: its mode must be 0600");
        return None;
    }
    String::from_utf8_lossy(&std::fs::read(file).ok()?).lines().find_map(|line| password_on(line, login))
}

#[cfg(unix)]
fn is_open_to_others(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o077 != 0
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Metadata) -> bool {
    false
}

fn password_on(mut line: &str, login: [&str; 4]) -> Option<String> {
    if line.starts_with('#') {
        return None;
    }
    for wanted in login {
        let (field, rest) = split_field(line);
        if field != wanted && !line.starts_with("*:") {
            return None;
        }
        line = rest?;
    }
    Some(split_field(line).0)
}

/// The first field without its escapes, and what follows its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut chars) = (String::new(), line.chars());
    loop {
        match chars.next() {
            Some('\\') => field.push(chars.next().unwrap_or('\\')),
            Some(':') => return (field, Some(chars.as_str())),
            Some(c) => field.push(c),
            None => return (field, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_matches_by_value_or_by_star() {
        for (line, expected) in [
            (r"\:\:1:5432:db:me:a\:b\\:ignored", Some(r"a:b\")),
            ("*:*:*:*:any", Some("any")),
            (r"\*:*:*:*:only a host named *", None),
            ("*:5433:*:*:another port", None),
            ("*:*:*:me", None),
        ] {
            assert_eq!(password_on(line, ["::1", "5432", "db", "me"]).as_deref(), expected, "{line}");
        }
    }
}
