//! Holds the graph and the log against what each client was told.

use std::collections::{BTreeMap, BTreeSet};

use graph_once::Graph;
use serde::de::DeserializeOwned;

use crate::fleet::Journal;
use crate::operation::{KEYS, Operation, Told};

async fn read<T: DeserializeOwned + Ord>(graph: &Graph, query: &str) -> Vec<T> {
    sorted(graph.cypher(query, ()).await.unwrap().iter().map(|row| row.get(0).unwrap()))
}

async fn texts(graph: &Graph, sql: &str) -> Vec<String> {
    sorted(graph.transact(async |tx| tx.sql().query(sql, &[]).await).await.unwrap().iter().map(|row| row.get(0)))
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Adds a violation for each item that is found more or less often than it is due.
fn compare<T: Ord + std::fmt::Debug>(
    violations: &mut Vec<String>,
    what: &str,
    found: Vec<T>,
    due: impl IntoIterator<Item = T>,
) {
    let mut surplus = BTreeMap::new();
    for (item, count) in found.into_iter().map(|item| (item, 1)).chain(due.into_iter().map(|item| (item, -1))) {
        *surplus.entry(item).or_insert(0) += count;
    }
    violations.extend(
        surplus.iter().filter(|(_, count)| **count != 0).map(|(item, count)| format!("{what}: {item:?} {count:+}")),
    );
}

pub async fn violations(graph: &Graph, journal: &Journal) -> Vec<String> {
    let (mut counts, mut versions) = (vec![Vec::new(); KEYS as usize], vec![Vec::new(); KEYS as usize]);
    let (mut created, mut deleted, mut links, mut counted) = (BTreeSet::new(), Vec::new(), Vec::new(), Vec::new());
    let mut all = Vec::new();
    for (&id, &told) in journal {
        let op = format!("op{id}");
        match (Operation::of(id), told) {
            (Operation::Count(k), Told::Counted(n)) => {
                counts[k as usize].push(n);
                counted.push(op);
            }
            (Operation::Register(k), Told::Version(version)) => versions[k as usize].push((version, op)),
            (Operation::Create(k), Told::Vertex(vertex)) => _ = created.insert((k, vertex)),
            (Operation::Delete(k), Told::Deleted(vertex)) => deleted.extend(vertex.map(|vertex| (k, vertex))),
            (Operation::Link(..), Told::Linked(start, end)) => links.push((op, start, end)),
            (Operation::Link(..) | Operation::Doomed, Told::Refused) => {}
            mismatch => all.push(format!("an answer of the wrong kind: {mismatch:?}")),
        }
    }

    // A lost write hands its number out twice, and one that applied twice skips a number.
    for (counts, versions) in counts.iter().zip(&versions) {
        compare(&mut all, "counts told", counts.clone(), 1..=counts.len() as i64);
        compare(
            &mut all,
            "versions told",
            versions.iter().map(|(version, _)| *version).collect(),
            1..=versions.len() as i64,
        );
    }
    let totals = || (0..).zip(&counts).filter(|(_, counts)| !counts.is_empty()).map(|(k, counts)| (k, counts.len(), 0));
    compare(&mut all, "counters", read(graph, "MATCH (n:Counter) RETURN [n.k, n.n, 0]").await, totals());
    compare(&mut all, "projection", read(graph, "MATCH (n:Tally) RETURN [n.k, n.n, n.disordered]").await, totals());
    compare(&mut all, "ledger", texts(graph, "SELECT op FROM ledger").await, counted.clone());
    compare(
        &mut all,
        "log",
        texts(graph, "SELECT id FROM graph_once.messages UNION ALL SELECT id FROM trimmed").await,
        counted,
    );

    // A refused write would show here as one more vertex.
    let latest =
        (0..).zip(&versions).filter_map(|(k, versions)| Some((format!("{k}"), versions.iter().max()?.1.clone())));
    compare(
        &mut all,
        "registers",
        read(graph, "MATCH (n:Register) RETURN [toString(n.k), coalesce(n.op, '')]").await,
        latest,
    );

    let nodes: Vec<(u64, i64)> = read(graph, "MATCH (n:Node) RETURN [n.k, id(n)]").await;
    compare(&mut all, "vertices, living or deleted", [nodes.clone(), deleted].concat(), created);
    compare(
        &mut all,
        "keys",
        nodes.iter().map(|(k, _)| *k).collect(),
        nodes.iter().map(|(k, _)| *k).collect::<BTreeSet<_>>(),
    );

    // By SQL, since Cypher would not show an edge that dangles.
    let edges = "SELECT concat_ws(' ', ag_catalog.agtype_object_field_text(properties, 'op'), start_id, end_id) FROM faults.\"LINK\"";
    let lives = |vertex: &i64| nodes.iter().any(|(_, id)| id == vertex);
    let due = links
        .iter()
        .filter(|(_, start, end)| lives(start) && lives(end))
        .map(|(op, start, end)| format!("{op} {start} {end}"));
    compare(&mut all, "edges", texts(graph, edges).await, due);
    all
}
