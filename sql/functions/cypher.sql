-- The user's own Cypher.

-- Runs it with the settings that it needs, and leaves the caller's as they were. AGE's schema goes
-- ahead of the caller's search path, on which the user's policies and functions still find theirs.
CREATE OR REPLACE FUNCTION graph_once.run_cypher(statement text, parameters text, is_explain boolean,
  caller_path text DEFAULT current_setting('search_path'))
RETURNS SETOF text[] LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
  bound ag_catalog.agtype := ag_catalog.agtype_in(textout(parameters));  -- also loads AGE, before the statement is parsed
  path text := set_config('search_path', concat_ws(', ', 'ag_catalog', nullif(trim(caller_path), '')), true);
  line text;
BEGIN
  IF is_explain THEN
    FOR line IN EXECUTE statement USING bound LOOP
      RETURN NEXT ARRAY[to_json(line)::text];
    END LOOP;
  ELSE
    RETURN QUERY EXECUTE statement USING bound;
  END IF;
END $$;
