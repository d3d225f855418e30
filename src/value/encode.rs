//! JSON values as agtype text.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Numeric;
use super::json::{Scalar, check_size};
use super::name::check_no_nul;
use crate::error::{Error, Result};

pub(crate) fn encode_value(value: &Value) -> Result<String> {
    text_of(|out| push_value(out, value))
}

pub(crate) fn encode_object(map: &Map<String, Value>) -> Result<String> {
    text_of(|out| push_object(out, map))
}

fn text_of(push: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<String> {
    let mut out = Vec::with_capacity(128);
    push(&mut out)?;
    check_size(out.len())?;
    String::from_utf8(out).map_err(|error| Error::invalid(error.to_string()))
}

fn push_json(out: &mut Vec<u8>, scalar: &(impl Serialize + ?Sized)) -> Result<()> {
    serde_json::to_writer(out, scalar).map_err(|error| Error::invalid(error.to_string()))
}

fn push_string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    check_size(out.len() + text.len())?;
    check_no_nul("a string or a property name", text)?;
    push_json(out, text)
}

fn push_numeric(out: &mut Vec<u8>, digits: &str) {
    out.extend(digits.bytes().chain(*b"::numeric"));
}

fn push_object(out: &mut Vec<u8>, map: &Map<String, Value>) -> Result<()> {
    out.push(b'{');
    for (index, (name, value)) in map.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        push_string(out, name)?;
        out.push(b':');
        push_value(out, value)?;
    }
    out.push(b'}');
    Ok(())
}

fn push_value(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    check_size(out.len())?;
    match value {
        Value::Null | Value::Bool(_) => push_json(out, value)?,
        Value::String(text) => push_string(out, text)?,
        Value::Object(map) => match Numeric::from_serialized(map) {
            Some(numeric) => push_numeric(out, numeric?.as_str()),
            None => push_object(out, map)?,
        },
        Value::Number(number) => match Scalar::of(number)? {
            Scalar::Integer(integer) => push_json(out, &integer)?,
            Scalar::Float(float) => push_json(out, &float)?,
            Scalar::Wide(digits) => push_numeric(out, &digits),
        },
        Value::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                push_value(out, item)?;
            }
            out.push(b']');
        }
    }
    Ok(())
}
