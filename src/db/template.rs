//! Fills in the files of `sql/templates`.
//!
//! `{{name}}` takes a quoted name or a piece of SQL. Lines between `--# if flag`, `--# else` and
//! `--# end` are kept or dropped.

#[derive(Default)]
pub(crate) struct Template {
    values: Vec<(&'static str, String)>,
    flags: Vec<&'static str>,
}

impl Template {
    pub fn value(mut self, name: &'static str, sql: impl ToString) -> Self {
        self.values.push((name, sql.to_string()));
        self
    }

    pub fn flag(mut self, name: &'static str, is_set: bool) -> Self {
        self.flags.extend(is_set.then_some(name));
        self
    }

    pub fn render(&self, source: &str) -> String {
        let mut sql = String::new();
        let mut conditions: Vec<bool> = Vec::new();
        for line in source.lines() {
            match line.trim().strip_prefix("--# ") {
                Some("end") => conditions.truncate(conditions.len().saturating_sub(1)),
                Some("else") => conditions.last_mut().into_iter().for_each(|holds| *holds = !*holds),
                Some(condition) => conditions.push(self.flags.contains(&condition.trim_start_matches("if "))),
                None if conditions.contains(&false) => {}
                None => self.fill(line, &mut sql),
            }
        }
        sql
    }

    /// One pass, so that a value which looks like a placeholder stays as it is.
    fn fill(&self, line: &str, sql: &mut String) {
        let mut pieces = line.split("{{");
        sql.extend(pieces.next());
        for piece in pieces {
            let known = piece.split_once("}}").and_then(|(name, rest)| {
                self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| [value.as_str(), rest])
            });
            sql.extend(known.unwrap_or(["{{", piece]));
        }
        sql.push('\n');
    }
}
