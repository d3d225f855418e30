//! What a statement returned, from whichever driver.

use std::fmt::Display;

use postgres_types::FromSql;

use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Rows(pub Vec<Row>);

impl Rows {
    pub fn first(&self) -> Result<&Row> {
        self.0.first().ok_or_else(|| Error::decode("the server sent no row where one was due"))
    }

    /// The first column of the first row.
    pub fn value<'a, T: FromSql<'a>>(&'a self) -> Result<T> {
        self.first()?.try_get(0)
    }
}

pub(crate) enum Row {
    Postgres(tokio_postgres::Row),
    #[cfg(feature = "sqlx")]
    Sqlx(sqlx::postgres::PgRow),
}

/// A column's place from 0, or its name.
pub(crate) trait ColumnIndex: tokio_postgres::row::RowIndex + Display {
    #[cfg(feature = "sqlx")]
    fn place_in(&self, row: &sqlx::postgres::PgRow) -> sqlx::Result<usize>;
}

impl ColumnIndex for usize {
    #[cfg(feature = "sqlx")]
    fn place_in(&self, _: &sqlx::postgres::PgRow) -> sqlx::Result<usize> {
        Ok(*self)
    }
}

impl ColumnIndex for &str {
    #[cfg(feature = "sqlx")]
    fn place_in(&self, row: &sqlx::postgres::PgRow) -> sqlx::Result<usize> {
        sqlx::ColumnIndex::index(self, row)
    }
}

impl Row {
    pub fn try_get<'a, I: ColumnIndex, T: FromSql<'a>>(&'a self, column: I) -> Result<T> {
        match self {
            Self::Postgres(row) => Ok(row.try_get(column)?),
            #[cfg(feature = "sqlx")]
            Self::Sqlx(row) => super::sqlx::read_column(row, column.place_in(row)?),
        }
    }
}
