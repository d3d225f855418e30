//! What must be known of a Cypher query to send it: its columns, its parameters, and whether it may write.

use crate::error::{Error, Result};

pub(super) struct Outline<'a> {
    /// The query with spaces in place of `EXPLAIN` and of a final `;`, so that positions in it still hold.
    pub body: String,
    /// The SQL that is to go in front in place of `EXPLAIN`.
    pub explain: Option<String>,
    /// Each column's alias, or else its expression.
    pub columns: Vec<String>,
    /// Without their `$`.
    pub parameters: Vec<&'a str>,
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
    // As in AGE's scanner. A word that begins with `$` is a parameter.
    let is_word = |c: char| matches!(c, '_' | '$') || c.is_ascii_alphanumeric() || !c.is_ascii();
    let through = |close: &str, from: usize| rest[from..].find(close).map_or(rest.len(), |at| from + at + close.len());
    match first {
        '/' if rest.starts_with("//") => rest.find(['\n', '\r']).unwrap_or(rest.len()),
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
        '0'..='9' => {
            let ends_number = |&(at, c): &(usize, char)| !(is_word(c) || c == '.') || rest[at..].starts_with("..");
            rest.char_indices().find(ends_number).map_or(rest.len(), |(at, _)| at)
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
        if !(first.is_ascii_whitespace() || text.starts_with("//") || text.starts_with("/*")) {
            depth = depth.saturating_sub(usize::from(matches!(first, ')' | ']' | '}')));
            let follows_name_sign = tokens.last().is_some_and(|last| last.is_any(&[".", ":", "as"]));
            tokens.push(Token { text, start, depth, is_name: follows_name_sign });
            depth += usize::from(matches!(first, '(' | '[' | '{'));
        }
        start += text.len();
    }
    tokens
}

pub(super) fn outline(query: &str) -> Result<Outline<'_>> {
    let tokens = tokens(query);
    let explains = tokens.first().is_some_and(|first| first.is_any(&["explain"]));
    let is_prefix = |token: &&Token<'_>| explains && token.is_any(&["explain", "analyze", "verbose"]);
    let (prefix, rest) = tokens.split_at(tokens.iter().take_while(is_prefix).count());
    let (tokens, end) = rest.split_at(rest.len() - rest.iter().rev().take_while(|token| token.text == ";").count());

    let mut body = query.to_owned();
    for token in prefix.iter().chain(end) {
        body.replace_range(token.start..token.start + token.text.len(), &" ".repeat(token.text.len()));
    }
    let has = |option| prefix.iter().any(|token| token.is_any(&[option]));
    let is_name = |name: &&str| name.starts_with(|first: char| !first.is_ascii_digit() && first != '$');
    Ok(Outline {
        body,
        explain: explains.then(|| format!("EXPLAIN (ANALYZE {}, VERBOSE {})", has("analyze"), has("verbose"))),
        columns: columns(query, tokens)?,
        parameters: tokens.iter().filter_map(|token| token.text.strip_prefix('$')).filter(is_name).collect(),
        may_write: tokens.iter().any(|token| token.is_any(&["create", "merge", "set", "remove", "delete", "call"])),
    })
}

fn columns(query: &str, tokens: &[Token<'_>]) -> Result<Vec<String>> {
    // The parts of a UNION may stand in brackets.
    let returns = tokens.iter().enumerate().filter(|(_, token)| token.is_any(&["return"]));
    let outermost =
        returns.min_by_key(|(_, token)| token.depth).filter(|(_, it)| it.depth == 0 || tokens[0].text == "(");
    let Some((at, &Token { depth, .. })) = outermost else { return Ok(Vec::new()) };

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
    items[..end.unwrap_or(items.len())].split(|token| is_level(token, &[","])).map(name).collect()
}

/// A dollar quote that `query` does not contain.
pub(super) fn dollar_quote(query: &str) -> String {
    let mut quote = String::from("$cypher$");
    while query.contains(&quote) {
        quote = format!("$cypher{}$", fastrand::u64(..));
    }
    quote
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_found_past_strings_comments_and_brackets() {
        for (query, columns, may_write) in [
            ("MATCH (n) RETURN n", &["n"][..], false),
            ("MATCH (n) // ends here\r SET n.a = 0. RETURN n.a", &["n.a"], true),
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
            let outline = outline(query).unwrap();
            assert_eq!(outline.columns, columns);
            assert_eq!(outline.may_write, may_write);
        }
    }
}
