-- Storing one entity in a plain table, where the settings of these functions and of their callers
-- reach no code of the owner's. Each gives the entity's id.

-- Updates the row, or creates one if there is none.
CREATE OR REPLACE FUNCTION {{store_by_sql}}(row_id tid, ends graph_once.stored_row[], props ag_catalog.agtype,
  OUT id ag_catalog.graphid)
LANGUAGE plpgsql AS $store$
#variable_conflict use_variable
DECLARE
  wear text := graph_once.add_wear();
BEGIN
  IF row_id IS NULL THEN
    INSERT INTO {{table}} AS t ({{columns}}) VALUES ({{new_values}}) RETURNING t.id INTO STRICT id;
  ELSE
    UPDATE ONLY {{table}} t SET properties = props WHERE t.ctid = row_id RETURNING t.id INTO STRICT id;
  END IF;
END $store$;

-- Cypher gets an edge's endpoints as values, so it has nothing to match and no plan to get wrong.
CREATE OR REPLACE FUNCTION {{create_by_cypher}}(arguments ag_catalog.agtype, OUT id ag_catalog.graphid)
LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp AS $create$
BEGIN
  SELECT made::graphid INTO STRICT id
  FROM cypher({{graph_name}}, $$ {{create_clause}} SET x = properties($p) RETURN id(x) $$, arguments)
    AS (made agtype);
END $create$;
