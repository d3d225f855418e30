-- What a repair changes: `merge_keys`, `separate_ids` and `remove_dangling`, after their parts.
--
-- `home` is a label's own table. Rows are found with no index, which may lack some, and are named by
-- ctid, since ids may repeat. A function that writes to a label has no SET clause, so that the
-- owner's triggers, checks and policies run under the session's own settings.

-- All the properties of several maps. Where they differ, the later one wins.
CREATE OR REPLACE AGGREGATE graph_once.merged(ag_catalog.agtype) (SFUNC = ag_catalog.agtype_concat, STYPE = ag_catalog.agtype);

CREATE OR REPLACE FUNCTION graph_once.holds_edges(home regclass) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c WHERE c.relname = '_ag_label_edge'
      AND c.oid IN (SELECT home::oid UNION SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = home))
$$;

-- Null if the label is not declared.
CREATE OR REPLACE FUNCTION graph_once.declaration_of(home regclass) RETURNS graph_once.labels
LANGUAGE sql STABLE AS $$
  SELECT l FROM graph_once.labels l WHERE l.id = (
    SELECT live.id FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    JOIN graph_once.live_labels live ON live.graph_name = n.nspname::text AND live.name = c.relname::text
    WHERE c.oid = home)
$$;

-- The keys and claims of those vertices that a guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.vertex_claims(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, key text, claim uuid) LANGUAGE sql STABLE AS $$
  SELECT DISTINCT v.id, v.label, k.key, graph_once.vertex_claim(v.label, k.key)
  FROM graph_once.vertices_by_id(graph_id, ids) v, LATERAL graph_once.key_text(v.properties, v.key_names) k (key)
  WHERE k.key IS NOT NULL
$$;

-- Finding and reading rows ------------------------------------------------------------------------

-- Locks the rows of `source` that have one of `ids` in one of `columns`, and gives them by table.
CREATE OR REPLACE FUNCTION graph_once.lock_copies(source text, columns text[], ids ag_catalog.graphid[])
RETURNS TABLE (home regclass, row_ids tid[]) LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
AS $$
BEGIN
  -- In id order, as a vertex delete locks its edges.
  RETURN QUERY EXECUTE format(
    'SELECT home::regclass, array_agg(row_id) FROM ('
    '  SELECT stored.tableoid AS home, stored.ctid AS row_id FROM %s stored WHERE %s ORDER BY stored.id FOR UPDATE'
    ') locked GROUP BY home ORDER BY home',
    source, (SELECT string_agg(format('stored.%I = ANY ($1)', name), ' OR ') FROM unnest(columns) name))
  USING ids;
END $$;

CREATE OR REPLACE FUNCTION graph_once.lock_copies_of(home regclass, ids ag_catalog.graphid[]) RETURNS tid[]
LANGUAGE sql SET search_path = ag_catalog, pg_temp AS $$
  SELECT row_ids FROM graph_once.lock_copies('ONLY ' || $1::text, '{id}', ids)
$$;

CREATE OR REPLACE FUNCTION graph_once.lock_edges_at(graph_name text, vertex_ids ag_catalog.graphid[])
RETURNS TABLE (home regclass, row_ids tid[]) LANGUAGE sql AS $$
  SELECT * FROM graph_once.lock_copies(format('%I._ag_label_edge', graph_name), '{start_id, end_id}', vertex_ids)
$$;

-- Those of `ids` that are in none of `columns` of `source`.
CREATE OR REPLACE FUNCTION graph_once.absent_ids(source text, columns text[], ids ag_catalog.graphid[])
RETURNS ag_catalog.graphid[] LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = off SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
AS $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY columns LOOP
    EXECUTE format(
      'SELECT ARRAY(SELECT unnest($1) EXCEPT SELECT stored.%1$I FROM %2$s stored WHERE stored.%1$I = ANY ($1))',
      name, source)
    INTO ids USING ids;
  END LOOP;
  RETURN ids;
END $$;

