//! Checks, encodes and fingerprints one write, with no I/O.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use super::action::{Action, Upsert};
use super::adjustment;
use super::receipt::{Keep, Receipt};
use super::target::{Options, Target};
use crate::error::{Error, Result};
use crate::value::{
    Digest, EdgeLabel, Identity, Key, Properties, VertexKey, check_size, encode_object, encode_value, to_object,
};

const MAX_SET_EDGES: usize = 10_000;

/// A write that is ready to be sent, any number of times.
pub(crate) struct Write {
    pub key: Arc<Identity>,
    pub wait: Option<Duration>,
    pub(super) action: Action,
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
        let adjustments = adjustment::to_list(std::mem::take(&mut options.adjustments), &props)?;
        let receipt = Receipt::new(&key, &options, keep, |hasher| {
            hasher.text("upsert").object(&props)?;
            on_create.iter().try_for_each(|props| hasher.object(props).map(drop))?;
            adjustments.iter().try_for_each(|list| hasher.value(list).map(drop))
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
        let upsert = Upsert {
            // A numeric reads as another value than it is sent as.
            props: if props_text.contains("::numeric") { Properties::from_text(&props_text)? } else { props.into() },
            props_text,
            removals: (!removals.is_empty()).then(|| encode_value(&removals.into())).transpose()?,
            creation_text: creation_text.transpose()?,
            adjustments: adjustments.as_ref().map(encode_value).transpose()?,
        };
        Ok(Self::new(key, Action::Upsert(upsert), &options, receipt))
    }

    pub fn delete<K: Into<Key>>(target: Target<K>, keep: Keep) -> Result<Self> {
        Self::without_props(target, Action::Delete, keep)
    }

    pub fn erase(target: Target<VertexKey>, keep: Keep) -> Result<Self> {
        Self::without_props(target, Action::Erase, keep)
    }

    pub fn merge(from: Target<VertexKey>, into: &VertexKey, keep: Keep) -> Result<Self> {
        let (from_label, into) = (&from.key.identity()?.label, into.identity()?.clone());
        into.label.check_graph(&from_label.graph)?;
        if from_label.id != into.label.id {
            return Err(Error::invalid(format!(
                "a {} cannot be merged into a {}: both keys must be of one label",
                from_label.name, into.label.name
            )));
        }
        Self::without_props(from, Action::Merge { into }, keep)
    }

    pub fn set_edges(
        vertex: Target<VertexKey>,
        label: &EdgeLabel,
        ends_and_props: impl IntoIterator<Item = (impl Borrow<VertexKey>, impl Serialize)>,
        keep: Keep,
    ) -> Result<Self> {
        label.0.check_graph(&vertex.key.identity()?.label.graph)?;
        let (mut edges, mut bytes) = (Vec::new(), 0);
        for (end, props) in ends_and_props {
            if edges.len() == MAX_SET_EDGES {
                return Err(Error::invalid("set_edges takes at most 10,000 edges"));
            }
            let props = to_object("the props", &props)?;
            let mut edge = Target::from(label.key_with(&vertex.key, end.borrow(), &props));
            edge.options.replace = vertex.options.replace;
            // If the whole keeps a receipt, each edge's fingerprint goes into it.
            let edge = Self::upsert(edge, &props, keep)?;
            bytes += edge.size();
            check_size(bytes)?;
            edges.push(edge);
        }
        Self::without_props(vertex, Action::SetEdges { label: label.0.clone(), edges }, keep)
    }

    fn without_props<K: Into<Key>>(Target { key, options }: Target<K>, mut action: Action, keep: Keep) -> Result<Self> {
        let key = key.into().identity()?.clone();
        let allowed: &[&str] = match action {
            Action::Merge { .. } => &[],
            Action::SetEdges { .. } => &["replace"],
            _ => &["expect_version", "position"],
        };
        if let Some(option) = options.names().find(|name| !allowed.contains(name)) {
            let allowed = [&["request", "wait"], allowed].concat().join(", ");
            return Err(Error::invalid(format!("this call takes only the options {allowed}, and not {option}")));
        }
        if keep == Keep::Receipt && options.request.is_none() {
            return Err(Error::invalid("this _once call needs a request id: pass key.request(id)"));
        }
        let receipt = Receipt::new(&key, &options, keep, |hasher| {
            action.hash_into(hasher);
            Ok(())
        })?;
        if let Action::SetEdges { edges, .. } = &mut action {
            edges.iter_mut().for_each(|edge| edge.receipt = None);
        }
        Ok(Self::new(key, action, &options, receipt))
    }

    fn new(key: Arc<Identity>, action: Action, options: &Options, receipt: Option<Receipt>) -> Self {
        Self {
            key,
            wait: options.wait,
            action,
            receipt,
            replaces: options.replaces(),
            first_write_wins: options.first_write_wins,
            creates_endpoints: options.create_endpoints,
            expected_version: options.expected_version,
            position: options.position,
        }
    }

    pub(super) fn upsert_part(&self) -> Option<&Upsert> {
        if let Action::Upsert(upsert) = &self.action { Some(upsert) } else { None }
    }

    /// Its key, and the one that it merges into.
    pub(super) fn subjects(&self) -> impl Iterator<Item = &Identity> {
        [&*self.key].into_iter().chain(self.action.merge_target())
    }

    /// Those of all the entities that it names, with the ends of the edges that it upserts.
    pub fn claims(&self) -> impl Iterator<Item = Digest> {
        let upserts = self.action.edges().iter().chain(self.upsert_part().map(|_| self));
        let upserted = upserts.flat_map(|write| write.key.endpoints().iter().chain([&write.key])).map(|key| &**key);
        let subjects = self.subjects().filter(|_| self.upsert_part().is_none());
        subjects.chain(upserted).map(|key| key.claim)
    }

    pub fn keeps_receipt(&self) -> bool {
        self.receipt.is_some()
    }

    /// Its props, if it is an upsert that only merges them in.
    pub(super) fn props_to_merge(&self) -> Option<&str> {
        let Upsert { props_text, removals: None, creation_text: None, adjustments: None, .. } = self.upsert_part()?
        else {
            return None;
        };
        let has_options =
            self.replaces || self.first_write_wins || self.creates_endpoints || self.expected_version.is_some();
        (!has_options).then_some(props_text)
    }

    /// Roughly its bytes on the wire.
    pub fn size(&self) -> usize {
        let content = match &self.action {
            Action::Upsert(Upsert { props_text, removals, creation_text, adjustments, .. }) => {
                [removals, creation_text, adjustments].into_iter().flatten().chain([props_text]).map(String::len).sum()
            }
            Action::SetEdges { edges, .. } => edges.iter().map(Self::size).sum(),
            Action::Delete | Action::Erase | Action::Merge { .. } => 0,
        };
        content + self.key.endpoints().iter().chain([&self.key]).map(|key| key.text.len()).sum::<usize>()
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
