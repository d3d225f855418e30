//! Reads agtype text: JSON, plus `NaN`, the infinities and `::` annotations.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::Value;

use super::{Agtype, Edge, Numeric, Properties, Vertex};
use crate::error::{Error, Result};

/// Far above what we write, since other clients have no limit, and well within a thread's stack.
const MAX_NESTING: usize = 400;

impl FromStr for Agtype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text)
    }
}

fn parse(text: &str) -> Result<Agtype> {
    let mut parser = Parser { text, rest: text };
    let value = parser.value(0)?;
    parser.skip_space();
    if !parser.rest.is_empty() {
        return Err(parser.expected("the end"));
    }
    Ok(value)
}

impl Properties {
    /// From a map as AGE prints it.
    pub(crate) fn from_text(text: &str) -> Result<Self> {
        Self::from_agtype(parse(text)?)
    }

    fn from_agtype(value: Agtype) -> Result<Self> {
        match value.into_json() {
            Value::Object(map) => Ok(map.into()),
            _ => Err(Error::decode("an entity's properties are not a map")),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        Error::decode(format!("not agtype: expected {what} at byte {}", self.text.len() - self.rest.len()))
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn word(&mut self) -> &'a str {
        let length = self.rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
        let word;
        (word, self.rest) = self.rest.split_at(length);
        word
    }

    /// Reads members with `member` up to `close`.
    fn members(&mut self, close: &str, mut member: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat(close) {
            return Ok(());
        }
        loop {
            member(self)?;
            if !self.eat(",") {
                return self.require(close);
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Agtype> {
        if depth > MAX_NESTING {
            return Err(self.expected(&format!("no more than {MAX_NESTING} levels of nesting")));
        }
        self.skip_space();
        match self.rest.as_bytes().first() {
            Some(b'"') => self.string().map(Agtype::String),
            Some(b'[') => self.list(depth),
            Some(b'{') => self.map(depth),
            _ => self.scalar(),
        }
    }

    fn list(&mut self, depth: usize) -> Result<Agtype> {
        let mut items = Vec::new();
        self.require("[")?;
        self.members("]", |parser| parser.value(depth + 1).map(|item| items.push(item)))?;
        Ok(if self.eat("::path") { Agtype::Path(items) } else { Agtype::List(items) })
    }

    fn map(&mut self, depth: usize) -> Result<Agtype> {
        let mut map = BTreeMap::new();
        self.require("{")?;
        self.members("}", |parser| {
            let name = parser.string()?;
            parser.require(":")?;
            map.insert(name, parser.value(depth + 1)?);
            Ok(())
        })?;
        if self.eat("::vertex") {
            entity(map, false).ok_or_else(|| self.expected("a vertex's fields"))
        } else if self.eat("::edge") {
            entity(map, true).ok_or_else(|| self.expected("an edge's fields"))
        } else {
            Ok(Agtype::Map(map))
        }
    }

    fn string(&mut self) -> Result<String> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let text = strings.next().and_then(Result::ok).ok_or_else(|| self.expected("a string"))?;
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text)
    }

    fn scalar(&mut self) -> Result<Agtype> {
        let word = self.word();
        let value = match word {
            "null" => Some(Agtype::Null),
            "true" | "false" => Some(Agtype::Bool(word == "true")),
            _ if self.eat("::numeric") => word.parse::<f64>().ok().map(|_| Agtype::Numeric(Numeric(word.into()))),
            _ if word.trim_start_matches('-').bytes().all(|b| b.is_ascii_digit()) => {
                word.parse().ok().map(Agtype::Integer)
            }
            _ => word.parse().ok().map(Agtype::Float),
        };
        value.ok_or_else(|| self.expected("a value"))
    }
}

fn entity(mut map: BTreeMap<String, Agtype>, is_edge: bool) -> Option<Agtype> {
    let Agtype::String(label) = map.remove("label")? else { return None };
    let properties = Properties::from_agtype(map.remove("properties")?).ok()?;
    let id = |name| match map.get(name)? {
        Agtype::Integer(id) => Some(*id),
        _ => None,
    };
    Some(match is_edge {
        true => {
            Agtype::Edge(Edge { id: id("id")?, label, start_id: id("start_id")?, end_id: id("end_id")?, properties })
        }
        false => Agtype::Vertex(Vertex { id: id("id")?, label, properties }),
    })
}