-- Claims these vertices, or these edges' ends, as a vertex delete does. That keeps guarded writers off their edges too.
CREATE OR REPLACE FUNCTION graph_once.claim_copies(graph_id uuid, home regclass, ids ag_catalog.graphid[], wait_ms integer)
RETURNS void LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET jit = off
SET enable_seqscan = on SET enable_indexscan = off SET enable_indexonlyscan = off SET enable_bitmapscan = off
SET row_security = off
AS $$
BEGIN
  IF graph_once.holds_edges(home) THEN
    EXECUTE format('SELECT ARRAY(SELECT DISTINCT unnest(ARRAY[stored.start_id, stored.end_id]) '
      'FROM ONLY %s stored WHERE stored.id = ANY ($1))', home)
    INTO ids USING ids;
  END IF;
  -- Guarded writers find their vertices by index too.
  SET LOCAL enable_indexscan = on;
  SET LOCAL row_security = on;
  PERFORM graph_once.lock_claims(ARRAY[claim], ARRAY[label], '{3}', wait_ms, 0)
  FROM graph_once.vertex_claims(graph_id, ids) ORDER BY label, claim;
END $$;

-- Of the value in memory, and not as it is stored, which may be compressed.
CREATE OR REPLACE FUNCTION graph_once.unpacked_size(properties ag_catalog.agtype) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT pg_column_size(ag_catalog.agtype_concat(properties, '{}'))::bigint $$;

-- The caller has locked the rows. The ends are null for a vertex, and `other_columns` unless the owner has added some.
CREATE OR REPLACE FUNCTION graph_once.read_copies(home regclass, row_ids tid[])
RETURNS TABLE (row_id tid, id ag_catalog.graphid, start_id ag_catalog.graphid, end_id ag_catalog.graphid,
  properties ag_catalog.agtype, other_columns jsonb)
LANGUAGE plpgsql STABLE
SET search_path = ag_catalog, pg_temp SET row_security = off SET extra_float_digits = 3 SET enable_seqscan = off SET jit = off
AS $$
DECLARE
  is_edge boolean := graph_once.holds_edges(home);
  others text := (
    SELECT string_agg(format('stored.%I', attname), ', ') FROM pg_attribute
    WHERE attrelid = home AND attnum > 0 AND NOT attisdropped
      AND attname NOT IN ('id', 'properties') AND NOT (is_edge AND attname IN ('start_id', 'end_id')));
  found_rows bigint;
BEGIN
  RETURN QUERY EXECUTE format(
    'SELECT stored.ctid, stored.id, %s, stored.properties, %s FROM ONLY %s stored WHERE stored.ctid = ANY ($1)',
    CASE WHEN is_edge THEN 'stored.start_id, stored.end_id' ELSE 'NULL::graphid, NULL::graphid' END,
    coalesce('(SELECT to_jsonb(others.*) FROM (SELECT ' || others || ') others)', 'NULL::jsonb'),
    home)
  USING row_ids;
  GET DIAGNOSTICS found_rows = ROW_COUNT;
  IF found_rows < cardinality(row_ids) THEN
    RAISE 'a trigger changed rows of % that the repair had yet to change', home;
  END IF;
END $$;

-- Saving and recording ----------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION graph_once.save_copies(home regclass, row_ids tid[], actions text[], merged_into ag_catalog.graphid[])
RETURNS void LANGUAGE sql SET search_path = ag_catalog, pg_temp SET row_security = on SET enable_nestloop = off SET jit = off
AS $$
  INSERT INTO graph_once.repairs (graph, label, action, entity, merged_into, start_id, end_id, properties, other_columns)
  SELECT (SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = home),
    (SELECT relname FROM pg_class WHERE oid = home),
    sent.action, stored.id::text::bigint, sent.kept_id::text::bigint,
    stored.start_id::text::bigint, stored.end_id::text::bigint, stored.properties, stored.other_columns
  FROM unnest(row_ids, actions, merged_into) sent (row_id, action, kept_id)
  JOIN graph_once.read_copies(home, row_ids) stored USING (row_id)
$$;

-- Adds the label, claim, key and endpoints to changes that have only ids and properties.
-- It leaves out the entities that no guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.name_changes(declared graph_once.labels, changes graph_once.change[])
RETURNS graph_once.change[] LANGUAGE sql STABLE SET search_path = ag_catalog, pg_temp SET enable_nestloop = off SET jit = off
AS $$
  WITH endpoints AS MATERIALIZED (
    SELECT * FROM graph_once.vertex_claims(declared.graph,
      ARRAY(SELECT DISTINCT unnest(ARRAY[start_id, end_id]) FROM unnest(changes) WHERE start_id IS NOT NULL))
  ), keyed AS MATERIALIZED (
    SELECT id, before, after, start_id, end_id, graph_once.key_text(before, declared.key_names) AS key FROM unnest(changes)
  )
  SELECT array_agg(ROW(declared.id,
    CASE declared.shape WHEN 'vertex' THEN graph_once.vertex_claim(declared.id, c.key)
      ELSE graph_once.edge_claim(declared.id, declared.shape, a.claim, b.claim, c.key) END,
    c.key, c.id, NULL, c.before, c.after, a.id, a.label, a.key, b.id, b.label, b.key)::graph_once.change)
  FROM keyed c LEFT JOIN endpoints a ON a.id = c.start_id LEFT JOIN endpoints b ON b.id = c.end_id
  WHERE c.key IS NOT NULL AND (declared.shape = 'vertex' OR (a.id IS NOT NULL AND b.id IS NOT NULL))
