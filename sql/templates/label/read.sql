-- What a client gets for the keys that have an entity. Its settings are those of look.sql.
CREATE OR REPLACE FUNCTION {{read}}(keys graph_once.key[], ends graph_once.stored_row[])
RETURNS SETOF graph_once.read_entity LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off SET extra_float_digits = 3
AS $read$
#variable_conflict use_variable
BEGIN
  IF {{is_adopting}} OR NOT graph_once.is_read_plainly({{marker}}, {{table_name}})
    OR graph_once.has_obstacle(ends) THEN
    RETURN QUERY SELECT * FROM graph_once.read_with_care({{graph_name}}, keys, ends);
    RETURN;
  END IF;
  RETURN QUERY
  SELECT wanted.place, false,
    graph_once.to_bigint(t.id), graph_once.to_bigint(t.start_id), graph_once.to_bigint(t.end_id),
    graph_once.version_after(
      (SELECT c.version FROM graph_once.claims c WHERE c.key = keys[wanted.place].claim), true, 0),
    textin(ag_catalog.agtype_out(t.properties))
  FROM (SELECT generate_subscripts(keys, 1) AS place, {{wanted}}) wanted,
    LATERAL (SELECT t.id, {{ends}}, t.properties FROM ONLY {{table}} t WHERE {{matches_key}} LIMIT 1)
      t (id, start_id, end_id, properties);
  IF NOT FOUND OR cardinality(keys) > 1 THEN
    PERFORM graph_once.check_not_rewritten({{table_name}});
  END IF;
END $read$;
