//! A model of the operations that is too simple to be wrong.

use std::collections::{BTreeMap, HashMap};

use graph_once::{ErrorKind, Outcome};
use serde_json::{Value, json};

use super::operation::{Action, Content, Entity, Operation, Props, Response, UNDIRECTED, Vertex};

#[derive(Clone, Default)]
pub struct State {
    pub props: Option<Props>,
    pub version: i64,
    position: Option<i64>,
    is_stub: bool,
    /// A new one for each time that it is created.
    id: u64,
}

#[derive(Clone)]
struct Receipt {
    content: Content,
    response: Response,
    /// The vertices whose erasure reaches it, by key and by id.
    keys: Vec<Entity>,
    ids: Vec<u64>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub entities: BTreeMap<Entity, State>,
    /// Whether no two vertices of one label may have the same `c`.
    pub has_unique_key: bool,
    /// How often a row trigger would have fired.
    pub row_changes: i64,
    receipts: HashMap<(Entity, Option<u8>), Receipt>,
    /// The key that each vertex was merged into.
    former_ids: HashMap<u64, Entity>,
    last_id: u64,
}

impl Model {
    fn state(&mut self, entity: Entity) -> &mut State {
        self.entities.entry(entity).or_default()
    }

    pub fn live(&self) -> impl Iterator<Item = (Entity, &Props, i64)> {
        self.entities.iter().filter_map(|(&entity, state)| Some((entity, state.props.as_ref()?, state.version)))
    }

    fn edges_at(&self, vertex: Entity) -> Vec<Entity> {
        self.live().map(|(entity, ..)| entity).filter(|edge| edge.endpoints().contains(&vertex)).collect()
    }

    pub fn apply(&mut self, operation: &Operation) -> Result<Response, ErrorKind> {
        let (entity, content) = (operation.entity.stored_form(), &operation.content);
        match self.receipts.get(&(entity, operation.request)).filter(|_| operation.is_once) {
            Some(Receipt { content: first, response: (outcome, version, props, _), .. }) if first == content => {
                return Ok((*outcome, *version, props.clone(), true));
            }
            Some(receipt) if operation.request.is_some() || receipt.response.0 != Outcome::Erased => {
                return Err(ErrorKind::KeyReused);
            }
            _ => {}
        }
        let mut next = self.clone();
        let (subject, response) = next.respond(entity, content)?;
        if next.has_clash() {
            return Err(ErrorKind::NotUnique);
        }
        *self = next;
        if operation.is_once && (operation.request.is_some() || response.1 > 0) {
            let written = if subject.endpoints().is_empty() { vec![subject] } else { subject.endpoints() };
            let ids = written.iter().map(|&vertex| self.state(vertex).id).collect();
            let keys = written.into_iter().chain([entity]).collect();
            let receipt = Receipt { content: content.clone(), response: response.clone(), keys, ids };
            self.receipts.insert((entity, operation.request), receipt);
        }
        Ok(response)
    }

    /// With the entity that the response is about.
    fn respond(&mut self, entity: Entity, content: &Content) -> Result<(Entity, Response), ErrorKind> {
        let (subject, outcome) = match &content.action {
            Action::MergeInto(into) => (Entity::Vertex(*into), self.merge(entity, Entity::Vertex(*into))),
            Action::SetEdges { label, edges } => (entity, self.set_edges(entity, *label, edges, content.replace)?),
            Action::Delete | Action::Erase => (entity, self.decide(entity, content)?),
        };
        let State { props, version, .. } = self.state(subject).clone();
        let has_entity = outcome != Outcome::Absent && (props.is_some() || outcome == Outcome::Deleted);
        let props = props.filter(|_| has_entity && !matches!(content.action, Action::SetEdges { .. }));
        Ok((subject, (outcome, if has_entity { version } else { 0 }, props.unwrap_or_default(), false)))
    }

    fn has_clash(&self) -> bool {
        let value = |vertex: Vertex| self.entities.get(&Entity::Vertex(vertex))?.props.as_ref()?.get("c");
        self.has_unique_key && (0..2).any(|label| value((label, 0)).is_some() && value((label, 0)) == value((label, 1)))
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
        if content.action == Action::Erase {
            self.erase_receipts(entity);
        }
        let after = content.props.as_ref().map(|props| props_after(entity, &before, content, props)).transpose()?;
        let state = self.state(entity);
        (state.position, state.is_stub) = (content.position.or(before.position), false);
        Ok(self.set(entity, after))
    }

    fn erase_receipts(&mut self, vertex: Entity) {
        let mut ids: Vec<_> = self.former_ids.extract_if(|_, into| *into == vertex).map(|(id, _)| id).collect();
        let state = self.state(vertex);
        ids.extend(state.props.is_some().then_some(state.id));
        for Receipt { response, keys, ids: own_ids, .. } in self.receipts.values_mut() {
            let is_named = keys.contains(&vertex) || own_ids.iter().any(|id| ids.contains(id));
            if is_named && response.1 > 0 && response.0 != Outcome::Deleted {
                (response.0, response.2) = (Outcome::Erased, Props::new());
            }
        }
    }

    fn set_edges(
        &mut self,
        vertex: Entity,
        label: usize,
        edges: &[(Entity, Props)],
        replace: bool,
    ) -> Result<Outcome, ErrorKind> {
        if edges.is_empty() && self.state(vertex).props.is_none() {
            return Ok(Outcome::Absent);
        }
        let changes_before = self.row_changes;
        for edge in self.edges_at(vertex) {
            let is_outgoing = label == UNDIRECTED || edge.endpoints()[0] == vertex;
            let is_kept = edges.iter().any(|(kept, _)| kept.stored_form() == edge);
            if matches!(edge, Entity::Edge { label: own, .. } if own == label) && is_outgoing && !is_kept {
                self.set(edge, None);
            }
        }
        for (edge, props) in edges {
            self.decide(edge.stored_form(), &Content { props: Some(props.clone()), replace, ..Content::default() })?;
        }
        Ok(if self.row_changes > changes_before { Outcome::Updated } else { Outcome::Unchanged })
    }

