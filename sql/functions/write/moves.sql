-- Moving a vertex's edges to another. The caller has locked the edges of both.
--
-- An edge keeps its row, and so its id and the owner's columns. Its key changes, since that has its ends',
-- so to versions and events it is deleted under the one key and created under the other.

-- The edges with their new ends. An undirected one goes from its lower key.
CREATE OR REPLACE FUNCTION graph_once.with_end_replaced(declared graph_once.labels,
  edges graph_once.stored_row[], from_id ag_catalog.graphid, into_id ag_catalog.graphid)
RETURNS TABLE (stored graph_once.stored_row, start_id ag_catalog.graphid, end_id ag_catalog.graphid)
LANGUAGE sql STABLE SET enable_nestloop = off SET jit = off AS $$
  WITH replaced AS MATERIALIZED (
    SELECT e AS stored,
      CASE WHEN e.start_id OPERATOR(ag_catalog.=) from_id THEN into_id ELSE e.start_id END AS start_id,
      CASE WHEN e.end_id OPERATOR(ag_catalog.=) from_id THEN into_id ELSE e.end_id END AS end_id
    FROM unnest(edges) e
  ), ends AS MATERIALIZED (
    SELECT v.id, v.label_name, graph_once.key_text(v.properties, v.key_names) AS key
    FROM graph_once.vertices_by_id(declared.graph, ARRAY(
      SELECT DISTINCT unnest(ARRAY[start_id, end_id]) FROM replaced WHERE declared.shape = 'undirected edge')) v
  ), judged AS (
    SELECT DISTINCT ON ((r.stored).row_id) r.*, a.key IS NOT NULL AND b.key IS NOT NULL
      AND NOT graph_once.is_lower(a.label_name, a.key, b.label_name, b.key) AS is_reversed
    FROM replaced r
    LEFT JOIN ends a ON a.id OPERATOR(ag_catalog.=) r.start_id
    LEFT JOIN ends b ON b.id OPERATOR(ag_catalog.=) r.end_id
  )
  SELECT stored, CASE WHEN is_reversed THEN end_id ELSE start_id END,
    CASE WHEN is_reversed THEN start_id ELSE end_id END
  FROM judged
$$;

-- A row for each key that some of one label's edges move to. Of the edges that then have it, the one that
-- moved least is `kept`, and its properties win. So an edge that `into_id` had comes first.
CREATE OR REPLACE FUNCTION graph_once.plan_moves(graph text, declared graph_once.labels,
  edges graph_once.stored_row[], from_id ag_catalog.graphid, into_id ag_catalog.graphid)
RETURNS TABLE (kept graph_once.stored_row, has_moved boolean, folded tid[], target graph_once.stored_row)
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  is_undirected boolean := declared.shape IS NOT DISTINCT FROM 'undirected edge';
  label graph_once.label := CASE WHEN declared.id IS NOT NULL AND from_id OPERATOR(ag_catalog.<>) into_id
    THEN graph_once.open_label(graph, declared.id, will_write => false) END;
BEGIN
  RETURN QUERY
  WITH placed AS (
    SELECT stored, start_id, end_id, 2 * ((stored).start_id OPERATOR(ag_catalog.=) from_id)::integer
      + ((stored).end_id OPERATOR(ag_catalog.=) from_id)::integer AS distance
    FROM graph_once.with_end_replaced(declared, edges, from_id, into_id)
    UNION ALL
    SELECT e, e.start_id, e.end_id, 0 FROM graph_once.rows_by_id(label, '{start_id, end_id}', ARRAY[into_id]) e
    WHERE label.id IS NOT NULL AND from_id OPERATOR(ag_catalog.<>) ALL (ARRAY[e.start_id, e.end_id])
  ), keyed AS (
    SELECT *, coalesce(graph_once.key_text((stored).properties, declared.key_names),
        (stored).row_id::text) COLLATE "C" AS key,
      CASE WHEN is_undirected THEN ARRAY[least(start_id, end_id), greatest(start_id, end_id)]
        ELSE ARRAY[start_id, end_id] END AS ends
    FROM placed
  ), grouped AS (
    SELECT array_agg(stored ORDER BY distance, (stored).id) AS rows, min(distance) > 0 AS has_moved,
      (array_agg(start_id ORDER BY distance, (stored).id))[1] AS start_id,
      (array_agg(end_id ORDER BY distance, (stored).id))[1] AS end_id,
      graph_once.merged((stored).properties ORDER BY distance DESC, (stored).id DESC) AS properties
    FROM keyed GROUP BY key, ends HAVING max(distance) > 0
  )
  SELECT rows[1], g.has_moved, CASE WHEN cardinality(rows) > 1 THEN graph_once.row_ids_of(rows[2:]) END,
    ROW(rows[1].row_id, rows[1].id, start_id, end_id, properties, NULL)::graph_once.stored_row
  FROM grouped g;
