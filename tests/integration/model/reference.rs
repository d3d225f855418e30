//! Random operations, and a model of them that is too simple to be wrong.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use graph_once::{ErrorKind, Outcome};
use serde_json::{Map, Value, json};

pub type Props = Map<String, Value>;
/// A label's place in `Labels`, and the key.
pub type Vertex = (usize, i64);
/// Outcome, version, properties and whether it was replayed.
pub type Response = (Outcome, i64, Props, bool);

pub const UNDIRECTED: usize = 1;
pub const KEYED: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Entity {
    Vertex(Vertex),
    Edge { label: usize, from: Vertex, to: Vertex, key: i64 },
}

impl Entity {
    fn stored_form(self) -> Self {
        match self {
            Self::Edge { label: UNDIRECTED, from, to, key } => {
                Self::Edge { label: UNDIRECTED, from: from.min(to), to: from.max(to), key }
            }
            entity => entity,
        }
    }

    pub fn key_props(self) -> Props {
        match self {
            Self::Vertex((_, key)) | Self::Edge { label: KEYED, key, .. } => {
                Props::from_iter([("k".into(), key.into())])
            }
            Self::Edge { .. } => Props::new(),
        }
    }

    fn endpoints(self) -> Vec<Self> {
        match self {
            Self::Vertex(_) => Vec::new(),
            Self::Edge { from, to, .. } => vec![Self::Vertex(from), Self::Vertex(to)],
        }
    }
}

/// All that a fingerprint covers. No props: a delete.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub props: Option<Props>,
    pub on_create: Option<Props>,
    pub replace: bool,
    pub first_write_wins: bool,
    pub create_endpoints: bool,
    pub expected_version: Option<i64>,
    pub position: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub entity: Entity,
    pub content: Content,
    pub is_once: bool,
    pub request: Option<u8>,
}

pub fn any_operation(rng: &mut Rng, step: i64) -> Operation {
    let vertex = |rng: &mut Rng| (rng.usize(..2), rng.i64(0..2));
    let props = |rng: &mut Rng| -> Props {
        let values = [json!(null), json!(1), json!(1.0), json!("x")];
        (0..rng.u8(..3)).map(|_| (rng.char('a'..='c').into(), rng.choice(&values).unwrap().clone())).collect()
    };
    let (is_edge, label) = (rng.bool(), rng.usize(..3));
    let entity = match is_edge {
        true => Entity::Edge {
            label,
            from: vertex(rng),
            to: vertex(rng),
            key: if label == KEYED { rng.i64(0..2) } else { 0 },
        },
        false => Entity::Vertex(vertex(rng)),
    };
    let rarely = |rng: &mut Rng| rng.u8(..7) == 0;
    let mut content = Content {
        expected_version: rarely(rng).then(|| rng.i64(0..4)),
        position: (rarely(rng) && rng.bool()).then(|| step / 20 + rng.i64(0..3)),
        ..Content::default()
    };
    if rng.u8(..5) > 0 {
        content.props = Some(props(rng));
        content.on_create = rarely(rng).then(|| props(rng));
        content.replace = rarely(rng) || content.position.is_some();
        content.first_write_wins = rarely(rng);
        content.create_endpoints = is_edge && rng.bool();
    }
    let is_once = rng.u8(..3) == 0;
    let request = (is_once && (content.props.is_none() || rng.bool())).then(|| (step / 40) as u8 + rng.u8(..2));
    Operation { entity, content, is_once, request }
}

#[derive(Clone, Default)]
pub struct State {
    pub props: Option<Props>,
    pub version: i64,
    pub position: Option<i64>,
    pub is_stub: bool,
}

#[derive(Clone, Default)]
pub struct Model {
    pub entities: BTreeMap<Entity, State>,
    receipts: HashMap<(Entity, Option<u8>), (Content, Response)>,
}

impl Model {
    fn state(&mut self, entity: Entity) -> &mut State {
        self.entities.entry(entity).or_default()
    }

    pub fn apply(&mut self, operation: &Operation) -> Result<Response, ErrorKind> {
        let (entity, content) = (operation.entity.stored_form(), &operation.content);
        match self.receipts.get(&(entity, operation.request)).filter(|_| operation.is_once) {
            Some((first, _)) if first != content => return Err(ErrorKind::KeyReused),
            Some((_, (outcome, version, props, _))) => return Ok((*outcome, *version, props.clone(), true)),
            None => {}
        }
        let outcome = self.decide(entity, content)?;
        let State { props, version, .. } = self.state(entity).clone();
        let version = if props.is_some() || outcome == Outcome::Deleted { version } else { 0 };
        let response = (outcome, version, props.clone().unwrap_or_default(), false);
        if operation.is_once && (operation.request.is_some() || props.is_some()) {
            self.receipts.insert((entity, operation.request), (content.clone(), response.clone()));
        }
        Ok(response)
    }

    fn decide(&mut self, entity: Entity, content: &Content) -> Result<Outcome, ErrorKind> {
        let before = self.state(entity).clone();
        if content.position.zip(before.position).is_some_and(|(new, last)| new <= last) {
            return Ok(Outcome::Stale);
        }
        let mut missing = entity.endpoints();
        missing.retain(|&vertex| content.props.is_some() && self.state(vertex).props.is_none());
        missing.dedup();
        if missing.iter().any(|&vertex| !content.create_endpoints || self.state(vertex).position.is_some()) {
            return Err(ErrorKind::MissingEndpoint);
        }
        if content
            .expected_version
            .is_some_and(|version| version != before.props.as_ref().map_or(0, |_| before.version))
        {
            return Err(ErrorKind::VersionConflict);
        }
        for vertex in missing {
            self.set(vertex, Some(vertex.key_props()));
            self.state(vertex).is_stub = true;
        }
        let is_new = before.props.is_none() || before.is_stub;
        let after = content.props.as_ref().map(|props| match &before.props {
            Some(stored) if content.first_write_wins && !is_new => stored.clone(),
            stored => {
                let layers =
                    [stored.clone().filter(|_| !content.replace), content.on_create.clone().filter(|_| is_new)];
                let mut all: Props =
                    layers.into_iter().flatten().flatten().chain(props.clone()).chain(entity.key_props()).collect();
                all.retain(|_, value| !value.is_null());
                all
            }
        });
        let state = self.state(entity);
        (state.position, state.is_stub) = (content.position.or(before.position), false);
        Ok(self.set(entity, after))
    }

    fn set(&mut self, entity: Entity, after: Option<Props>) -> Outcome {
        let state = self.state(entity);
        let outcome = match (&state.props, &after) {
            (None, None) => return Outcome::Absent,
            (before, after) if before == after => return Outcome::Unchanged,
            (None, _) => Outcome::Created,
            (_, None) => Outcome::Deleted,
            _ => Outcome::Updated,
        };
        (state.props, state.version) = (after, state.version + 1);
        if outcome == Outcome::Deleted {
            self.receipts.remove(&(entity, None));
            let edges: Vec<_> =
                self.entities.keys().filter(|edge| edge.endpoints().contains(&entity)).copied().collect();
            for edge in edges {
                self.set(edge, None);
            }
        }
        outcome
    }
}