$$;

-- Records one change to each entity. A receipt that named it by one of `former_ids` now names it by its own.
CREATE OR REPLACE FUNCTION graph_once.record_repairs(home regclass, changes graph_once.change[], former_ids ag_catalog.graphid[])
RETURNS void LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET row_security = on SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration_of(home);
  events graph_once.change[];
BEGIN
  IF declared.id IS NULL OR changes IS NULL THEN RETURN; END IF;
  changes := graph_once.name_changes(declared, changes);

  UPDATE graph_once.receipts r SET entity = m.id::text::bigint FROM unnest(changes) m
  WHERE r.key = ANY (ARRAY(SELECT claim FROM unnest(changes))) AND r.key = m.claim
    AND r.entity IN (SELECT unnest(former_ids)::text::bigint);

  -- Copies at two ends that are still duplicates share a claim, and each takes a version.
  WITH counted AS (
    SELECT *, row_number() OVER (PARTITION BY claim ORDER BY id DESC) - 1 AS later FROM unnest(changes)
  ), raised AS (
    INSERT INTO graph_once.claims AS c (key, label, version)
    SELECT claim, label, 1 + count(*) FROM counted GROUP BY label, claim ORDER BY label, claim
    ON CONFLICT (key) DO UPDATE SET version = greatest(c.version, 1) + excluded.version - 1, expires_at = NULL, is_stub = false
    RETURNING c.key, c.version
  )
  SELECT array_agg(ROW(m.label, m.claim, m.key, m.id, r.version - m.later, m.before, m.after,
    m.start_id, m.start_label, m.start_key, m.end_id, m.end_label, m.end_key)::graph_once.change ORDER BY m.id)
  INTO events FROM counted m JOIN raised r ON r.key = m.claim WHERE declared.change_events;
  IF events IS NOT NULL THEN
    PERFORM graph_once.emit_changes(events);
  END IF;
END $$;

-- Merging -----------------------------------------------------------------------------------------

-- What becomes of each row that is a copy or must move. Edges are compared by where they will be, once
-- each of `vertex_ids` is replaced by its match in `kept_ids`.
--
-- Copies have the same usable key. With `within_id` they also have the same id, and equal properties do for
-- a key. The oldest is kept, and has the `change`. A `part` is a few megabytes of changes, so it fits an array.
CREATE OR REPLACE FUNCTION graph_once.plan_merges(home regclass, row_ids tid[], within_id boolean,
  vertex_ids ag_catalog.graphid[] DEFAULT NULL, kept_ids ag_catalog.graphid[] DEFAULT NULL)
RETURNS TABLE (part bigint, row_id tid, id ag_catalog.graphid, kept_id ag_catalog.graphid,
  action text, is_moved boolean, change graph_once.change)
