//! The input as numbered lines of text.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::Hint;
use super::report::Stop;
use crate::error::Error;
use crate::value::MAX_VALUE_BYTES;

pub(super) type Input = Box<dyn Read + Send>;

pub(super) struct Line {
    pub number: u64,
    /// With its line end.
    pub text: String,
}

pub(super) struct Lines {
    input: BufReader<Input>,
    decoder: Decoder,
    /// How the text ended, once it has.
    end: Option<DecoderResult>,
    text: String,
    /// Where the next line starts in `text`.
    start: usize,
    count: u64,
    ahead: VecDeque<Line>,
    bytes_ahead: usize,
}

pub(super) fn too_long(line: u64) -> Stop {
    Stop::at(line, "the row is past the limit of 16 MiB: look for a missing line end or closing quote")
}

impl Lines {
    /// A byte-order mark overrides `encoding`.
    pub fn new(input: Input, encoding: Option<&str>) -> Result<Self, Error> {
        let name = encoding.unwrap_or("utf-8");
        let encoding = Encoding::for_label_no_replacement(name.as_bytes())
            .ok_or_else(|| Error::invalid(format!("{name:?} is no encoding: name one such as windows-1252")))?;
        let (input, decoder) = (BufReader::with_capacity(64 << 10, input), encoding.new_decoder());
        Ok(Self {
            input,
            decoder,
            end: None,
            text: String::new(),
            start: 0,
            count: 0,
            ahead: [].into(),
            bytes_ahead: 0,
        })
    }

    pub fn next(&mut self) -> Result<Option<Line>, Stop> {
        let Some(line) = self.ahead.pop_front() else { return self.read() };
        self.bytes_ahead -= line.text.len();
        Ok(Some(line))
    }

    /// The line that lies `distance` past the next one. It looks no further ahead than one row may be long.
    pub fn peek(&mut self, distance: usize) -> Result<Option<&Line>, Stop> {
        while self.ahead.len() <= distance && self.bytes_ahead <= MAX_VALUE_BYTES {
            let Some(line) = self.read()? else { break };
            self.bytes_ahead += line.text.len();
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(distance))
    }

    fn read(&mut self) -> Result<Option<Line>, Stop> {
        let (number, mut searched) = (self.count + 1, 0);
        let length = loop {
            let rest = &self.text.as_bytes()[self.start..];
            let line_end = rest[searched..].iter().position(|byte| b"\r\n".contains(byte));
            searched = line_end.map_or(rest.len(), |at| searched + at);
            match (&rest[searched..], &self.end) {
                _ if searched > MAX_VALUE_BYTES => return Err(too_long(number)),
                ([b'\r', b'\n', ..], _) => break searched + 2,
                // A line feed may yet follow the carriage return.
                ([] | [b'\r'], None) => self.decode_more()?,
                ([], Some(DecoderResult::InputEmpty)) => break searched,
                ([], Some(_)) => return Err(self.undecodable(number)),
                _ => break searched + 1,
            }
        };
        let text = self.text[self.start..][..length].to_owned();
        (self.start, self.count) = (self.start + length, number);
        Ok((length > 0).then_some(Line { number, text }))
    }

    fn decode_more(&mut self) -> Result<(), Error> {
        self.text.drain(..std::mem::take(&mut self.start));
        let bytes = match self.input.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            read => read.map_err(|error| Error::invalid(format!("the input cannot be read: {error}")))?,
        };
        self.text.reserve(self.decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
        let (result, used) = self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, bytes.is_empty());
        self.end = (bytes.is_empty() || matches!(result, DecoderResult::Malformed(..))).then_some(result);
        self.input.consume(used);
        Ok(())
    }

    fn undecodable(&self, line: u64) -> Stop {
        let name = self.decoder.encoding().name();
        let message = format!("this is not {name} text: save it as UTF-8, or name its encoding");
        Stop::at(line, message).with_hint(Hint::Encoding("windows-1252"))
    }
}
