-- Reads entities of one label by key. The answers have the form that write.sql describes, or are null.
CREATE OR REPLACE FUNCTION {{read}}(
  claims uuid[], keys text[]
--# if edge
  , starts integer[], ends integer[], endpoint_labels integer[], endpoint_keys text[]
--# end
) RETURNS text[] LANGUAGE plpgsql STABLE
SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $read$
#variable_conflict use_variable
DECLARE
  life regclass := {{marker}}::regclass;
--# if edge
  endpoint_ids graphid[] := graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys);
--# end
BEGIN
  RETURN ARRAY(
    SELECT CASE
--# if adopting
      WHEN (SELECT count(*) > 1 FROM ONLY {{table}} WHERE {{is_entity_n}}) THEN 'refused duplicate_key'
--# end
--# if edge
      WHEN '-1' IN (endpoint_ids[starts[n]], endpoint_ids[ends[n]]) THEN 'refused duplicate_key'
--# end
      WHEN true THEN (
--# if edge
        SELECT concat(id, ',', start_id, ',', end_id, ' unchanged ',
--# else
        SELECT concat(id, ' unchanged ',
--# end
          greatest((SELECT version FROM graph_once.claims WHERE key = claims[n]), 1), ' ', textin(agtype_out(properties)))
        FROM ONLY {{table}} WHERE {{is_entity_n}}) END
    FROM (SELECT generate_subscripts(keys, 1) n) wanted);
END $read$;

--# if edge
-- The edges that leave or reach a vertex, each with the vertex at its other end.
CREATE OR REPLACE FUNCTION {{edges_of}}(vertex_label integer, vertex_key text, outgoing boolean, incoming boolean)
RETURNS TABLE (edge text, neighbor text) LANGUAGE plpgsql STABLE
SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $edges_of$
DECLARE
  life regclass := {{marker}}::regclass;
  vertex graphid := (graph_once.find_vertices({{graph_name}}, ARRAY[vertex_label], ARRAY[vertex_key]))[1];
BEGIN
  IF vertex = '-1' THEN
    RETURN NEXT;  -- a row of nulls: the key is duplicated
  END IF;
  RETURN QUERY
  WITH edges AS (
    SELECT *, end_id AS other FROM ONLY {{table}} WHERE outgoing AND start_id = vertex
    UNION ALL
    SELECT *, start_id FROM ONLY {{table}} WHERE incoming AND end_id = vertex AND NOT (outgoing AND start_id = end_id))
  SELECT
    format('{"id": %s, "label": "{{label_name}}", "end_id": %s, "start_id": %s, "properties": %s}::edge', e.id, e.end_id, e.start_id, e.properties),
    CASE WHEN v.id IS NOT NULL THEN format('{"id": %s, "label": "%s", "properties": %s}::vertex', v.id, v.label_name, v.properties) END
  FROM edges e LEFT JOIN graph_once.vertices_by_id({{graph_id}}, ARRAY(SELECT DISTINCT other FROM edges)) v ON v.id = e.other
  ORDER BY e.id;
END $edges_of$;
--# else
-- The id of each key's vertex, for `graph_once.find_vertices`.
CREATE OR REPLACE FUNCTION {{find}}(keys text[]) RETURNS ag_catalog.graphid[] LANGUAGE plpgsql STABLE
SET search_path = ag_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $find$
DECLARE
  life regclass := {{marker}}::regclass;
BEGIN
  RETURN ARRAY(
    SELECT CASE
--# if adopting
      WHEN (SELECT count(*) > 1 FROM ONLY {{table}} WHERE {{is_entity_n}}) THEN '-1'
--# end
      WHEN true THEN coalesce((SELECT id FROM ONLY {{table}} WHERE {{is_entity_n}}), '0') END
    FROM (SELECT generate_subscripts(keys, 1) n) wanted);
END $find$;
--# end
