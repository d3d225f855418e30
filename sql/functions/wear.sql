-- AGE 1.8 leaks an entry of a cache at each SQL statement that writes to a label's table, and every later
-- such statement on that connection walks past them all. A connection's wear is the number of those that
-- it has committed.

CREATE OR REPLACE FUNCTION graph_once.wear() RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT coalesce(nullif(current_setting('graph_once.wear', true), '')::bigint, 0)
$$;

CREATE OR REPLACE FUNCTION graph_once.add_wear() RETURNS text
LANGUAGE sql AS $$ SELECT set_config('graph_once.wear', (graph_once.wear() + 1)::text, false) $$;

-- Says whether the caller is to replace this connection, on which the walk then takes 0.1 ms.
-- If so the count starts again, since behind a pooler the connection lives on.
CREATE OR REPLACE FUNCTION graph_once.give_up_if_worn() RETURNS boolean LANGUAGE sql AS $$
  SELECT CASE WHEN graph_once.wear() < 5000 THEN false ELSE set_config('graph_once.wear', '0', false) = '0' END
$$;
