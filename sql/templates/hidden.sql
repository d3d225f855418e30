-- For each key, whether its entity exists, though a row policy may hide it from the caller. The
-- unique index tells a writer as much. It runs as the table's owner, and gives null where a policy binds even that role.
CREATE OR REPLACE FUNCTION {{exist}}(
  keys text[]
--# if edge
  , starts integer[], ends integer[], endpoint_ids ag_catalog.graphid[]
--# end
) RETURNS boolean[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $exist$
#variable_conflict use_variable
BEGIN
  IF row_security_active({{table_name}}::regclass)
    OR NOT has_table_privilege(graph_once.calling_role(), {{table_name}}::regclass, 'INSERT')
  THEN
    RETURN NULL;
  END IF;
  RETURN ARRAY(
    SELECT (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1) IS NOT NULL
    FROM (SELECT generate_subscripts(keys, 1) n) wanted);
END $exist$;

