-- For each key, whether its entity exists, though a row policy may hide it from the caller.
-- It runs as the table's owner, and gives null where a policy binds even that role.
CREATE OR REPLACE FUNCTION {{exist}}(
  keys text[]
--# if edge
  , starts integer[], ends integer[], endpoint_labels integer[], endpoint_keys text[]
--# end
) RETURNS boolean[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $exist$
#variable_conflict use_variable
--# if edge
DECLARE
  endpoint_ids ag_catalog.graphid[];
--# end
BEGIN
  IF row_security_active({{table_name}}::regclass) OR NOT graph_once.is_caller_a_writer() THEN RETURN NULL; END IF;
--# if edge
  IF graph_once.binds_any(endpoint_labels) THEN RETURN NULL; END IF;
  SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
--# end
  RETURN ARRAY(
    SELECT (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1) IS NOT NULL
    FROM (SELECT generate_subscripts(keys, 1) n) wanted);
END $exist$;

