-- The reads that clients call. Each sees one moment.

CREATE OR REPLACE FUNCTION graph_once.has_obstacle(rows graph_once.stored_row[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  FOR n IN 1 .. cardinality(rows) LOOP
    IF rows[n].obstacle IS NOT NULL THEN RETURN true; END IF;
  END LOOP;
  RETURN false;
END $$;

-- What a label's `read` gives, where keys may be duplicated or hidden.
CREATE OR REPLACE FUNCTION graph_once.read_with_care(
  graph text, keys graph_once.key[], ends graph_once.stored_row[])
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE AS $$
DECLARE
  rows graph_once.stored_row[] :=
    graph_once.read_rows(graph, keys, ends, graph_once.room_for_each(cardinality(keys)));
  entity graph_once.stored_row;
BEGIN
  FOR n IN 1 .. cardinality(keys) LOOP
    entity := rows[n];
    IF graph_once.obstacle_to(entity, ends[keys[n].start_at], ends[keys[n].end_at]) = 'duplicated' THEN
      RETURN NEXT ROW(n, true, NULL, NULL, NULL, NULL, NULL)::graph_once.read_entity;
    ELSIF entity.id IS NOT NULL THEN
      RETURN NEXT ROW(n, false,
        graph_once.to_bigint(entity.id), graph_once.to_bigint(entity.start_id),
          graph_once.to_bigint(entity.end_id),
        graph_once.version_after((SELECT c.version FROM graph_once.claims c WHERE c.key = keys[n].claim),
          true, 0),
        graph_once.to_text(coalesce(entity.properties,
          (graph_once.read_rows(graph, keys[n:n], ends,
            room => NULL))[1].properties)))::graph_once.read_entity;
    END IF;
  END LOOP;
END $$;

-- The edges that have a vertex at one of `sides`, oldest first, each with the vertex at its other end.
CREATE OR REPLACE FUNCTION graph_once.read_adjacent(graph text, label_id integer, vertex graph_once.key,
  sides graph_once.id_column[])
RETURNS TABLE (is_duplicated boolean, id bigint, start_id bigint, end_id bigint, properties text,
  neighbor_id bigint, neighbor_label text, neighbor_properties text)
LANGUAGE plpgsql STABLE
SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off SET extra_float_digits = 3
AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, label_id, will_write => false);
  own graph_once.stored_row := (graph_once.read_rows(graph, ARRAY[vertex], NULL, room => 0))[1];
BEGIN
  is_duplicated := own.obstacle IS NOT DISTINCT FROM 'duplicated';
  IF is_duplicated THEN
    RETURN NEXT;
    RETURN;
  END IF;
  RETURN QUERY
  WITH edges AS (
    SELECT e.*, CASE WHEN e.start_id OPERATOR(ag_catalog.=) own.id THEN e.end_id ELSE e.start_id END AS other
    FROM graph_once.rows_by_id(label, sides, ARRAY[own.id]) e)
  SELECT false, graph_once.to_bigint(e.id), graph_once.to_bigint(e.start_id), graph_once.to_bigint(e.end_id),
    textin(ag_catalog.agtype_out(e.properties)),
    graph_once.to_bigint(v.id), v.label_name, textin(ag_catalog.agtype_out(v.properties))
  FROM edges e
  LEFT JOIN graph_once.vertices_by_id(label.graph_id, ARRAY(SELECT DISTINCT other FROM edges)) v
    ON v.id OPERATOR(ag_catalog.=) e.other
  ORDER BY e.id;
END $$;
