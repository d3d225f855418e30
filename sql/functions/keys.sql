-- The server's side of keys and their claims.

-- The server's side of `Digest::of`, and of the claims that `Identity` makes with it.
CREATE OR REPLACE FUNCTION graph_once.digest(bytes bytea) RETURNS uuid
LANGUAGE sql IMMUTABLE AS $$ SELECT encode(substring(sha256(bytes) FOR 16), 'hex')::uuid $$;

CREATE OR REPLACE FUNCTION graph_once.vertex_claim(label integer, key text) RETURNS uuid
LANGUAGE sql STABLE AS $$ SELECT graph_once.digest(int4send(label) || convert_to(key, 'UTF8')) $$;

CREATE OR REPLACE FUNCTION graph_once.edge_claim(
  label integer, shape text, start_claim uuid, end_claim uuid, key text)
RETURNS uuid LANGUAGE sql STABLE AS $$
  SELECT graph_once.digest(int4send(label)
    || CASE WHEN shape = 'undirected edge' AND end_claim < start_claim
         THEN uuid_send(end_claim) || uuid_send(start_claim)
           ELSE uuid_send(start_claim) || uuid_send(end_claim) END
    || convert_to(key, 'UTF8'))
$$;

-- The server's side of a key's text, for where the label is not known in advance.
-- Null unless it is usable: each part a string or an integer.
CREATE OR REPLACE FUNCTION graph_once.key_text(properties ag_catalog.agtype, key_names text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
  name text;
  part text;
  parts text := '';
BEGIN
  FOREACH name IN ARRAY key_names LOOP
    part := textin(ag_catalog.agtype_out(ag_catalog.agtype_object_field(properties, name)));
    parts := parts || ',' || CASE WHEN part COLLATE "C" ~ '^("|-?[0-9]+$)' THEN part END;
  END LOOP;
  RETURN substr(parts, 2);
END $$;

-- A key's values as a list.
CREATE OR REPLACE FUNCTION graph_once.key_values(key text) RETURNS jsonb
LANGUAGE sql STABLE AS $$ SELECT ('[' || key || ']')::jsonb $$;

-- The other way round.
CREATE OR REPLACE FUNCTION graph_once.key_from_values(parts jsonb) RETURNS text LANGUAGE sql STABLE AS $$
  SELECT coalesce(string_agg(part::text, ','), '') FROM jsonb_array_elements(parts) part
$$;

CREATE OR REPLACE FUNCTION graph_once.key_properties(key_names text[], key text) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  parts jsonb := graph_once.key_values(key);
  properties jsonb := '{}';
BEGIN
  FOR n IN 1 .. cardinality(key_names) LOOP
    properties := properties || jsonb_build_object(key_names[n], parts -> (n - 1));
  END LOOP;
  RETURN properties;
END $$;

-- Of some properties, those that make their key. Null unless that is usable.
CREATE OR REPLACE FUNCTION graph_once.key_only(properties ag_catalog.agtype, key_names text[])
RETURNS ag_catalog.agtype LANGUAGE sql STABLE AS $$
  SELECT graph_once.to_agtype(graph_once.key_properties(key_names, graph_once.key_text(properties, key_names))::text)
$$;

-- Whether an undirected edge is stored from `a`: by label name, then integers by size before strings by
-- their bytes.
CREATE OR REPLACE FUNCTION graph_once.is_lower(a_label text, a_key text, b_label text, b_key text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
  a jsonb;
  b jsonb;
BEGIN
  IF a_label <> b_label THEN RETURN convert_to(a_label, 'UTF8') < convert_to(b_label, 'UTF8'); END IF;
  FOR n IN 0 .. jsonb_array_length(graph_once.key_values(a_key)) - 1 LOOP
    a := graph_once.key_values(a_key) -> n;
    b := graph_once.key_values(b_key) -> n;
    CONTINUE WHEN a = b;
    RETURN CASE WHEN jsonb_typeof(a) <> jsonb_typeof(b) THEN jsonb_typeof(a) = 'number'
      WHEN jsonb_typeof(a) = 'number' THEN a < b
      ELSE convert_to(a #>> '{}', 'UTF8') < convert_to(b #>> '{}', 'UTF8') END;
  END LOOP;
  RETURN true;
END $$;
