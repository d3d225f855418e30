-- Creates an entity in Cypher, and gives its id. Only for a plain table, where the search path reaches no code of the owner's.
-- Cypher gets an edge's endpoints as values, so it has nothing to match and no plan to get wrong.
CREATE OR REPLACE FUNCTION {{cypher_create}}(arguments ag_catalog.agtype, OUT id ag_catalog.graphid)
LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp AS $create$
BEGIN
  SELECT made::graphid INTO STRICT id
  FROM cypher({{graph_name}}, $$ {{create_clause}} SET x = p RETURN id(x) $$, arguments) AS (made agtype);
END $create$;
