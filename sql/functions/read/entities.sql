-- The reads that clients call. Each sees one moment.

-- The entity of each key, or a row of nulls. 
CREATE OR REPLACE FUNCTION graph_once.read_keys(graph text,
  keys graph_once.key[], endpoints graph_once.key[])
RETURNS TABLE (is_duplicated boolean, id bigint, start_id bigint, end_id bigint, version bigint, properties text)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off SET extra_float_digits = 3
AS $$
DECLARE
  ends graph_once.stored_row[] := graph_once.find_vertices(graph, endpoints);
  rows graph_once.stored_row[] := graph_once.read_rows(graph, keys, ends, graph_once.room_for_each(cardinality(keys)));
BEGIN
  RETURN QUERY
  SELECT graph_once.obstacle_to(entity, ends[keys[n].start_at], ends[keys[n].end_at]) = 'duplicated',
    graph_once.to_bigint((entity).id), graph_once.to_bigint((entity).start_id), graph_once.to_bigint((entity).end_id),
    graph_once.version_after((SELECT c.version FROM graph_once.claims c WHERE c.key = keys[n].claim), true, 0),
    textin(ag_catalog.agtype_out(CASE WHEN (entity).id IS NOT NULL AND (entity).properties IS NULL
      THEN (graph_once.read_rows(graph, keys[n:n], ends, room => NULL))[1].properties
      ELSE (entity).properties END))
  FROM (SELECT generate_subscripts(rows, 1) AS n, unnest(rows) AS entity) listed;
END $$;

-- The edges that leave or reach a vertex, oldest first, each with the vertex at its other end.
CREATE OR REPLACE FUNCTION graph_once.read_adjacent(graph text, label_id integer, vertex graph_once.key,
  outgoing boolean, incoming boolean)
RETURNS TABLE (is_duplicated boolean, id bigint, start_id bigint, end_id bigint, properties text,
  neighbor_id bigint, neighbor_label text, neighbor_properties text)
LANGUAGE plpgsql STABLE
SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off SET extra_float_digits = 3
AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, label_id, false);
  own graph_once.stored_row := (graph_once.find_vertices(graph, ARRAY[vertex]))[1];
BEGIN
  is_duplicated := coalesce(own.obstacle = 'duplicated', false);
  IF is_duplicated THEN
    RETURN NEXT;
    RETURN;
  END IF;
  RETURN QUERY
  WITH edges AS (
    SELECT e.*, e.end_id AS other FROM graph_once.rows_by_id(label, 'start_id', ARRAY[own.id]) e WHERE outgoing
    UNION ALL
    SELECT e.*, e.start_id FROM graph_once.rows_by_id(label, 'end_id', ARRAY[own.id]) e
    WHERE incoming AND NOT (outgoing AND e.start_id OPERATOR(ag_catalog.=) e.end_id))
  SELECT false, graph_once.to_bigint(e.id), graph_once.to_bigint(e.start_id), graph_once.to_bigint(e.end_id),
    textin(ag_catalog.agtype_out(e.properties)),
    graph_once.to_bigint(v.id), v.label_name, textin(ag_catalog.agtype_out(v.properties))
  FROM edges e
  LEFT JOIN graph_once.vertices_by_id(label.graph_id, ARRAY(SELECT DISTINCT other FROM edges)) v
    ON v.id OPERATOR(ag_catalog.=) e.other
  ORDER BY e.id;
  PERFORM graph_once.check_not_rewritten(label.home);
END $$;
