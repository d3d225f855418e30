//! Checks, encodes and fingerprints one write, with no I/O.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use super::target::{Options, Target};
use crate::error::{Error, Result};
use crate::value::{Digest, Hasher, Identity, Key, Properties, encode_object, encode_value, name, to_object};

/// Whether a write is one of the `_once` forms.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Receipt,
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub key: Digest,
    pub fingerprint: Digest,
}

pub(super) struct Upsert {
    /// The props with the key and without nulls.
    pub props: Properties,
    pub props_text: String,
    /// The names that were set to null, as a list.
    pub removals: Option<String>,
    /// What a new entity gets, where that is not `props`.
    pub creation_text: Option<String>,
}

/// A write that is ready to be sent, any number of times.
pub(crate) struct Write {
    pub key: Arc<Identity>,
    pub wait: Option<Duration>,
    /// `None` for a delete.
    pub(super) upsert: Option<Upsert>,
    pub(super) receipt: Option<Receipt>,
    pub(super) replaces: bool,
    pub(super) first_write_wins: bool,
    pub(super) creates_endpoints: bool,
    pub(super) expected_version: Option<i64>,
    pub(super) position: Option<i64>,
}

impl Write {
    pub fn upsert<K: Into<Key>>(target: Target<K>, props: &impl Serialize, keep: Keep) -> Result<Self> {
        let Target { key, mut options } = target;
        let key = key.into().identity()?.clone();
        let mut props = with_key(&key, to_object("the props", props)?)?;
        let on_create = options.on_create.take().map(|props| with_key(&key, props?)).transpose()?;
        let mut write = Self::new(key, &options, keep, |hasher| {
            hasher.text("upsert").object(&props)?;
            on_create.iter().try_for_each(|props| hasher.object(props).map(drop))
        })?;

        let creation_text = on_create.map(|mut all| {
            all.extend(props.clone());
            all.retain(|_, value| !value.is_null());
            encode_object(&all)
        });
        let removals: Vec<Value> =
            props.iter().filter(|(_, it)| it.is_null()).map(|(name, _)| name.as_str().into()).collect();
        props.retain(|_, value| !value.is_null());
        let props_text = encode_object(&props)?;
        write.upsert = Some(Upsert {
            // A numeric reads as another value than it is sent as.
            props: if props_text.contains("::numeric") { Properties::from_text(&props_text)? } else { props.into() },
            props_text,
            removals: (!removals.is_empty()).then(|| encode_value(&removals.into())).transpose()?,
            creation_text: creation_text.transpose()?,
        });
        Ok(write)
    }

    pub fn delete<K: Into<Key>>(target: Target<K>, keep: Keep) -> Result<Self> {
        let Target { key, options } = target;
        if options.replace || options.first_write_wins || options.create_endpoints || options.on_create.is_some() {
            return Err(Error::invalid("a delete takes only the options request, expect_version, position and wait"));
        }
        if keep == Keep::Receipt && options.request.is_none() {
            return Err(Error::invalid("a _once delete needs a request id: pass key.request(id)"));
        }
        Self::new(key.into().identity()?.clone(), &options, keep, |hasher| {
            hasher.text("delete");
            Ok(())
        })
    }

    fn new(
        key: Arc<Identity>,
        options: &Options,
        keep: Keep,
        hash_content: impl FnOnce(&mut Hasher) -> Result<()>,
    ) -> Result<Self> {
        let &Options { replace, first_write_wins, create_endpoints, expected_version, position, wait, .. } = options;
        let replaces = replace || position.is_some();
        let receipt_key = match (&options.request, keep) {
            (None, Keep::Nothing) => None,
            (None, Keep::Receipt) => Some(key.claim),
            (Some(request), Keep::Receipt) => {
                name::check_id("a request id", request)?;
                Some(Hasher::new("request/1").digest(key.claim).text(request).finish())
            }
            (Some(_), Keep::Nothing) => {
                return Err(Error::invalid(
                    "this call keeps no receipt, so its request id would do nothing: use its _once form",
                ));
            }
        };
        let receipt = receipt_key.map(|key| {
            let mut hasher = Hasher::new("write/1");
            // The stored format has these two as the bits of one number.
            hasher.integer(Some(i64::from(replaces) | i64::from(first_write_wins) << 1));
            hasher.integer(Some(create_endpoints.into()));
            hash_content(hasher.integer(expected_version).integer(position))?;
            Ok::<_, Error>(Receipt { key, fingerprint: hasher.finish() })
        });
        let receipt = receipt.transpose()?;
        Ok(Self {
            key,
            wait,
            upsert: None,
            receipt,
            replaces,
            first_write_wins,
            creates_endpoints: create_endpoints,
            expected_version,
            position,
        })
    }

    /// Its props, if it is an upsert that only merges them in.
    pub(super) fn props_to_merge(&self) -> Option<&str> {
        let Upsert { props_text, removals: None, creation_text: None, .. } = self.upsert.as_ref()? else { return None };
        let has_options =
            self.replaces || self.first_write_wins || self.creates_endpoints || self.expected_version.is_some();
        (!has_options).then_some(props_text)
    }

    /// Roughly its bytes on the wire.
    pub fn size(&self) -> usize {
        let texts =
            self.upsert.iter().flat_map(|it| [Some(&it.props_text), it.removals.as_ref(), it.creation_text.as_ref()]);
        let keys = self.key.endpoints().iter().chain([&self.key]).map(|key| &key.text);
        texts.flatten().chain(keys).map(String::len).sum()
    }
}

/// Whether running some writes again, after they have committed, would only replay.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repeat {
    lacks_receipt: bool,
    has_key_receipt: bool,
    has_delete: bool,
}

impl Repeat {
    pub fn of(writes: &[&Write]) -> Self {
        let mut repeat = Self::default();
        repeat.add(writes, false);
        repeat
    }

    /// `is_covered` says that a `once` block's receipt stands for them.
    pub fn add(&mut self, writes: &[&Write], is_covered: bool) {
        for write in writes {
            self.lacks_receipt |= !is_covered && write.receipt.is_none();
            self.has_key_receipt |= !is_covered && write.receipt.is_some_and(|receipt| receipt.key == write.key.claim);
            self.has_delete |= write.upsert.is_none();
        }
    }

    /// Adds a statement that keeps no receipt of its own.
    pub fn add_other(&mut self, is_covered: bool) {
        self.lacks_receipt |= !is_covered;
    }

    /// A receipt without a request id goes with its entity, which one of the deletes may have taken.
    pub fn is_safe(self) -> bool {
        !(self.lacks_receipt || (self.has_key_receipt && self.has_delete))
    }
}

fn with_key(key: &Identity, mut props: Map<String, Value>) -> Result<Map<String, Value>> {
    for (name, value) in key.label.key_names.iter().zip(&key.values) {
        if props.insert(name.clone(), value.clone()).is_some_and(|given| given != *value) {
            return Err(Error::invalid(format!(
                "the props give {name:?} another value than the key of {} does: leave it out, or write to the other key",
                key.label.name
            )));
        }
    }
    props.sort_keys();
    Ok(props)
}
