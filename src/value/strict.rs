//! A serializer in front of serde_json's, which would turn NaN into null and recurse without bound.

use std::cell::Cell;

use serde::ser::{self, Error as _, Serialize, Serializer};

use super::{MAX_DEPTH, MAX_VALUE_BYTES};

pub(super) const TOO_LARGE: &str = "it is past the limit of 16 MiB; split it, or store it outside the graph";

pub(super) fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} deep; flatten it")
}

/// A value or a serializer, within `depth` lists and objects.
pub(super) struct Strict<'a, T> {
    inner: T,
    depth: usize,
    /// The least bytes that the text so far will take. It stops a huge value before that is copied.
    size: &'a Cell<usize>,
}

impl<'a, T> Strict<'a, T> {
    pub(super) fn new(inner: T, size: &'a Cell<usize>) -> Self {
        Self { inner, depth: 0, size }
    }

    fn wrap<U>(&self, inner: U) -> Strict<'a, U> {
        Strict { inner, depth: self.depth, size: self.size }
    }

    fn check_room<E: ser::Error>(&self, bytes: usize) -> Result<(), E> {
        if self.size.get().saturating_add(bytes) > MAX_VALUE_BYTES { Err(E::custom(TOO_LARGE)) } else { Ok(()) }
    }

    fn grow<E: ser::Error>(&self, bytes: usize) -> Result<(), E> {
        self.check_room(bytes).map(|()| self.size.set(self.size.get() + bytes))
    }
}

impl<T: Serialize + ?Sized> Serialize for Strict<'_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // `to_json` checks the exact limit. The slack covers wrappers that leave no trace in JSON.
        if self.depth > MAX_DEPTH + 1 {
            return Err(S::Error::custom(too_deep()));
        }
        self.inner.serialize(self.wrap(serializer))
    }
}

macro_rules! scalars {
    ($($method:ident($($arg:ident: $type:ty),*))*) => {$(
        fn $method(self, $($arg: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($arg),*)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($arg:ident: $type:ty),*) + $levels:literal)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($arg: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.inner.$method($($arg,)* &Strict { inner: value, depth: self.depth + $levels, size: self.size })
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($arg:ident: $type:ty),*) -> $state:ident)*) => {$(
        type $state = Strict<'a, S::$state>;

        fn $method(self, $($arg: $type),*) -> Result<Self::$state, S::Error> {
            Ok(Strict { inner: self.inner.$method($($arg),*)?, depth: self.depth + 1, size: self.size })
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Strict<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    // Widened here, because how serde_json widens depends on its features.
    fn serialize_f32(self, value: f32) -> Result<S::Ok, S::Error> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<S::Ok, S::Error> {
        if !value.is_finite() {
            return Err(S::Error::custom("a number is NaN or infinite; leave it out or send it as text"));
        }
        self.inner.serialize_f64(value)
    }

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        self.grow(text.len()).and_then(|()| self.inner.serialize_str(text))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        self.grow(bytes.len()).and_then(|()| self.inner.serialize_bytes(bytes))
    }

    type SerializeSeq = Strict<'a, S::SerializeSeq>;

    // serde_json makes room for the whole length at once.
    fn serialize_seq(self, len: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        self.check_room(len.unwrap_or(0).saturating_mul(2))?;
        Ok(Strict { inner: self.inner.serialize_seq(len)?, depth: self.depth + 1, size: self.size })
    }

    scalars! {
        serialize_bool(v: bool) serialize_char(v: char)
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64) serialize_i128(v: i128)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64) serialize_u128(v: u128)
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    wrappers! {
        serialize_some() + 0
        serialize_newtype_struct(name: Name) + 0
        serialize_newtype_variant(name: Name, index: u32, variant: Name) + 1
    }

    containers! {
        serialize_tuple(len: usize) -> SerializeTuple
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant
        serialize_map(len: Option<usize>) -> SerializeMap
        serialize_struct(name: Name, len: usize) -> SerializeStruct
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant
    }
}

macro_rules! members {
    ($($state:ident { $($method:ident($($arg:ident: $type:ty)?))+ })*) => {$(
        impl<S: ser::$state> ser::$state for Strict<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($arg: $type,)? value: &T) -> Result<(), S::Error> {
                // A member and the sign after it. A quoted name counts the same.
                self.grow(2)?;
                let value = self.wrap(value);
                self.inner.$method($($arg,)? &value)
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name: Name) }
    SerializeStructVariant { serialize_field(name: Name) }
}
