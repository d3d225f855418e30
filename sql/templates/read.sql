-- Reads entities of one label by key. Each key gets a row: an answer as write.sql describes it, or null.
CREATE OR REPLACE FUNCTION {{read_by_key}}(
  claims uuid[], keys text[]
--# if edge
  , starts integer[], ends integer[], endpoint_labels integer[], endpoint_keys text[]
--# end
) RETURNS SETOF text LANGUAGE plpgsql STABLE
SET extra_float_digits = 3 SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $read$
#variable_conflict use_variable
DECLARE
  life regclass := {{marker}}::regclass;
--# if edge
  endpoint_ids ag_catalog.graphid[] := graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys);
--# end
BEGIN
  RETURN QUERY
  SELECT CASE
--# if adopting
    WHEN {{is_duplicated_n}} THEN 'refused duplicate_key'
--# end
--# if edge
    WHEN graph_once.is_ambiguous(endpoint_ids[starts[wanted.n]]) OR graph_once.is_ambiguous(endpoint_ids[ends[wanted.n]])
      THEN 'refused duplicate_key'
--# end
    WHEN true THEN (
--# if edge
      SELECT concat(t.id, ',', t.start_id, ',', t.end_id, ' unchanged ',
--# else
      SELECT concat(t.id, ' unchanged ',
--# end
        greatest((SELECT c.version FROM graph_once.claims c WHERE c.key = claims[wanted.n]), 1), ' ', t.properties)
      FROM ONLY {{table}} t WHERE {{is_entity_n}}) END
  FROM (SELECT generate_subscripts(keys, 1) n) wanted;
  PERFORM graph_once.check_not_rewritten({{table_name}}::regclass);
END $read$;

-- Locks the rows of entities whose claims the caller holds, against clients that take no claim.
CREATE OR REPLACE FUNCTION {{lock_rows}}(
  wait_ms integer, keys text[]
--# if edge
  , starts integer[], ends integer[], endpoint_labels integer[], endpoint_keys text[]
--# end
) RETURNS void LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $lock_rows$
#variable_conflict use_variable
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  life regclass := {{marker}}::regclass;
--# if edge
  endpoint_ids ag_catalog.graphid[];
--# end
BEGIN
--# if edge
  SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
--# end
  PERFORM (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1 FOR NO KEY UPDATE)
  FROM (SELECT generate_subscripts(keys, 1) n) wanted;
END $lock_rows$;

--# if edge
-- The edges that leave or reach a vertex, each with the vertex at its other end.
CREATE OR REPLACE FUNCTION {{edges_of}}(vertex_label integer, vertex_key text, outgoing boolean, incoming boolean)
RETURNS TABLE (edge text, neighbor text) LANGUAGE plpgsql STABLE
SET extra_float_digits = 3 SET enable_seqscan = off SET enable_nestloop = off SET jit = off
AS $edges_of$
#variable_conflict use_variable
DECLARE
  life regclass := {{marker}}::regclass;
  vertex ag_catalog.graphid := (graph_once.find_vertices({{graph_name}}, ARRAY[vertex_label], ARRAY[vertex_key]))[1];
BEGIN
  IF graph_once.is_ambiguous(vertex) THEN
    RETURN NEXT;  -- a row of nulls: the key is duplicated
  END IF;
  RETURN QUERY
  WITH edges AS (
    SELECT t.id, t.start_id, t.end_id, t.properties, t.end_id AS other FROM ONLY {{table}} t
    WHERE outgoing AND t.start_id OPERATOR(ag_catalog.=) vertex
    UNION ALL
    SELECT t.id, t.start_id, t.end_id, t.properties, t.start_id FROM ONLY {{table}} t
    WHERE incoming AND t.end_id OPERATOR(ag_catalog.=) vertex AND NOT (outgoing AND t.start_id OPERATOR(ag_catalog.=) t.end_id))
  SELECT
    format('{"id": %s, "label": "{{label_name}}", "end_id": %s, "start_id": %s, "properties": %s}::edge', e.id, e.end_id, e.start_id, e.properties),
    CASE WHEN v.id IS NOT NULL THEN format('{"id": %s, "label": "%s", "properties": %s}::vertex', v.id, v.label_name, v.properties) END
  FROM edges e LEFT JOIN graph_once.vertices_by_id({{graph_id}}, ARRAY(SELECT DISTINCT other FROM edges)) v
    ON v.id OPERATOR(ag_catalog.=) e.other
  ORDER BY e.id;
  PERFORM graph_once.check_not_rewritten({{table_name}}::regclass);
END $edges_of$;
--# else
-- The id of each key's vertex, for `graph_once.find_vertices`.
CREATE OR REPLACE FUNCTION {{find}}(keys text[]) RETURNS ag_catalog.graphid[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $find$
#variable_conflict use_variable
DECLARE
  life regclass := {{marker}}::regclass;
  ids ag_catalog.graphid[];
BEGIN
  ids := ARRAY(
    SELECT CASE
--# if adopting
      WHEN {{is_duplicated_n}} THEN '-1'
--# end
      WHEN true THEN coalesce((SELECT t.id FROM ONLY {{table}} t WHERE {{is_entity_n}}), '0') END
    FROM (SELECT generate_subscripts(keys, 1) n) wanted);
  IF array_position(ids, '0') IS NOT NULL THEN
    PERFORM graph_once.check_not_rewritten({{table_name}}::regclass);
  END IF;
  RETURN ids;
END $find$;
--# end
