//! Which names are allowed, and how they are written in SQL.

use unicode_ident::{is_xid_continue, is_xid_start};

use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 63;
const MAX_ID_BYTES: usize = 512;

/// Unicode's `ID_Start` is AGE's rule. It has these two beside `XID_Start` and the letters.
const KANA_SOUND_MARKS: [char; 2] = ['\u{309b}', '\u{309c}'];

fn may_start(c: char) -> bool {
    c == '_' || c.is_alphabetic() || is_xid_start(c) || KANA_SOUND_MARKS.contains(&c)
}

/// Combining marks are among these, as in Thai, Hindi and a decomposed `é`.
fn may_continue(c: char) -> bool {
    may_start(c) || c.is_numeric() || is_xid_continue(c)
}

fn is_identifier(name: &str, also_inside: &[char]) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(may_start)
        && name.ends_with(may_continue)
        && name.chars().all(|c| may_continue(c) || also_inside.contains(&c))
}

pub(crate) fn check_graph(name: &str) -> Result<()> {
    if name.len() < 3 || !is_identifier(name, &['.', '-']) {
        return Err(Error::invalid(format!(
            "{name:?} is no graph name: use 3 to {MAX_NAME_BYTES} bytes of letters, digits and '_', \
             with no digit first ('.' and '-' may stand inside)"
        )));
    }
    // A graph is a schema, so it cannot share these names.
    if name.starts_with("pg_") || ["graph_once", "ag_catalog", "information_schema"].contains(&name) {
        return Err(Error::invalid(format!("the graph name {name:?} is reserved: choose another")));
    }
    Ok(())
}

pub(crate) fn check_label(name: &str) -> Result<()> {
    if !is_identifier(name, &[]) {
        return Err(Error::invalid(format!(
            "{name:?} is no label name: use 1 to {MAX_NAME_BYTES} bytes of letters, digits and '_', \
             with no digit first"
        )));
    }
    if name.starts_with("_ag_label") || name == "_label_id_seq" {
        return Err(Error::invalid(format!("the label name {name:?} is AGE's own: choose another")));
    }
    Ok(())
}

/// Checks a request id or another short name. `what` reads like "a request id".
pub(crate) fn check_id(what: &str, id: &str) -> Result<()> {
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        return Err(Error::invalid(format!("{what} must have 1 to {MAX_ID_BYTES} bytes, not {}", id.len())));
    }
    check_no_nul(what, id)
}

pub(crate) fn check_no_nul(what: &str, text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(Error::invalid(format!("{what} holds a NUL character, which Postgres cannot store: remove it")));
    }
    Ok(())
}

pub(crate) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A string constant with no `$` in it, so it is also safe inside a dollar-quoted function body.
pub(crate) fn quote_literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('$', "\\x24"))
}