END $$;

-- `befores` have no properties where the edge has a new key. What is stored now is what triggers left.
CREATE OR REPLACE FUNCTION graph_once.record_moves(
  graph text, declared graph_once.labels, befores graph_once.stored_row[])
RETURNS void LANGUAGE plpgsql SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  changes graph_once.change[];
BEGIN
  FOR changes IN
    SELECT array_agg(graph_once.unnamed_change(e.id, e.start_id, e.end_id, b.properties, e.properties))
    FROM graph_once.rows_by_id(graph_once.open_label(graph, declared.id, will_write => false), '{id}',
      graph_once.ids_of(befores)) e
    JOIN unnest(befores) b ON b.id OPERATOR(ag_catalog.=) e.id
    WHERE NOT graph_once.is_same(b.properties, e.properties)
    GROUP BY b.properties IS NULL
  LOOP
    PERFORM graph_once.count_changes(declared, graph_once.name_changes(declared, changes), expiry => NULL);
  END LOOP;
END $$;

-- For some edges of one table.
CREATE OR REPLACE FUNCTION graph_once.move_some_edges(label graph_once.label, home regclass,
  edges graph_once.stored_row[], from_id ag_catalog.graphid, into_id ag_catalog.graphid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration_by_id(label.graph_id, edges[1].id);
  due record;
  written integer;
BEGIN
  WITH moves AS (SELECT * FROM graph_once.plan_moves(label.graph, declared, edges, from_id, into_id))
  SELECT ARRAY(SELECT unnest(folded) FROM moves) AS folded,
    array_agg(target) FILTER (WHERE NOT record_image_eq(kept, target)) AS targets,
    array_agg(ROW(NULL, (kept).id, NULL, NULL, CASE WHEN NOT has_moved THEN (kept).properties END,
      NULL)::graph_once.stored_row) AS befores
  INTO due FROM moves;

  PERFORM graph_once.check_may_share(home);
  -- These go first, or the key's index would refuse the moves.
  IF cardinality(due.folded) > 0 THEN
    PERFORM graph_once.delete_rows(home, due.folded);
  END IF;
  IF due.targets IS NOT NULL THEN
    EXECUTE format($move$
      UPDATE ONLY %s stored SET start_id = sent.start_id, end_id = sent.end_id, properties = sent.properties
      FROM unnest($1) sent WHERE stored.ctid = sent.row_id AND stored.ctid = ANY ($2) $move$, home)
    USING due.targets, graph_once.row_ids_of(due.targets);
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM graph_once.account_for_rows(written, cardinality(due.targets));
  END IF;
  IF declared.id IS NOT NULL THEN
    PERFORM graph_once.record_moves(label.graph, declared, due.befores);
  END IF;
END $$;

-- The two ids are the same where a vertex has been given another key.
CREATE OR REPLACE FUNCTION graph_once.move_edges(
  label graph_once.label, from_id ag_catalog.graphid, into_id ag_catalog.graphid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  parts refcursor := graph_once.open_edges(label.graph, ARRAY[from_id]);
  is_applying boolean := graph_once.set_applying(true);
  home regclass;
  edges graph_once.stored_row[];
BEGIN
  LOOP
    FETCH parts INTO home, edges;
    EXIT WHEN NOT FOUND;
    PERFORM graph_once.move_some_edges(label, home, edges, from_id, into_id);
  END LOOP;
  CLOSE parts;
  is_applying := graph_once.set_applying(false);
  IF from_id OPERATOR(ag_catalog.<>) into_id AND graph_once.lock_edges(label.graph, ARRAY[from_id]) THEN
    RAISE triggered_action_exception
      USING MESSAGE = 'a trigger kept or added an edge at the vertex that is being merged away';
  END IF;
END $$;
