-- Finding what our own tables hold of some vertices and their edges.
--
-- No write pays for an index that only an erasure would use, so each of these reads its whole table.
-- Their plans are made for the lists that they are given, which Postgres then hashes.

-- `ids` are those that the keys have now. This adds those of the vertices that were merged into them.
CREATE OR REPLACE FUNCTION graph_once.names_of_vertices(label_id integer, keys text[], ids bigint[])
RETURNS graph_once.vertex_names LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration(label_id);
  graph_name text := graph_once.graph_of(label_id);
  claims uuid[] := ARRAY(SELECT graph_once.vertex_claim(label_id, key) FROM unnest(keys) key);
BEGIN
  ids := ARRAY(
    SELECT id FROM unnest(ids) id WHERE id >> 48 = declared.age_id
    UNION SELECT id FROM graph_once.former_ids WHERE claim = ANY (claims));
  ids := ids || ARRAY(
    SELECT r.entity FROM graph_once.repairs r
    WHERE (r.graph, r.label) = (graph_name, declared.name) AND r.action <> 'renumbered'
      AND (r.merged_into = ANY (ids) OR graph_once.key_text(r.properties, declared.key_names) = ANY (keys)));
  RETURN ROW(declared, graph_name, keys, claims, ids)::graph_once.vertex_names;
END $$;

-- Not those of deletes, which hold no value. A receipt of release 0.1 names no claim.
CREATE OR REPLACE FUNCTION graph_once.receipts_naming(names graph_once.vertex_names) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
  labels integer[] := ARRAY(SELECT l.id FROM graph_once.labels l WHERE l.graph = (names.label).graph);
BEGIN
  RETURN ARRAY(
    SELECT r.key FROM graph_once.receipts r
    WHERE r.outcome NOT IN ('deleted', 'erased') AND r.entity IS NOT NULL AND (
      r.vertex = ANY (names.claims) OR r.other_vertex = ANY (names.claims)
      OR ((r.entity = ANY (names.ids) OR r.start_id = ANY (names.ids) OR r.end_id = ANY (names.ids))
        AND r.label = ANY (labels))
      OR (r.vertex IS NULL AND r.label = (names.label).id
        AND graph_once.key_text(r.properties, (names.label).key_names) = ANY (names.keys))));
END $$;

-- The keys as an event has them.
CREATE OR REPLACE FUNCTION graph_once.listed_keys(names graph_once.vertex_names) RETURNS jsonb[]
LANGUAGE sql STABLE AS $$ SELECT ARRAY(SELECT graph_once.key_values(key) FROM unnest(names.keys) key) $$;

CREATE OR REPLACE FUNCTION graph_once.is_named(
  entity graph_once.named_entity, label text, keys jsonb[], ids bigint[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT entity.label = label AND entity.is_erased IS NULL AND (entity.id = ANY (ids) OR entity.key = ANY (keys))
$$;

CREATE OR REPLACE FUNCTION graph_once.shows_named(
  change graph_once.change_heading, label text, keys jsonb[], ids bigint[])
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT graph_once.is_named(change.entity, label, keys, ids) OR graph_once.is_named(change.start, label, keys, ids)
    OR graph_once.is_named(change.end, label, keys, ids)
$$;

CREATE OR REPLACE FUNCTION graph_once.change_partitions(graph_id uuid) RETURNS integer[]
LANGUAGE sql STABLE AS $$
  SELECT ARRAY(
    SELECT p.id FROM graph_once.partitions p JOIN graph_once.topics t ON t.id = p.topic WHERE t.graph = graph_id)
$$;

CREATE OR REPLACE FUNCTION graph_once.message_keys(parts integer[]) RETURNS SETOF uuid
LANGUAGE sql STABLE AS $$
  SELECT unnest(keys) FROM graph_once.runs WHERE partition = ANY (parts)
  UNION ALL SELECT unnest(keys) FROM graph_once.arrivals WHERE partition = ANY (parts)
$$;

CREATE OR REPLACE FUNCTION graph_once.events_naming(names graph_once.vertex_names) RETURNS uuid[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
  keys jsonb[] := graph_once.listed_keys(names);
  events uuid[];
  unlabeled uuid[];
BEGIN
  SELECT array_agg(m.key) FILTER (WHERE m.labels IS NOT NULL), array_agg(m.key) FILTER (WHERE m.labels IS NULL)
  INTO events, unlabeled FROM graph_once.messages m
  WHERE m.fingerprint IS NULL AND (m.labels IS NULL OR (names.label).id = ANY (m.labels))
    AND graph_once.shows_named(m.change, (names.label).name, keys, names.ids);
  -- An event of release 0.1 does not say which graph it is of.
  IF unlabeled IS NOT NULL THEN
    events := events || ARRAY(
      SELECT key FROM graph_once.message_keys(graph_once.change_partitions((names.label).graph)) key
      WHERE key = ANY (unlabeled));
  END IF;
  RETURN coalesce(events, '{}');
END $$;

CREATE OR REPLACE FUNCTION graph_once.letters_naming(names graph_once.vertex_names) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
  keys jsonb[] := graph_once.listed_keys(names);
  parts integer[] := graph_once.change_partitions((names.label).graph);
BEGIN
  RETURN ARRAY(
    SELECT d.letter FROM graph_once.dead_letters d
    WHERE d.partition = ANY (parts) AND graph_once.shows_named(d.change, (names.label).name, keys, names.ids));
END $$;

CREATE OR REPLACE FUNCTION graph_once.repairs_naming(names graph_once.vertex_names) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
  RETURN ARRAY(
    SELECT r.id FROM graph_once.repairs r
    WHERE r.graph = names.graph AND (r.start_id = ANY (names.ids) OR r.end_id = ANY (names.ids)
      -- A row that was renumbered had the id of another.
      OR (r.entity = ANY (names.ids) AND r.action <> 'renumbered')
      OR (r.label = (names.label).name
        AND graph_once.key_text(r.properties, (names.label).key_names) = ANY (names.keys))));
END $$;

-- What the erasure of one vertex would remove.
CREATE OR REPLACE FUNCTION graph_once.count_traces(graph text, vertex graph_once.key,
  OUT is_stored boolean, OUT edges bigint, OUT receipts bigint, OUT events bigint, OUT dead_letters bigint,
  OUT repairs bigint)
LANGUAGE plpgsql STABLE SET row_security = off AS $$
DECLARE
  id ag_catalog.graphid := (graph_once.find_vertices(graph, ARRAY[vertex]))[1].id;
  names graph_once.vertex_names :=
    graph_once.names_of_vertices(vertex.label, ARRAY[vertex.text], ARRAY[graph_once.to_bigint(id)]);
BEGIN
  is_stored := id IS NOT NULL;
  EXECUTE format('SELECT count(*) FROM %I._ag_label_edge t WHERE %s', graph,
    graph_once.matches_ids_sql('{start_id, end_id}'))
  INTO edges USING ARRAY[id];
  receipts := cardinality(graph_once.receipts_naming(names));
  events := cardinality(graph_once.events_naming(names));
  dead_letters := cardinality(graph_once.letters_naming(names));
  repairs := cardinality(graph_once.repairs_naming(names));
END $$;
