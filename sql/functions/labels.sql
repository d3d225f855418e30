-- Reaching the few functions that each graph and label has of its own. sql/templates has them.

CREATE OR REPLACE FUNCTION graph_once.graph_function(graph text, role text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT quote_ident(graph) || '."graph_once:' || role || '"' $$;

CREATE OR REPLACE FUNCTION graph_once.label_function(graph text, label_id integer, role text) RETURNS text
LANGUAGE sql STABLE AS $$ SELECT graph_once.graph_function(graph, label_id::text || ':' || role) $$;

-- An error if the label was dropped. `will_write` locks its table, and learns what kind that is.
CREATE OR REPLACE FUNCTION graph_once.open_label(graph text, label_id integer, will_write boolean)
RETURNS graph_once.label LANGUAGE plpgsql AS $$
DECLARE
  opened record;
BEGIN
  EXECUTE 'SELECT ' || graph_once.label_function(graph, label_id, 'open') || '($1) AS label'
  INTO opened USING will_write;
  RETURN opened.label;
END $$;
