//! Fills in the files of `sql/templates`.
//!
//! `{{name}}` takes a quoted name or a piece of SQL. Lines between `--# if flag`, `--# else` and
//! `--# end` are kept or dropped.

use std::collections::HashMap;

use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Template {
    values: HashMap<&'static str, String>,
    flags: HashMap<&'static str, bool>,
}

impl Template {
    pub fn value(mut self, name: &'static str, sql: impl ToString) -> Self {
        self.values.insert(name, sql.to_string());
        self
    }

    pub fn flag(mut self, name: &'static str, is_set: bool) -> Self {
        self.flags.insert(name, is_set);
        self
    }

    /// An error if `source` names a value or a flag that was not given.
    pub fn render(&self, source: &str) -> Result<String> {
        let mut sql = String::new();
        let mut conditions: Vec<bool> = Vec::new();
        for line in source.lines() {
            match line.trim().strip_prefix("--# ") {
                Some("end") => _ = conditions.pop().ok_or_else(|| unknown("end"))?,
                Some("else") => *conditions.last_mut().ok_or_else(|| unknown("else"))? ^= true,
                Some(condition) => {
                    let flag = condition.strip_prefix("if ").and_then(|name| self.flags.get(name));
                    conditions.push(*flag.ok_or_else(|| unknown(condition))?);
                }
                None if conditions.contains(&false) => {}
                None => self.fill(line, &mut sql)?,
            }
        }
        Ok(sql)
    }

    /// One pass, so that a value which looks like a placeholder stays as it is.
    fn fill(&self, line: &str, sql: &mut String) -> Result<()> {
        let mut pieces = line.split("{{");
        sql.extend(pieces.next());
        for piece in pieces {
            let (name, rest) = piece.split_once("}}").ok_or_else(|| unknown(piece))?;
            sql.push_str(self.values.get(name).ok_or_else(|| unknown(name))?);
            sql.push_str(rest);
        }
        sql.push('\n');
        Ok(())
    }
}

fn unknown(name: &str) -> Error {
    Error::setup(format!("a template of graph-once has {name:?}, which means nothing there"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_filled_in_once_and_flags_choose_lines() {
        let template = Template::default().value("a", "{{b}}").flag("edge", false);
        let source = "--# if edge\nno {{a}}\n--# else\nyes {{a}}\n--# end";
        assert_eq!(template.render(source).unwrap(), "yes {{b}}\n");
    }

    #[test]
    fn an_unknown_name_is_an_error() {
        let template = Template::default().value("table", "t").flag("edge", true);
        for source in ["{{tabel}}", "{{table", "--# if egde\n--# end", "--# edge", "--# end", "--# else"] {
            assert!(template.render(source).is_err(), "{source}");
        }
    }
}
