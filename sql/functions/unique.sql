-- The further unique keys of a vertex label. Each is a sorted list of `names`, and has an index.

-- The last part of the index's name.
CREATE OR REPLACE FUNCTION graph_once.unique_role(names jsonb) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT 'unique:' || left(graph_once.digest(convert_to(names::text, 'UTF8'))::text, 8)
$$;

CREATE OR REPLACE FUNCTION graph_once.unique_index(label_id integer, names jsonb) RETURNS name
LANGUAGE sql STABLE AS $$ SELECT concat('graph_once:', label_id, ':', graph_once.unique_role(names))::name $$;

-- What the index holds for the properties in `source`: null if one is missing.
-- As a digest, so that no value is too long for it.
CREATE OR REPLACE FUNCTION graph_once.unique_sql(names jsonb, source text) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT format('sha256(decode(replace(%s, chr(92), repeat(chr(92), 2)), ''escape''))', string_agg(
    format('nullif(textin(ag_catalog.agtype_out(ag_catalog.agtype_object_field(%s, %L::text))), ''null'')',
      source, name), ' || '','' || ' ORDER BY n))
  FROM jsonb_array_elements_text(names) WITH ORDINALITY listed (name, n)
$$;

-- Those that are in force.
CREATE OR REPLACE FUNCTION graph_once.unique_keys_of(label_id integer) RETURNS SETOF jsonb
LANGUAGE sql STABLE AS $$
  SELECT names FROM graph_once.labels l, jsonb_array_elements(l.unique_keys) names
  WHERE l.id = label_id AND EXISTS (
    SELECT FROM pg_catalog.pg_index x JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
    WHERE i.relname = graph_once.unique_index(l.id, names) AND x.indisvalid)
$$;
