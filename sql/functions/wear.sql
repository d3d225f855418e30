-- AGE 1.8 leaks an entry of a cache at each SQL statement that writes to a label's table, and every later
-- such statement on that connection walks past them all. So these are counted, and a pool that can
-- replaces the connection.

CREATE OR REPLACE FUNCTION graph_once.sql_writes() RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT coalesce(nullif(current_setting('graph_once.sql_writes', true), '')::bigint, 0)
$$;

CREATE OR REPLACE FUNCTION graph_once.set_sql_writes(count bigint) RETURNS boolean LANGUAGE sql AS $$
  SELECT set_config('graph_once.sql_writes', count::text, false) IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION graph_once.count_sql_write() RETURNS boolean
LANGUAGE sql AS $$ SELECT graph_once.set_sql_writes(graph_once.sql_writes() + 1) $$;

-- At this many, the walk takes 0.1 ms. It then counts anew, since behind a pooler the connection lives on.
CREATE OR REPLACE FUNCTION graph_once.is_worn_out() RETURNS boolean LANGUAGE sql AS $$
  SELECT CASE WHEN graph_once.sql_writes() >= 5000 THEN graph_once.set_sql_writes(0) ELSE false END
$$;