    fn merge(&mut self, from: Entity, into: Entity) -> Outcome {
        let (old, other) = (self.state(from).clone(), self.state(into).clone());
        let Some(mut props) = old.props else { return Outcome::Absent };
        if from == into {
            return Outcome::Unchanged;
        }
        let is_rename = other.props.is_none();
        let mut row_changes = self.row_changes + 1;

        // The edge that moves least comes first, and what is there wins.
        let mut edges = self.edges_at(from);
        edges.sort_by_key(|edge| edge.endpoints().iter().map(|&end| end == from).collect::<Vec<_>>());
        let mut moved = BTreeMap::<Entity, Props>::new();
        for edge in edges {
            let (Entity::Edge { label, from: a, to: b, key }, Entity::Vertex(target)) = (edge, into) else { panic!() };
            let [a, b] = [a, b].map(|end| if Entity::Vertex(end) == from { target } else { end });
            let turned = Entity::Edge { label, from: a, to: b, key };
            row_changes += i64::from(!is_rename || turned != turned.stored_form());
            let mut all = self.state(edge).props.clone().unwrap();
            all.extend(
                moved
                    .remove(&turned.stored_form())
                    .or(self.state(turned.stored_form()).props.clone())
                    .unwrap_or_default(),
            );
            moved.insert(turned.stored_form(), all);
        }
        self.set(from, None);
        props.extend(other.props.unwrap_or_else(|| into.key_props()));
        for (entity, props) in [(into, props)].into_iter().chain(moved) {
            row_changes += i64::from(self.set(entity, Some(props)) == Outcome::Updated);
        }

        let state = self.state(into);
        state.is_stub = old.is_stub && (is_rename || other.is_stub);
        state.id = if is_rename { old.id } else { state.id };
        self.former_ids.values_mut().filter(|key| **key == from).for_each(|key| *key = into);
        self.former_ids.insert(old.id, into);
        self.row_changes = row_changes;
        Outcome::Merged
    }

    fn set(&mut self, entity: Entity, after: Option<Props>) -> Outcome {
        let outcome = match (&self.state(entity).props, &after) {
            (None, None) => return Outcome::Absent,
            (before, after) if before == after => return Outcome::Unchanged,
            (None, _) => Outcome::Created,
            (_, None) => Outcome::Deleted,
            _ => Outcome::Updated,
        };
        (self.row_changes, self.last_id) = (self.row_changes + 1, self.last_id + 1);
        let (new_id, state) = (self.last_id, self.state(entity));
        (state.props, state.version) = (after, state.version + 1);
        if outcome == Outcome::Created {
            state.id = new_id;
        }
        if outcome == Outcome::Deleted {
            state.is_stub = false;
            self.receipts.retain(|name, receipt| *name != (entity, None) || receipt.response.0 == Outcome::Erased);
            for edge in self.edges_at(entity) {
                self.set(edge, None);
            }
        }
        outcome
    }
}

fn props_after(entity: Entity, before: &State, content: &Content, props: &Props) -> Result<Props, ErrorKind> {
    let is_new = before.props.is_none() || before.is_stub;
    if let Some(stored) = before.props.as_ref().filter(|_| content.first_write_wins && !is_new) {
        return Ok(stored.clone());
    }
    let layers = [before.props.clone().filter(|_| !content.replace), content.on_create.clone().filter(|_| is_new)];
    let mut all: Props =
        layers.into_iter().flatten().flatten().chain(props.clone()).chain(entity.key_props()).collect();
    all.retain(|_, value| !value.is_null());
    for (option, name, sent) in &content.adjustments {
        let stored = all.get(name).or(before.props.as_ref().and_then(|stored| stored.get(name)));
        if stored.is_some() || *option != "without" {
            all.insert(name.clone(), adjusted(option, stored, sent).ok_or(ErrorKind::InvalidInput)?);
        }
    }
    Ok(all)
}

/// `None` for a wrong type or an overflow.
fn adjusted(option: &str, stored: Option<&Value>, sent: &Value) -> Option<Value> {
    if let Some(items) = sent.as_array() {
        let mut list = stored.map_or(Some(Vec::new()), |stored| stored.as_array().cloned())?;
        for item in items {
            match option {
                "without" => list.retain(|kept| kept != item),
                _ if !list.contains(item) => list.push(item.clone()),
                _ => {}
            }
        }
        return Some(list.into());
    }
    let Some(stored) = stored else { return Some(sent.clone()) };
    let integers = stored.as_i64().zip(sent.as_i64());
    if option == "add" {
        return match integers {
            Some((stored, sent)) => stored.checked_add(sent).map(Value::from),
            None => Some(json!(stored.as_f64()? + sent.as_f64()?)),
        };
    }
    // A float that has been added to i64::MAX is above it.
    let size = |number: &Value| number.as_i64().map(|it| i128::from(it) * 2).or(Some((number.as_f64()? * 2.0) as i128));
    let order = match sent.as_str() {
        Some(sent) => sent.cmp(stored.as_str()?),
        None => size(sent)?.cmp(&size(stored)?),
    };
    Some(if order.is_ne() && order.is_gt() == (option == "max") { sent } else { stored }.clone())
}
