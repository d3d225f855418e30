//! A statement with its bound values.

use std::borrow::Cow;
use std::fmt;

use bytes::BytesMut;
use postgres_types::{IsNull, ToSql, Type, to_sql_checked};

/// A statement and its values, encoded once so that it can be sent again.
///
/// Values and results must be of built-in types: the driver's lookup of any other costs round
/// trips, and can hang an unnamed statement.
pub(crate) struct Call {
    pub(super) sql: Cow<'static, str>,
    pub(super) types: Vec<Type>,
    pub(super) values: Vec<Parameter>,
}

impl Call {
    pub fn new(sql: impl Into<Cow<'static, str>>) -> Self {
        Self { sql: sql.into(), types: Vec::new(), values: Vec::new() }
    }

    /// Binds the next parameter.
    pub fn bind(mut self, ty: Type, value: impl ToSql) -> Self {
        let mut bytes = BytesMut::new();
        self.values.push(Parameter(match value.to_sql_checked(&ty, &mut bytes) {
            Ok(IsNull::No) => Ok(Some(bytes)),
            Ok(IsNull::Yes) => Ok(None),
            Err(error) => Err(error.to_string()),
        }));
        self.types.push(ty);
        self
    }

    /// The bytes of its values.
    pub(super) fn size(&self) -> usize {
        self.values.iter().flat_map(|value| value.0.iter().flatten()).map(BytesMut::len).sum()
    }

    /// Binds an array.
    pub fn bind_all<T: ToSql>(self, ty: Type, items: impl IntoIterator<Item = T>) -> Self {
        self.bind(ty, items.into_iter().collect::<Vec<_>>())
    }

    /// Binds an array, or null where every item is, which spares the server reading it.
    pub fn bind_sparse<T: ToSql>(self, ty: Type, items: impl Iterator<Item = Option<T>> + Clone) -> Self {
        let any = items.clone().any(|item| item.is_some());
        self.bind(ty, any.then(|| items.collect::<Vec<_>>()))
    }
}

/// A value in Postgres's binary form, or why it has none.
pub(super) struct Parameter(Result<Option<BytesMut>, String>);

impl Parameter {
    /// `None` for null.
    pub fn bytes(&self) -> Result<Option<&[u8]>, &str> {
        self.0.as_ref().map(Option::as_deref).map_err(String::as_str)
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        let Some(bytes) = self.bytes()? else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

// The driver logs parameters with `Debug`.
impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// Statements with no values and no rows.
    Script(&'a str),
    Call(&'a Call),
}

impl Step<'_> {
    pub(super) fn size(&self) -> usize {
        if let Self::Call(call) = self { call.size() } else { 0 }
    }
}
