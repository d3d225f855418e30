-- The label's part of write/shortcut.sql: from the claim to the change in the table.
-- It gives null, and has changed nothing, where the shortcut does not apply.
CREATE OR REPLACE FUNCTION {{merge_one}}(key graph_once.key, start_id ag_catalog.graphid, end_id ag_catalog.graphid,
  props ag_catalog.agtype, receipt uuid, by_cypher boolean)
RETURNS graph_once.lone_merge LANGUAGE plpgsql AS $merge_one$
#variable_conflict use_variable
DECLARE
  done graph_once.lone_merge := CASE WHEN NOT {{is_adopting}} AND {{marker}}::regclass IS NOT NULL AND {{lock_table}}() = 'plain'
    THEN graph_once.claim_one(key, receipt, {{has_change_events}}) END;
BEGIN
  IF done.version IS NULL THEN RETURN done; END IF;
  SELECT t.ctid, t.id, t.properties, t.properties OPERATOR(ag_catalog.||) props
  INTO done.row_id, done.id, done.before, done.after
  FROM ONLY {{table}} t, (SELECT (key).text AS key, start_id, end_id) wanted WHERE {{matches_key}} FOR NO KEY UPDATE OF t;

  IF by_cypher THEN
    done.id := CASE WHEN done.id IS NULL THEN {{cypher_create}}(graph_once.create_arguments(props, start_id, end_id))
      WHEN graph_once.is_same(done.before, done.after) THEN done.id
      ELSE {{cypher_update}}({{label_name}}, done.id, start_id, end_id, done.after) END;
  ELSIF done.id IS NULL THEN
    INSERT INTO {{table}} AS t ({{columns}}) VALUES ({{new_values}}) RETURNING t.id INTO STRICT done.id;
  ELSIF NOT graph_once.is_same(done.before, done.after) THEN
    UPDATE ONLY {{table}} t SET properties = done.after WHERE t.ctid = done.row_id;
  END IF;
  RETURN done;
END $merge_one$;
