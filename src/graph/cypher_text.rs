//! What must be known of a Cypher query to send it: its columns, and whether it may write.

use crate::error::{Error, Result};

#[derive(Debug, PartialEq)]
pub(super) struct Outline {
    /// Each column's alias, or else its expression.
    pub columns: Vec<String>,
    pub may_write: bool,
}

/// A word, a quoted piece or a single sign.
struct Token<'a> {
    text: &'a str,
    start: usize,
    /// How many brackets it lies within.
    depth: usize,
    /// Whether a word here would be a name, whatever it spells.
    is_name: bool,
}

impl Token<'_> {
    fn is_any(&self, keywords: &[&str]) -> bool {
        !self.is_name && keywords.iter().any(|keyword| self.text.eq_ignore_ascii_case(keyword))
    }
}

/// The length of the token that `rest` starts with.
fn token_length(rest: &str, first: char) -> usize {
    let is_word = |c: char| c == '_' || c.is_alphanumeric();
    let through = |close: &str, from: usize| rest[from..].find(close).map_or(rest.len(), |at| from + at + close.len());
    match first {
        '/' if rest.starts_with("//") => through("\n", 2),
        '/' if rest.starts_with("/*") => through("*/", 2),
        '`' => through("`", 1),
        '"' | '\'' => {
            let mut is_escaped = false;
            let close = rest.char_indices().skip(1).find(|&(_, c)| {
                let closes = c == first && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                closes
            });
            close.map_or(rest.len(), |(at, _)| at + 1)
        }
        _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
        _ => first.len_utf8(),
    }
}

fn tokens(query: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let (mut start, mut depth) = (0, 0_usize);
    while let Some(first) = query[start..].chars().next() {
        let text = &query[start..start + token_length(&query[start..], first)];
        if !(first.is_whitespace() || text.starts_with("//") || text.starts_with("/*")) {
            depth = depth.saturating_sub(usize::from(matches!(first, ')' | ']' | '}')));
            let follows_name_sign = tokens.last().is_some_and(|last| last.is_any(&[".", ":", "$", "as"]));
            tokens.push(Token { text, start, depth, is_name: follows_name_sign });
            depth += usize::from(matches!(first, '(' | '[' | '{'));
        }
        start += text.len();
    }
    tokens
}

pub(super) fn outline(query: &str) -> Result<Outline> {
    let tokens = tokens(query);
    let may_write = tokens.iter().any(|token| token.is_any(&["create", "merge", "set", "remove", "delete", "call"]));
    // The parts of a UNION may stand in brackets.
    let returns = tokens.iter().enumerate().filter(|(_, token)| token.is_any(&["return"]));
    let outermost =
        returns.min_by_key(|(_, token)| token.depth).filter(|(_, it)| it.depth == 0 || tokens[0].text == "(");
    let Some((at, &Token { depth, .. })) = outermost else { return Ok(Outline { columns: Vec::new(), may_write }) };

    let items = &tokens[at + 1..];
    let items = &items[usize::from(items.first().is_some_and(|token| token.is_any(&["distinct"])))..];
    let is_level = |token: &Token<'_>, keywords: &[&str]| token.depth == depth && token.is_any(keywords);
    let end = items
        .iter()
        .position(|token| token.depth < depth || is_level(token, &["order", "skip", "limit", "union", ";"]));
    let name = |item: &[Token<'_>]| match item {
        [star] if star.text == "*" => Err(Error::invalid("AGE needs to know the columns of RETURN *: list them")),
        [.., keyword, alias] if is_level(keyword, &["as"]) => Ok(alias.text.trim_matches('`').to_owned()),
        [first, ..] => {
            Ok(query[first.start..item.last().map_or(first.start, |last| last.start + last.text.len())].to_owned())
        }
        [] => Err(Error::invalid("the query's RETURN has an empty column")),
    };
    let columns = items[..end.unwrap_or(items.len())].split(|token| is_level(token, &[","])).map(name);
    Ok(Outline { columns: columns.collect::<Result<_>>()?, may_write })
}

/// `query` as a dollar-quoted constant, under a tag that it does not contain.
pub(super) fn dollar_quote(query: &str) -> String {
    let mut tag = String::from("$cypher$");
    while query.contains(&tag) {
        tag = format!("$cypher{}$", fastrand::u64(..));
    }
    // The line break keeps the query's last characters from joining the tag.
    format!("{tag}{query}\n{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_found_past_strings_comments_and_brackets() {
        for (query, columns, may_write) in [
            ("MATCH (n) RETURN n", &["n"][..], false),
            (
                "MATCH (n) return distinct n.order, count(*) AS `all, told` ORDER BY n.a, n.b LIMIT 3",
                &["n.order", "all, told"],
                false,
            ),
            (
                "RETURN 'a\\', RETURN b', [1, 2], {a: 1, b: 2} AS limit // , c",
                &["'a\\', RETURN b'", "[1, 2]", "limit"],
                false,
            ),
            (
                "MATCH (n:Set) WHERE EXISTS { MATCH (n)--(m) RETURN m, n } /* RETURN a, b */ RETURN n.set",
                &["n.set"],
                false,
            ),
            ("RETURN 1 AS a, 2 AS b UNION RETURN 3 AS a, 4 AS b;", &["a", "b"], false),
            ("(RETURN 1 AS a, 2 AS b) UNION (RETURN 3 AS a, 4 AS b)", &["a", "b"], false),
            ("MATCH (n) WHERE EXISTS { MATCH (n)--(m) RETURN m } SET n.return = $return", &[], true),
        ] {
            assert_eq!(
                outline(query).unwrap(),
                Outline { columns: columns.iter().map(|&it| it.into()).collect(), may_write }
            );
        }
    }
}
