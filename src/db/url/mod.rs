//! A connection string's settings, read and filled in as libpq does.

pub(crate) mod keywords;
pub(super) mod passfile;
pub(crate) mod syntax;

use std::collections::HashMap;
use std::path::PathBuf;

use self::keywords::{KEYWORDS, Keyword, Support};
use crate::error::{Error, Result};

/// The value of each keyword that has one. No error shows a value, which may be a stray part of a password.
#[derive(Default)]
pub(super) struct UrlSettings(HashMap<&'static str, String>);

impl UrlSettings {
    /// Reads a URL or `name=value` pairs, and takes what they leave out from the `PG*` variables.
    pub fn read(text: &str) -> Result<Self> {
        Self::read_with(text, |name| std::env::var(name).ok())
    }

    pub fn read_with(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut settings = Self::default();
        for keyword in KEYWORDS {
            if let Some(value) = keyword.variable.and_then(&variable) {
                settings.set(keyword, value);
            }
        }
        let mut follows_password = false;
        for pair in syntax::parse(text)? {
            let Some(keyword) = KEYWORDS.iter().find(|keyword| keyword.name == pair.name) else {
                return Err(unknown(&pair.name, follows_password || pair.precedes_at_sign));
            };
            follows_password = matches!(keyword.name, "password" | "sslpassword" | "oauth_client_secret");
            settings.set(keyword, pair.value);
        }
        KEYWORDS.iter().try_for_each(|keyword| settings.check_support(keyword))?;
        Ok(settings)
    }

    fn set(&mut self, keyword: &Keyword, value: String) {
        match keyword.name {
            "requiressl" => self.0.insert("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.into()),
            name => self.0.insert(name, value),
        };
    }

    fn check_support(&self, keyword: &Keyword) -> Result<()> {
        let (Support::Only(harmless), Some(value)) = (keyword.support, self.get(keyword.name)) else { return Ok(()) };
        if harmless.contains(&value) {
            return Ok(());
        }
        let name = keyword.name;
        let variable = keyword.variable.map_or_default(|variable| format!(" (or {variable})"));
        Err(Error::invalid(match harmless {
            [] => format!("the connection setting {name}{variable} is not supported"),
            _ => format!("the connection setting {name}{variable} is supported only as {}", harmless.join(", ")),
        }))
    }

    /// An empty value hides the variable, and asks for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(KEYWORDS.iter().any(|keyword| keyword.name == name), "{name} is no keyword");
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or_default(|list| list.split(',').collect())
    }

    pub fn number(&self, name: &str) -> Result<Option<i32>> {
        let parse = |value: &str| value.trim().parse().map_err(|_| bad_value(name, "a whole number"));
        self.get(name).map(parse).transpose()
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => Err(bad_value(name, &format!("one of {}", words()))),
        }
    }

    /// The file that the setting names, or else the one in the user's home folder.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(in_home)))
    }
}

pub(super) fn bad_value(name: &str, expected: &str) -> Error {
    syntax::malformed(&format!("{name} must be {expected}"))
}

fn unknown(name: &str, may_be_password: bool) -> Error {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'));
    if may_be_password || !is_word {
        syntax::malformed("it has an unknown setting, which is not shown as it may be part of the password")
    } else {
        Error::invalid(format!("bad connection string: {name:?} is no setting of libpq"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<UrlSettings> {
        let variables = [("PGHOST", "far"), ("PGPORT", "7"), ("PGREQUIRESSL", "1")];
        UrlSettings::read_with(text, |name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    #[test]
    fn a_later_setting_overrides_an_earlier_one_and_any_overrides_a_variable() {
        for (text, expected) in [
            ("postgres://", [Some("far"), Some("7"), Some("require")]),
            ("postgres://a:1/db?host=b&port=2&sslmode=allow", [Some("b"), Some("2"), Some("allow")]),
            ("postgres://a?sslmode=disable&ssl=true", [Some("a"), Some("7"), Some("require")]),
            ("postgres://a,b", [Some("a,b"), Some(","), Some("require")]),
            ("host=a host='' requiressl=0", [None, Some("7"), Some("prefer")]),
        ] {
            let settings = read(text).unwrap();
            assert_eq!(["host", "port", "sslmode"].map(|name| settings.get(name)), expected, "{text}");
        }
    }

    #[test]
    fn no_part_of_a_badly_escaped_password_is_shown() {
        for text in [
            "postgres://me:1/x?secret=y@host/db",
            "postgres://me:x@y?secret=z&more@host/db",
            "postgres://host/db?password=x&secret=y",
            "postgres://host/db?password=x&secret",
            "postgres://me:secret%00@host/db",
            "password=x secret=y",
            "password=x secret",
            "password='secret",
            "mysql://me:secret@host/db?ssl=true",
        ] {
            let error = read(text).err().unwrap().to_string();
            assert!(error.starts_with("bad connection string") && !error.contains("secret"), "{text}: {error}");
        }
    }
}
