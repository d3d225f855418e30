-- The further unique keys of a vertex label. Each is a sorted list of `names`, and has an index.

-- The last part of the index's name.
CREATE OR REPLACE FUNCTION graph_once.unique_role(names jsonb) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT 'unique:' || left(graph_once.digest(convert_to(names::text, 'UTF8'))::text, 8)
$$;

CREATE OR REPLACE FUNCTION graph_once.unique_index(label_id integer, names jsonb) RETURNS name
LANGUAGE sql STABLE AS $$ SELECT concat('graph_once:', label_id, ':', graph_once.unique_role(names))::name $$;

-- What the index holds: null if a property is missing, and else a digest, so that no value is too long.
-- Stored indexes rest on this, so its result must never change.
CREATE OR REPLACE FUNCTION graph_once.unique_value(properties ag_catalog.agtype, names jsonb) RETURNS uuid
LANGUAGE plpgsql IMMUTABLE STRICT SET extra_float_digits = 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts text := '';
BEGIN
  FOR n IN 0 .. jsonb_array_length(names) - 1 LOOP
    parts := parts || ','
      || nullif(textin(ag_catalog.agtype_out(ag_catalog.agtype_object_field(properties, names ->> n))), 'null');
  END LOOP;
  RETURN encode(substring(sha256(convert_to(parts, 'UTF8')) FOR 16), 'hex');
END $$;

-- Those that are in force.
CREATE OR REPLACE FUNCTION graph_once.unique_keys_of(label_id integer) RETURNS SETOF jsonb
LANGUAGE sql STABLE AS $$
  SELECT names FROM graph_once.labels l, jsonb_array_elements(l.unique_keys) names
  WHERE l.id = label_id AND EXISTS (
    SELECT FROM pg_catalog.pg_index x JOIN pg_catalog.pg_class i ON i.oid = x.indexrelid
    WHERE i.relname = graph_once.unique_index(l.id, names) AND x.indisvalid)
$$;