LANGUAGE sql STABLE SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 SET enable_nestloop = off SET jit = off
AS $$
  WITH declared AS MATERIALIZED (
    SELECT shape = 'undirected edge' AS is_undirected, key_names FROM graph_once.declaration_of(home)
  ), replaced AS (
    SELECT * FROM unnest(vertex_ids, kept_ids) sent (id, kept_id)
  ), placed AS MATERIALIZED (
    SELECT stored.row_id, stored.id, stored.properties,
      coalesce(a.kept_id, stored.start_id) AS start_id, coalesce(b.kept_id, stored.end_id) AS end_id,
      a.id IS NOT NULL OR b.id IS NOT NULL AS is_moved,
      coalesce(graph_once.key_text(stored.properties, (SELECT key_names FROM declared)),
        CASE WHEN within_id THEN sha256(agtype_send(stored.properties))::text ELSE stored.row_id::text END) AS key
    FROM graph_once.read_copies(home, row_ids) stored
    LEFT JOIN replaced a ON a.id = stored.start_id
    LEFT JOIN replaced b ON b.id = stored.end_id
  ), grouped AS (
    SELECT *, count(*) OVER copies AS copy_count, first_value(id) OVER copies AS kept_id,
      first_value(row_id) OVER copies AS kept_row, graph_once.merged(properties) OVER copies AS after
    FROM placed
    WINDOW copies AS (
      PARTITION BY key COLLATE "C", CASE WHEN within_id THEN id END,
        CASE WHEN (SELECT is_undirected FROM declared) THEN least(start_id, end_id) ELSE start_id END,
        CASE WHEN (SELECT is_undirected FROM declared) THEN greatest(start_id, end_id) ELSE end_id END
      ORDER BY id, row_id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
  ), decided AS (
    SELECT row_id, id, kept_id, kept_row, is_moved,
      CASE WHEN copy_count = 1 THEN 'moved' WHEN row_id = kept_row THEN 'kept' ELSE 'merged' END AS action,
      start_id, end_id,
      CASE WHEN copy_count > 1 AND row_id = kept_row THEN properties END AS before,
      CASE WHEN copy_count > 1 AND row_id = kept_row THEN after END AS after
    FROM grouped WHERE copy_count > 1 OR is_moved
  )
  SELECT (sum(200 + coalesce(graph_once.unpacked_size(before) + graph_once.unpacked_size(after), 0))
      OVER (ORDER BY kept_id, kept_row))::bigint >> 22,
    row_id, id, kept_id, action, is_moved,
    ROW(NULL, NULL, NULL, id, NULL, before, after, start_id, NULL, NULL, end_id, NULL, NULL)::graph_once.change
  FROM decided
$$;

-- Carries out such a plan. Says how many rows it removed, and how many edges it moved.
CREATE OR REPLACE FUNCTION graph_once.merge_copies(home regclass, row_ids tid[], within_id boolean,
  vertex_ids ag_catalog.graphid[] DEFAULT NULL, kept_ids ag_catalog.graphid[] DEFAULT NULL,
  OUT merged bigint, OUT moved bigint)
LANGUAGE plpgsql AS $$
DECLARE
  -- `sent` has the fields of a change after its `row_id`.
  update_sql text := format(
    'UPDATE ONLY %s stored SET properties = coalesce(sent.after, stored.properties) %s '
    'FROM unnest($1, $2) sent (row_id) WHERE stored.ctid = ANY ($1) AND stored.ctid = sent.row_id',
    home, CASE WHEN graph_once.holds_edges(home) THEN ', start_id = sent.start_id, end_id = sent.end_id' END);
  due record;
  written integer;
BEGIN
  merged := 0;
  moved := 0;
  FOR due IN
    SELECT array_agg(p.row_id) AS row_ids, array_agg(p.action) AS actions,
      array_agg(CASE WHEN p.action = 'merged' THEN p.kept_id END) AS merged_into,
      array_agg(p.row_id) FILTER (WHERE p.action = 'merged') AS removed_rows,
      array_agg(p.id) FILTER (WHERE p.action = 'merged') AS removed_ids,
      array_agg(p.row_id) FILTER (WHERE p.action <> 'merged') AS changed_rows,
      array_agg(p.change) FILTER (WHERE p.action <> 'merged') AS changes,
      -- With an order, the parts are gathered one at a time.
      array_agg(p.change ORDER BY p.id) FILTER (WHERE p.action = 'kept') AS merges,
      count(*) FILTER (WHERE p.action <> 'merged' AND p.is_moved) AS moves
    FROM graph_once.plan_merges(home, row_ids, within_id, vertex_ids, kept_ids) p GROUP BY p.part ORDER BY p.part
  LOOP
    PERFORM graph_once.save_copies(home, due.row_ids, due.actions, due.merged_into);
    -- Copies go first, or a unique index would refuse the moves.
    IF due.removed_rows IS NOT NULL THEN
      PERFORM graph_once.delete_rows(home, due.removed_rows, graph_once.caller_settings());
      merged := merged + cardinality(due.removed_rows);
    END IF;
    EXECUTE update_sql USING due.changed_rows, due.changes;
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM graph_once.check_count(written, cardinality(due.changed_rows));
    PERFORM graph_once.record_repairs(home, due.merges, due.removed_ids);
    moved := moved + due.moves;
  END LOOP;
END $$;

-- The three repairs -------------------------------------------------------------------------------

-- Merges those of the entities that have the same key. No other row may have one of their ids.
CREATE OR REPLACE FUNCTION graph_once.merge_keys(graph_name text, home regclass, ids ag_catalog.graphid[],
  OUT merged_here bigint, OUT merged_edges bigint, OUT moved_edges bigint)
LANGUAGE plpgsql AS $$
DECLARE
  removed_ids ag_catalog.graphid[];
  kept_ids ag_catalog.graphid[];
BEGIN
  -- Edges first, or the owner's foreign keys would refuse the removal of their ends, or delete them too.
  IF NOT graph_once.holds_edges(home) THEN
    SELECT array_agg(p.id), array_agg(p.kept_id) INTO removed_ids, kept_ids
    FROM graph_once.plan_merges(home, graph_once.lock_copies_of(home, ids), false) p WHERE p.action = 'merged';
    SELECT sum(done.merged), sum(done.moved) INTO merged_edges, moved_edges
    FROM graph_once.lock_edges_at(graph_name, removed_ids || kept_ids) edges,
      graph_once.merge_copies(edges.home, edges.row_ids, false, removed_ids, kept_ids) done;
  END IF;
  -- Found again, since a trigger on the edges may have updated them.
  merged_here := (graph_once.merge_copies(home, graph_once.lock_copies_of(home, ids), false)).merged;
END $$;

-- Merges the copies among the rows that share one of `ids`. Then all but the first of the rest
-- get new ids, unless edges end at theirs: those could belong to any of them.
CREATE OR REPLACE FUNCTION graph_once.separate_ids(graph_name text, home regclass, ids ag_catalog.graphid[],
  OUT merged_here bigint, OUT renumbered bigint)
LANGUAGE plpgsql AS $$
DECLARE
  row_ids tid[] := graph_once.lock_copies_of(home, ids);
  due record;
  changes graph_once.change[];
BEGIN
  merged_here := (graph_once.merge_copies(home, row_ids, true)).merged;
  renumbered := 0;
  IF NOT graph_once.holds_edges(home) THEN
    ids := graph_once.absent_ids(format('%I._ag_label_edge', graph_name), '{start_id, end_id}', ids);
  END IF;
  FOR due IN
    SELECT array_agg(row_id) AS row_ids, array_agg(id) AS former_ids, array_agg('moved'::text) AS actions
    FROM (
      SELECT row_id, id, (sum(bytes + 200) OVER (ORDER BY row_id))::bigint >> 22 AS part
      FROM (
        SELECT row_id, id, graph_once.unpacked_size(properties) AS bytes,
          row_number() OVER (PARTITION BY id ORDER BY row_id) AS place
        FROM graph_once.read_copies(home, graph_once.lock_copies_of(home, ids))) placed
      WHERE place > 1) surplus
    GROUP BY part
  LOOP
    PERFORM graph_once.save_copies(home, due.row_ids, due.actions, NULL);
    EXECUTE format(
      'WITH changed AS (UPDATE ONLY %s stored SET id = DEFAULT WHERE stored.ctid = ANY ($1) RETURNING stored.ctid) '
      'SELECT array_agg(ctid) FROM changed', home)
    INTO row_ids USING due.row_ids;
    PERFORM graph_once.check_count(cardinality(row_ids), cardinality(due.row_ids));
    changes := ARRAY(
      SELECT ROW(NULL, NULL, NULL, id, NULL, properties, properties, start_id, NULL, NULL, end_id, NULL, NULL)::graph_once.change
      FROM graph_once.read_copies(home, row_ids));
    PERFORM graph_once.record_repairs(home, changes, due.former_ids);
    renumbered := renumbered + cardinality(row_ids);
  END LOOP;
END $$;

-- Removes the edges of those of the vertices that do not exist.
CREATE OR REPLACE FUNCTION graph_once.remove_dangling(graph_name text, vertex_ids ag_catalog.graphid[], OUT removed bigint)
LANGUAGE plpgsql AS $$
DECLARE
  lost_ids ag_catalog.graphid[] := graph_once.absent_ids(format('%I._ag_label_vertex', graph_name), '{id}', vertex_ids);
  due record;
BEGIN
  removed := 0;
  FOR due IN
    SELECT edges.home, array_agg(edge.row_id) AS row_ids, array_agg('dangling'::text) AS actions
    FROM graph_once.lock_edges_at(graph_name, lost_ids) edges, unnest(edges.row_ids) WITH ORDINALITY edge (row_id, place)
    GROUP BY edges.home, edge.place / 10000
  LOOP
    PERFORM graph_once.save_copies(due.home, due.row_ids, due.actions, NULL);
    PERFORM graph_once.delete_rows(due.home, due.row_ids, graph_once.caller_settings());
    removed := removed + cardinality(due.row_ids);
  END LOOP;
END $$;
