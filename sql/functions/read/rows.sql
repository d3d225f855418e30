-- Finding a label's rows, by key or by id.

-- Whether a label's own `find` or `read` is all that it takes.
-- Its `marker` is an argument so that a dropped label is an error.
CREATE OR REPLACE FUNCTION graph_once.is_read_plainly(marker regclass, home regclass) RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT marker IS NOT NULL AND NOT row_security_active(home) $$;

-- The row of each of one label's keys, or null.
-- `ends` has the rows of the edges' endpoints, and `room` is as for `if_within`.
CREATE OR REPLACE FUNCTION graph_once.read_rows(
  graph text, keys graph_once.key[], ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  label graph_once.label;
  rows graph_once.stored_row[];
BEGIN
  EXECUTE 'SELECT ' || graph_once.label_function(graph, keys[1].label, 'find') || '($1, $2, $3)'
  INTO rows USING keys, ends, room;
  IF NOT graph_once.lacks_any(rows) AND rows IS NOT NULL THEN RETURN rows; END IF;

  label := graph_once.open_label(graph, keys[1].label, will_write => false);
  IF rows IS NULL THEN
    rows := graph_once.read_under_policy(label, keys, ends, room);
  END IF;
  PERFORM graph_once.check_not_rewritten(label.home);
  IF label.is_adopting THEN
    rows := graph_once.mark_duplicated(label, keys, ends, rows);
  END IF;
  RETURN rows;
END $$;

CREATE OR REPLACE FUNCTION graph_once.is_found(vertex graph_once.stored_row) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT vertex.id IS NOT NULL AND vertex.obstacle IS NULL $$;

CREATE OR REPLACE FUNCTION graph_once.lacks_any(rows graph_once.stored_row[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT array_position(rows, NULL) IS NOT NULL $$;

-- The subquery `wanted` of `label.matches_key`, for a statement that binds keys and ends first.
CREATE OR REPLACE FUNCTION graph_once.wanted_sql() RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT '(SELECT n, $1[n].text AS key, $2[$1[n].start_at].id AS start_id, $2[$1[n].end_at].id AS end_id '
    'FROM generate_subscripts($1, 1) n) wanted'
$$;

CREATE OR REPLACE FUNCTION graph_once.ends_sql(label graph_once.label)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN label.is_edge THEN 't.start_id, t.end_id'
    ELSE 'NULL::ag_catalog.graphid, NULL::ag_catalog.graphid' END
$$;

CREATE OR REPLACE FUNCTION graph_once.blocked_by(obstacle graph_once.obstacle) RETURNS graph_once.stored_row
LANGUAGE sql IMMUTABLE AS $$ SELECT ROW(NULL, NULL, NULL, NULL, NULL, obstacle)::graph_once.stored_row $$;

-- While a label is being adopted, a key's rows may be several, or share their id with another.
CREATE OR REPLACE FUNCTION graph_once.mark_duplicated(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[], rows graph_once.stored_row[])
RETURNS graph_once.stored_row[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  n integer;
BEGIN
  FOR n IN EXECUTE format($duplicated$
    SELECT wanted.n FROM %3$s WHERE (
      SELECT count(*) > 1 FROM ONLY %1$s same
      WHERE same.id OPERATOR(ag_catalog.=) ANY (ARRAY(SELECT t.id FROM ONLY %1$s t WHERE %2$s)))
    $duplicated$, label.home, label.matches_key, graph_once.wanted_sql())
  USING keys, ends
  LOOP
    rows[n].obstacle := 'duplicated';
  END LOOP;
  RETURN rows;
END $$;

-- What stands in the way of an entity. For an edge that may be one of its endpoints.
CREATE OR REPLACE FUNCTION graph_once.obstacle_to(entity graph_once.stored_row,
  start_vertex graph_once.stored_row, end_vertex graph_once.stored_row)
RETURNS graph_once.obstacle LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN start_vertex.obstacle = 'duplicated' OR end_vertex.obstacle = 'duplicated' THEN 'duplicated'
    WHEN start_vertex.obstacle = 'hidden' AND (end_vertex.obstacle = 'hidden' OR end_vertex.id IS NOT NULL)
      OR end_vertex.obstacle = 'hidden' AND start_vertex.id IS NOT NULL THEN 'hidden'
    WHEN start_vertex.obstacle = 'maybe_hidden' OR end_vertex.obstacle = 'maybe_hidden' THEN 'maybe_hidden'
    ELSE entity.obstacle END
$$;

-- The row of each vertex, without its properties. Those of one label must be adjacent.
CREATE OR REPLACE FUNCTION graph_once.find_vertices(graph text, keys graph_once.key[])
RETURNS graph_once.stored_row[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  first integer := 1;
  rows graph_once.stored_row[];
BEGIN
  FOR n IN 1 .. cardinality(keys) LOOP
    CONTINUE WHEN keys[n + 1].label = keys[n].label;
    rows := rows || graph_once.read_rows(graph, keys[first:n], NULL, room => 0);
    first := n + 1;
  END LOOP;
  RETURN rows;
END $$;

-- The condition that a row has one of the ids in $1 in one of these columns.
CREATE OR REPLACE FUNCTION graph_once.matches_ids_sql(columns graph_once.id_column[]) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT 't.' || array_to_string(columns, ' OPERATOR(ag_catalog.=) ANY ($1) OR t.')
    || ' OPERATOR(ag_catalog.=) ANY ($1)'
$$;

-- The query for the rows that have one of `ids` in one of `columns`. It binds `ids`, and then `row_ids`.
CREATE OR REPLACE FUNCTION graph_once.plan_rows_by_id(label graph_once.label, columns graph_once.id_column[],
  ids ag_catalog.graphid[], OUT query text, OUT row_ids tid[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF label.binds_caller THEN
    EXECUTE 'SELECT ' || graph_once.label_function(label.graph, label.id, 'locate_ids') || '($1, $2)'
    INTO row_ids USING columns, ids;
  END IF;
  query := format('SELECT t.ctid, t.id, %s, t.properties, NULL::graph_once.obstacle FROM ONLY %s t WHERE %s',
    graph_once.ends_sql(label), label.home,
    CASE WHEN row_ids IS NULL THEN graph_once.matches_ids_sql(columns)
      ELSE 't.ctid OPERATOR(pg_catalog.=) ANY ($2)' END);
END $$;

CREATE OR REPLACE FUNCTION graph_once.rows_by_id(
  label graph_once.label, columns graph_once.id_column[], ids ag_catalog.graphid[])
RETURNS SETOF graph_once.stored_row LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  plan record := graph_once.plan_rows_by_id(label, columns, ids);
BEGIN
  RETURN QUERY EXECUTE plan.query USING ids, plan.row_ids;
  PERFORM graph_once.check_not_rewritten(label.home);
END $$;

-- Locks those rows, in id order as a vertex delete locks its edges.
CREATE OR REPLACE FUNCTION graph_once.lock_rows_by_id(
  label graph_once.label, columns graph_once.id_column[], ids ag_catalog.graphid[])
RETURNS tid[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  plan record := graph_once.plan_rows_by_id(label, columns, ids);
  row_ids tid[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT locked.ctid FROM (%s ORDER BY graph_once.to_bigint(t.id) FOR UPDATE) locked)',
    plan.query)
  INTO row_ids USING ids, plan.row_ids;
  RETURN row_ids;
END $$;

-- Those of the vertices that have a declared label.
CREATE OR REPLACE FUNCTION graph_once.vertices_by_id(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, label_name text, key_names text[],
  properties ag_catalog.agtype)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  part record;
BEGIN
  FOR part IN
    SELECT g.name AS graph_name, l.id, l.name, l.key_names, wanted.ids
    FROM (SELECT graph_once.to_bigint(i) >> 48 AS age_id, array_agg(i) AS ids FROM unnest(ids) i
      GROUP BY 1) wanted
    JOIN graph_once.labels l ON l.graph = graph_id AND l.age_id = wanted.age_id
    JOIN graph_once.graphs g ON g.id = graph_id
    WHERE graph_once.is_alive(g.name, l.id)
  LOOP
    RETURN QUERY SELECT v.id, part.id, part.name, part.key_names, v.properties
    FROM graph_once.rows_by_id(graph_once.open_label(part.graph_name, part.id, will_write => false), '{id}',
      part.ids) v;
  END LOOP;
END $$;

-- The keys and claims of those vertices that a guarded write can name.
CREATE OR REPLACE FUNCTION graph_once.vertex_claims(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, key text, claim uuid) LANGUAGE sql STABLE AS $$
  SELECT DISTINCT v.id, v.label, k.key, graph_once.vertex_claim(v.label, k.key)
  FROM graph_once.vertices_by_id(graph_id, ids) v,
    LATERAL graph_once.key_text(v.properties, v.key_names) k (key)
  WHERE k.key IS NOT NULL
$$;
