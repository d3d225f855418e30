//! Random operations.

use fastrand::Rng;
use graph_once::Outcome;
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
    pub fn stored_form(self) -> Self {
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

    pub fn with_key(self, props: &Props) -> Props {
        props.clone().into_iter().chain(self.key_props()).collect()
    }

    pub fn endpoints(self) -> Vec<Self> {
        match self {
            Self::Vertex(_) => Vec::new(),
            Self::Edge { from, to, .. } => vec![Self::Vertex(from), Self::Vertex(to)],
        }
    }
}

/// What a write with no props does.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Delete,
    Erase,
    MergeInto(Vertex),
    SetEdges {
        label: usize,
        edges: Vec<(Entity, Props)>,
    },
}

/// The option's name, the property and the value.
pub type Adjustment = (&'static str, String, Value);

/// All that a fingerprint covers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub props: Option<Props>,
    pub action: Action,
    pub adjustments: Vec<Adjustment>,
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

impl Operation {
    /// Has some upserts also write one and the same `c`, and their repeats likewise.
    pub fn compete_for_unique_value(&mut self) {
        let Content { props, adjustments, .. } = &mut self.content;
        if let Some(props) = props.as_mut().filter(|props| props.contains_key("a") && adjustments.is_empty()) {
            props.insert("c".into(), "x".into());
        }
    }

    pub fn plain(entity: Entity, props: Option<Props>) -> Self {
        Self { entity, content: Content { props, ..Content::default() }, is_once: false, request: None }
    }
}

fn any_vertex(rng: &mut Rng) -> Vertex {
    (rng.usize(..2), rng.i64(0..2))
}

pub fn any_props(rng: &mut Rng) -> Props {
    let values = [json!(null), json!(1), json!(1.0), json!("x")];
    (0..rng.u8(..3)).map(|_| (rng.char('a'..='c').into(), rng.choice(&values).unwrap().clone())).collect()
}

fn any_edge(rng: &mut Rng, label: usize, from: Vertex) -> Entity {
    Entity::Edge { label, from, to: any_vertex(rng), key: if label == KEYED { rng.i64(0..2) } else { 0 } }
}

/// Mostly on properties that only adjustments write, so that most have the right type.
fn any_adjustments(rng: &mut Rng, props: &Props) -> Vec<Adjustment> {
    let numbers = [json!(1), json!(-2), json!(0.5), json!(i64::MAX)];
    let lists = [json!([]), json!([1]), json!(["x"]), json!([1.0, "x", 1.0]), json!([[1], null, {"a": 1}])];
    let mut adjustments = Vec::new();
    for options in [["add", "max", "min"], ["union", "union", "without"]] {
        let (option, is_list) = (rng.choice(options).unwrap(), options[0] == "union");
        let name = if rng.u8(..5) == 0 {
            rng.char('a'..='c')
        } else if is_list {
            'l'
        } else {
            'n'
        }
        .to_string();
        let value = match option {
            "max" | "min" if name != "n" => json!(rng.choice(["w", "y"])),
            _ => rng.choice(if is_list { &lists[..] } else { &numbers }).unwrap().clone(),
        };
        if rng.u8(..3) > 0 && !props.contains_key(&name) && adjustments.iter().all(|(_, taken, _)| *taken != name) {
            adjustments.push((option, name, value));
        }
    }
    adjustments
}

fn any_compound(rng: &mut Rng, vertex: Vertex) -> Content {
    if rng.bool() {
        return Content { action: Action::MergeInto((vertex.0, rng.i64(0..2))), ..Content::default() };
    }
    let label = rng.usize(..3);
    let mut edges: Vec<_> = (0..rng.u8(..4)).map(|_| (any_edge(rng, label, vertex), any_props(rng))).collect();
    // A repeat may list them in any order.
    edges.sort_by_key(|(edge, _)| *edge);
    Content { action: Action::SetEdges { label, edges }, replace: rng.u8(..3) == 0, ..Content::default() }
}

pub fn any_operation(rng: &mut Rng, step: i64) -> Operation {
    let (is_edge, label, vertex) = (rng.bool(), rng.usize(..3), any_vertex(rng));
    let entity = if is_edge { any_edge(rng, label, vertex) } else { Entity::Vertex(vertex) };
    let rarely = |rng: &mut Rng| rng.u8(..7) == 0;
    let mut content = Content {
        expected_version: rarely(rng).then(|| rng.i64(0..4)),
        position: (rng.u8(..9) == 0).then(|| step / 40 + rng.i64(0..3)),
        ..Content::default()
    };
    if !is_edge && rng.u8(..4) == 0 {
        content = any_compound(rng, vertex);
    } else if rng.u8(..6) > 0 {
        let props = any_props(rng);
        content.adjustments = if rng.u8(..3) == 0 { any_adjustments(rng, &props) } else { Vec::new() };
        content.props = Some(props);
        content.on_create = rarely(rng).then(|| any_props(rng));
        content.replace = rarely(rng) || content.position.is_some();
        content.first_write_wins = rarely(rng);
        content.create_endpoints = is_edge && rng.bool();
    } else if !is_edge && rng.bool() {
        content.action = Action::Erase;
    }
    let is_once = rng.u8(..3) == 0;
    let request = (is_once && (content.props.is_none() || rng.bool())).then(|| (step / 40) as u8 + rng.u8(..2));
    Operation { entity, content, is_once, request }
}
