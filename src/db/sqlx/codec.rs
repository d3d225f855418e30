//! Passes values to and from sqlx in their binary form, so that they need none of its optional types.

use postgres_types::{FromSql, Type};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgRow, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Row, ValueRef};

use crate::db::call::{Call, Parameter};
use crate::error::{Error, Result};

struct Argument<'a>(&'a Type, &'a Parameter);

impl Encode<'_, Postgres> for Argument<'_> {
    fn encode_by_ref(&self, out: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let Some(bytes) = self.1.bytes()? else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.0.oid())))
    }
}

/// sqlx asks for this, and then goes by `produces`.
impl sqlx::Type<Postgres> for Argument<'_> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(Type::UNKNOWN.oid()))
    }
}

pub(super) fn arguments(call: &Call) -> sqlx::Result<PgArguments> {
    let mut arguments = PgArguments::default();
    arguments.reserve(call.values.len(), call.size());
    for (ty, value) in call.types.iter().zip(&call.values) {
        arguments.add(Argument(ty, value)).map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

pub(in crate::db) fn read_column<'a, T: FromSql<'a>>(row: &'a PgRow, place: usize) -> Result<T> {
    let unreadable = |reason: BoxDynError| Error::decode(format!("column {place} cannot be read: {reason}"));
    let value = row.try_get_raw(place)?;
    let ty = value.type_info().oid().and_then(|Oid(oid)| Type::from_oid(oid)).filter(T::accepts);
    let ty = ty.ok_or_else(|| unreadable(format!("its type is {}", value.type_info()).into()))?;
    let bytes = if value.is_null() { None } else { Some(value.as_bytes().map_err(unreadable)?) };
    T::from_sql_nullable(&ty, bytes).map_err(unreadable)
}
