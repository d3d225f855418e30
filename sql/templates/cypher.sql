-- The Cypher writer of one label. Each function returns the entity's id.
-- They run only on a plain table, so their search path reaches no code of the user's.
-- Cypher gets its vertices and edges as values, so it has nothing to match and no plan to get wrong.
--# if edge
CREATE OR REPLACE FUNCTION {{cypher_create}}(properties ag_catalog.agtype, start_id ag_catalog.graphid, end_id ag_catalog.graphid)
--# else
CREATE OR REPLACE FUNCTION {{cypher_create}}(properties ag_catalog.agtype)
--# end
RETURNS ag_catalog.graphid LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp AS $create$
DECLARE
--# if edge
  arguments ag_catalog.agtype := agtype_build_map('p', properties,
    'a', agtype_in(textout('{"id": ' || start_id::text || ', "label": "", "properties": {}}::vertex')),
    'b', agtype_in(textout('{"id": ' || end_id::text || ', "label": "", "properties": {}}::vertex')));
--# else
  arguments ag_catalog.agtype := agtype_build_map('p', properties);
--# end
  id ag_catalog.graphid;
BEGIN
  SELECT made::graphid INTO STRICT id FROM cypher({{graph_name}}, $$
--# if edge
    WITH $a AS a, $b AS b, $p AS p CREATE (a)-[x:`{{label_name}}`]->(b) SET x = p RETURN id(x)
--# else
    WITH $p AS p CREATE (x:`{{label_name}}`) SET x = p RETURN id(x)
--# end
  $$, arguments) AS (made agtype);
  RETURN id;
END $create$;

--# if edge
CREATE OR REPLACE FUNCTION {{cypher_update}}(id ag_catalog.graphid, properties ag_catalog.agtype, start_id ag_catalog.graphid, end_id ag_catalog.graphid)
--# else
CREATE OR REPLACE FUNCTION {{cypher_update}}(id ag_catalog.graphid, properties ag_catalog.agtype)
--# end
RETURNS ag_catalog.graphid LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp AS $update$
DECLARE
  arguments ag_catalog.agtype := agtype_build_map('p', properties, 'x', agtype_in(textout('{"id": ' || id::text || ', "label": "{{label_name}}", '
--# if edge
    || '"end_id": ' || end_id::text || ', "start_id": ' || start_id::text || ', "properties": {}}::edge')));
--# else
    || '"properties": {}}::vertex')));
--# end
BEGIN
  PERFORM FROM cypher({{graph_name}}, $$ WITH $x AS x, $p AS p SET x = p $$, arguments) AS (nothing agtype);
  RETURN id;
END $update$;
