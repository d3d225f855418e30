//! Which of a load's options may mend an error.

use crate::error::Error;

/// The option of [`Load`](super::Load) that an error asks for, so that your program can name its own way to set it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// [`encoding`](super::Load::encoding), with a likely name.
    Encoding(&'static str),
    /// [`delimiter`](super::Load::delimiter).
    Delimiter,
    /// [`header_line`](super::Load::header_line), with the line that has the key columns.
    HeaderLine(u64),
    /// [`decimal_comma`](super::Load::decimal_comma).
    DecimalComma,
    /// [`column_type`](super::Load::column_type), to make this column a string.
    StringColumn(String),
}

impl Hint {
    /// The hint of an error from [`Stopped`](super::Stopped) or [`Refused`](super::Refused), if it has one.
    pub fn of(error: &Error) -> Option<&Self> {
        error.attachment()
    }

    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error::invalid(message).with_attachment(self)
    }
}
