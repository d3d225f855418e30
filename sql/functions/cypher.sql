-- The user's own Cypher.

-- Runs a user's Cypher with the settings that it needs, and leaves the caller's as they were.
CREATE OR REPLACE FUNCTION graph_once.run_cypher(statement text, parameters text) RETURNS SETOF text[]
LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
  bound agtype := agtype_in(textout(parameters));  -- also loads AGE, before the statement is parsed
BEGIN
  RETURN QUERY EXECUTE statement USING bound;
END $$;
