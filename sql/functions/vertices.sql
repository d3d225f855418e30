-- Vertices of labels that are not known in advance.

-- What `find_vertices` gives in place of an id.
CREATE OR REPLACE FUNCTION graph_once.is_missing(id ag_catalog.graphid) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT id OPERATOR(ag_catalog.=) '0' $$;

CREATE OR REPLACE FUNCTION graph_once.is_ambiguous(id ag_catalog.graphid) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT id OPERATOR(ag_catalog.=) '-1' $$;

-- The id of each vertex: 0 if it is missing, -1 if its key or its id is duplicated. Equal labels must be adjacent.
CREATE OR REPLACE FUNCTION graph_once.find_vertices(graph_name text, labels integer[], keys text[]) RETURNS ag_catalog.graphid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
  ids ag_catalog.graphid[];
  found_ids ag_catalog.graphid[];
  first integer := 1;
  last integer;
BEGIN
  WHILE first <= cardinality(labels) LOOP
    last := first + cardinality(array_positions(labels, labels[first])) - 1;
    EXECUTE format('SELECT %I.%I($1)', graph_name, 'graph_once:' || labels[first] || ':find')
    INTO found_ids USING keys[first:last];
    ids := ids || found_ids;
    first := last + 1;
  END LOOP;
  RETURN ids;
END $$;

-- Whether the vertex exists, also where a row policy hides it. Null if that cannot be told.
CREATE OR REPLACE FUNCTION graph_once.vertex_exists(graph_name text, label integer, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  exist boolean[];
BEGIN
  EXECUTE format('SELECT %I.%I($1)', graph_name, 'graph_once:' || label || ':exist') INTO exist USING ARRAY[key];
  RETURN exist[1];
END $$;

-- Creates the wanted vertices with nothing but their keys, through their labels' own write functions.
CREATE OR REPLACE FUNCTION graph_once.make_stubs(graph_name text, are_wanted boolean[],
  claims uuid[], labels integer[], keys text[], props text[], writer text, wait_ms integer, retention_ms bigint, caller text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  part record;
BEGIN
  FOR part IN
    SELECT s.label, array_agg(s.claim ORDER BY s.claim) AS claims, array_agg(s.key ORDER BY s.claim) AS keys,
      array_agg(s.props ORDER BY s.claim) AS props, array_agg(4) AS flags, count(*)::integer AS size
    FROM unnest(are_wanted, claims, labels, keys, props) s (is_wanted, claim, label, key, props)
    WHERE s.is_wanted GROUP BY s.label ORDER BY s.label
  LOOP
    EXECUTE format('SELECT %I.%I($1, $2, $3, $4, NULL, NULL, $5, NULL, NULL, NULL, NULL, NULL, $6, $7, $8, $9)',
      graph_name, 'graph_once:' || part.label || ':write')
    USING part.claims, part.keys, ARRAY(SELECT generate_series(1, part.size)), part.props, part.flags,
      writer, wait_ms, retention_ms, caller;
  END LOOP;
END $$;

-- Those of the vertices that have a declared label.
CREATE OR REPLACE FUNCTION graph_once.vertices_by_id(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, label_name text, key_names text[], properties ag_catalog.agtype)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
  part record;
BEGIN
  FOR part IN
    SELECT l.*, wanted.ids
    FROM (SELECT i::text::bigint >> 48 AS age_id, array_agg(i) AS ids FROM unnest(ids) i GROUP BY 1) wanted
    JOIN graph_once.live_labels l ON l.graph = graph_id AND l.age_id = wanted.age_id
  LOOP
    RETURN QUERY EXECUTE format(
      'SELECT id, $2, $3, $4, properties FROM ONLY %I.%I WHERE id OPERATOR(ag_catalog.=) ANY ($1)', part.graph_name, part.name)
    USING part.ids, part.id, part.name, part.key_names;
    PERFORM graph_once.check_not_rewritten(format('%I.%I', part.graph_name, part.name)::regclass);
  END LOOP;
END $$;
