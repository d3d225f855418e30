-- Which graphs and labels are alive.

CREATE OR REPLACE FUNCTION graph_once.has_marker(graph_name text, id text) RETURNS boolean
LANGUAGE sql STABLE AS $$
  SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = ('graph_once:' || id)::name AND n.nspname = graph_name::name)
$$;

-- The same for a label, and cheaper. An error for a role that may not use the graph's schema.
CREATE OR REPLACE FUNCTION graph_once.is_alive(graph_name text, label_id integer) RETURNS boolean
LANGUAGE sql STABLE AS $$
  SELECT to_regclass(graph_once.graph_function(graph_name, label_id::text)) IS NOT NULL
$$;

CREATE OR REPLACE VIEW graph_once.live_graphs AS
SELECT * FROM graph_once.graphs g WHERE graph_once.has_marker(g.name, replace(g.id::text, '-', ''));

CREATE OR REPLACE VIEW graph_once.live_labels AS
SELECT l.id, l.graph, l.name, l.shape, l.key_names, l.age_id, l.adopting, l.change_events, g.name AS graph_name
FROM graph_once.labels l JOIN graph_once.live_graphs g ON g.id = l.graph
WHERE graph_once.has_marker(g.name, l.id::text);

-- The table that has the label's name. Unlike a cast, this needs no right on its schema.
CREATE OR REPLACE FUNCTION graph_once.table_of(label_id integer) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (
    SELECT c.oid FROM graph_once.labels l JOIN graph_once.graphs g ON g.id = l.graph
    JOIN pg_catalog.pg_namespace n ON n.nspname = g.name::name
    JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = l.name::name
    WHERE l.id = label_id);
END $$;

CREATE OR REPLACE FUNCTION graph_once.declaration(label_id integer) RETURNS graph_once.labels
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN (SELECT l FROM graph_once.labels l WHERE l.id = label_id);
END $$;

CREATE OR REPLACE FUNCTION graph_once.graph_of(label_id integer) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT g.name FROM graph_once.labels l JOIN graph_once.graphs g ON g.id = l.graph WHERE l.id = label_id
$$;

-- That of the label which an entity's id belongs to. Null if it is not declared.
CREATE OR REPLACE FUNCTION graph_once.declaration_by_id(graph_id uuid, entity ag_catalog.graphid)
RETURNS graph_once.labels LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN (
    SELECT l FROM graph_once.labels l JOIN graph_once.graphs g ON g.id = l.graph
    WHERE g.id = graph_id AND l.age_id = graph_once.to_bigint(entity) >> 48
      AND graph_once.is_alive(g.name, l.id) LIMIT 1);
END $$;
