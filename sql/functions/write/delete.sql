-- Deleting entities, and a vertex's edges with it.

CREATE OR REPLACE FUNCTION graph_once.delete_entities(label graph_once.label, keys graph_once.key[],
  rows graph_once.stored_row[], retention interval)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM graph_once.forget_receipts(keys);
  IF NOT label.is_edge THEN
    PERFORM graph_once.fence_deleted(keys);
    IF graph_once.detach(label, rows, retention) THEN
      -- The edges' triggers may have written to these rows, and so moved them.
      rows := graph_once.read_rows(label.graph, keys, NULL, room => 0);
    END IF;
  END IF;
  PERFORM graph_once.delete_rows(label.home, graph_once.row_ids_of(rows));
END $$;

-- Removes the receipts that held while these keys' entities existed.
CREATE OR REPLACE FUNCTION graph_once.forget_receipts(keys graph_once.key[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  DELETE FROM graph_once.receipts WHERE key = ANY (ARRAY(SELECT (unnest(keys)).claim)) AND expires_at IS NULL;
END $$;

-- Locks every edge of the vertices, and says whether they have any.
CREATE OR REPLACE FUNCTION graph_once.lock_edges(graph text, vertex_ids ag_catalog.graphid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  has_edges boolean;
BEGIN
  IF row_security_active(quote_ident(graph) || '._ag_label_edge') THEN
    RAISE insufficient_privilege
      USING MESSAGE = 'a row policy on _ag_label_edge could hide edges of this vertex, which would then dangle';
  END IF;
  EXECUTE 'SELECT ' || graph_once.graph_function(graph, 'lock_edges') || '($1)' INTO has_edges
    USING vertex_ids;
  RETURN has_edges;
END $$;

-- A cursor over the same edges. Each row is a table and some of its edges.
CREATE OR REPLACE FUNCTION graph_once.open_edges(graph text, vertex_ids ag_catalog.graphid[]) RETURNS refcursor
LANGUAGE plpgsql AS $$
DECLARE
  parts refcursor;
BEGIN
  EXECUTE 'SELECT ' || graph_once.graph_function(graph, 'open_edges') || '($1)' INTO parts USING vertex_ids;
  RETURN parts;
END $$;

-- A cursor over the rows `e` of `source` that meet a condition, in parts as for `open_edges`. It locks them.
CREATE OR REPLACE FUNCTION graph_once.open_rows(source text, is_edge boolean, condition text) RETURNS refcursor
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  parts refcursor;
BEGIN
  OPEN parts NO SCROLL FOR EXECUTE format($rows$
    SELECT home, array_agg(stored) FROM (
      SELECT *, sum(graph_once.full_size((stored).properties) + 100) OVER (ROWS UNBOUNDED PRECEDING) >> 23 AS part
      FROM (
        SELECT e.tableoid::regclass AS home, ROW(e.ctid, e.id, %s, e.properties, NULL)::graph_once.stored_row AS stored
        FROM %s e WHERE %s ORDER BY graph_once.to_bigint(e.id) FOR UPDATE) locked) sized
    GROUP BY part, home ORDER BY part, home
    $rows$, CASE WHEN is_edge THEN 'e.start_id, e.end_id' ELSE 'NULL, NULL' END, source, condition);
  RETURN parts;
END $$;

-- Locks the vertices' outgoing edges of one label.
CREATE OR REPLACE FUNCTION graph_once.lock_outgoing(label graph_once.label, vertex_ids ag_catalog.graphid[])
RETURNS tid[] LANGUAGE sql AS $$
  SELECT graph_once.lock_rows_by_id(label, graph_once.sides_of(graph_once.declaration(label.id), '{start_id}'),
    vertex_ids)
$$;

-- For a client whose writes take several statements that remove or move edges. It locks all edges of the
-- vertices, or where those statements are only edge sets, the outgoing ones of their `labels`.
CREATE OR REPLACE FUNCTION graph_once.lock_edges_ahead(
  graph text, vertices graph_once.key[], labels integer[], wait_ms integer)
RETURNS void LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  ids ag_catalog.graphid[] := graph_once.ids_of(graph_once.find_vertices(graph, vertices));
  label_id integer;
BEGIN
  IF labels IS NULL THEN PERFORM graph_once.lock_edges(graph, ids); END IF;
  FOR label_id IN SELECT id FROM unnest(labels) id GROUP BY id ORDER BY (graph_once.declaration(id)).age_id LOOP
    PERFORM graph_once.lock_outgoing(graph_once.open_label(graph, label_id, will_write => true), ids);
  END LOOP;
END $$;

-- Deletes every edge of the vertices, under any label. Says whether that may have run triggers.
-- The caller holds the vertices' claims, so no guarded writer is at work on these edges.
CREATE OR REPLACE FUNCTION graph_once.detach(
  label graph_once.label, vertices graph_once.stored_row[], retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  all_edges regclass := format('%I._ag_label_edge', label.graph);
  vertex_ids ag_catalog.graphid[] := graph_once.ids_of(vertices);
  parts refcursor;
  home regclass;
  edges graph_once.stored_row[];
  triggers_ran boolean;
BEGIN
  -- A further pass takes the edges that triggers changed or added during the one before.
  FOR pass IN 1 .. 100 LOOP
    IF NOT graph_once.lock_edges(label.graph, vertex_ids) THEN RETURN pass > 1; END IF;
    parts := graph_once.open_edges(label.graph, vertex_ids);
    triggers_ran := false;
    LOOP
      FETCH parts INTO home, edges;
      EXIT WHEN NOT FOUND;
      IF triggers_ran THEN
        edges := graph_once.unmoved_edges(all_edges, home, edges);
        CONTINUE WHEN edges IS NULL;
      END IF;
      PERFORM graph_once.record_removed(label.graph_id, edges, retention);
      PERFORM graph_once.delete_edges(all_edges, home, graph_once.row_ids_of(edges));
      IF graph_once.sets_off_writes(home) THEN
        triggers_ran := true;
        PERFORM graph_once.check_may_share(home);
      END IF;
    END LOOP;
    CLOSE parts;
    IF NOT triggers_ran THEN RETURN pass > 1; END IF;
  END LOOP;
  RAISE triggered_action_exception
    USING MESSAGE = 'a trigger keeps adding edges to the vertex that is being deleted';
END $$;

-- Those of the edges that are still where they were. Null if none is.
CREATE OR REPLACE FUNCTION graph_once.unmoved_edges(
  all_edges regclass, home regclass, edges graph_once.stored_row[])
RETURNS graph_once.stored_row[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
  EXECUTE format($unmoved$
    SELECT array_agg(ROW(e.ctid, e.id, e.start_id, e.end_id, e.properties, NULL)::graph_once.stored_row)
    FROM %s e WHERE e.tableoid = $1 AND e.ctid = ANY ($2) $unmoved$, all_edges)
  INTO edges USING home, graph_once.row_ids_of(edges);
  RETURN edges;
END $$;

-- On the label's own table if the caller may, so that its statement triggers and policies apply, and no
-- other's publication.
CREATE OR REPLACE FUNCTION graph_once.delete_edges(all_edges regclass, home regclass, row_ids tid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  deleted integer;
BEGIN
  IF has_table_privilege(home, 'DELETE') THEN
    PERFORM graph_once.delete_rows(home, row_ids);
  ELSE
    EXECUTE format('DELETE FROM %s e WHERE e.tableoid = $1 AND e.ctid = ANY ($2)', all_edges)
      USING home, row_ids;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    PERFORM graph_once.account_for_rows(deleted, cardinality(row_ids));
  END IF;
END $$;

-- For rows that go with no write of their own: moves their claims on, forgets their receipts and emits their
-- events. They have one label, which may be undeclared.
CREATE OR REPLACE FUNCTION graph_once.record_removed(
  graph_id uuid, rows graph_once.stored_row[], retention interval)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration_by_id(graph_id, rows[1].id);
  changes graph_once.change[];
BEGIN
  IF declared.id IS NULL THEN RETURN; END IF;
  changes := graph_once.name_changes(declared, ARRAY(
    SELECT graph_once.unnamed_change(id, start_id, end_id, before => properties, after => NULL)
    FROM unnest(rows)));
  DELETE FROM graph_once.receipts WHERE key = ANY (ARRAY(SELECT (unnest(changes)).claim)) AND expires_at IS NULL;
  PERFORM graph_once.count_changes(declared, changes, expiry => clock_timestamp() + retention);
END $$;

-- The same for each part of a cursor such as `open_edges` gives. With `deletes` it also deletes the rows.
CREATE OR REPLACE FUNCTION graph_once.record_all_removed(
  graph_id uuid, parts refcursor, deletes boolean, retention interval)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  home regclass;
  rows graph_once.stored_row[];
BEGIN
  LOOP
    FETCH parts INTO home, rows;
    EXIT WHEN NOT FOUND;
    PERFORM graph_once.record_removed(graph_id, rows, retention);
    IF deletes THEN PERFORM graph_once.delete_rows(home, graph_once.row_ids_of(rows)); END IF;
  END LOOP;
  CLOSE parts;
END $$;
