-- Declarations, claims and receipts.
-- Nothing here holds an OID or a transaction id, since neither survives dump and restore.

CREATE SCHEMA IF NOT EXISTS graph_once;

CREATE TABLE graph_once.migrations (
  version integer PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
);

-- A row is one life of a graph or a label. It is live while its marker exists: a sequence in the
-- graph's schema that is dropped with the graph or the label.
CREATE TABLE graph_once.graphs (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  name text NOT NULL
);

CREATE TABLE graph_once.labels (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  graph uuid NOT NULL,
  name text NOT NULL,
  shape text NOT NULL CHECK (shape IN ('vertex', 'edge', 'undirected edge')),
  key_names text[] NOT NULL,
  age_id integer NOT NULL,  -- the top 16 bits of its entities' ids
  adopting boolean NOT NULL,  -- its key index is not unique yet
  change_events boolean NOT NULL
);
CREATE INDEX ON graph_once.labels (graph, name);

CREATE FUNCTION graph_once.has_marker(graph_name text, id text) RETURNS boolean
LANGUAGE sql STABLE AS $$
  SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = ('graph_once:' || id)::name AND n.nspname = graph_name::name)
$$;

CREATE VIEW graph_once.live_graphs AS
SELECT * FROM graph_once.graphs g WHERE graph_once.has_marker(g.name, replace(g.id::text, '-', ''));

CREATE VIEW graph_once.live_labels AS
SELECT l.*, g.name AS graph_name
FROM graph_once.labels l JOIN graph_once.live_graphs g ON g.id = l.graph
WHERE graph_once.has_marker(g.name, l.id::text);

-- One row for each entity. Its primary key settles every race. It never says what exists: the graph does.
CREATE TABLE graph_once.claims (
  key uuid PRIMARY KEY,
  version bigint NOT NULL,
  source_position bigint,
  expires_at timestamptz,  -- set while there is nothing to guard
  label integer NOT NULL,
  is_stub boolean NOT NULL DEFAULT false
) WITH (fillfactor = 85);
CREATE INDEX ON graph_once.claims (expires_at) WHERE expires_at IS NOT NULL;

-- A receipt without a request id has its claim's key and no expiry, and holds while its entity exists.
CREATE TABLE graph_once.receipts (
  key uuid PRIMARY KEY,
  fingerprint uuid NOT NULL,
  expires_at timestamptz,
  entity bigint,
  label integer,  -- null for a `once` block
  response text
);
CREATE INDEX ON graph_once.receipts (expires_at) WHERE expires_at IS NOT NULL;

-- Whether the caller may read a receipt. One that holds properties is as visible as its entity is now.
CREATE FUNCTION graph_once.may_recall(label_id integer, entity bigint, response text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ag_catalog, pg_temp AS $$
DECLARE
  label_table regclass;
  is_visible boolean;
BEGIN
  IF label_id IS NULL OR right(response, 1) <> '}' THEN RETURN true; END IF;
  SELECT c.oid INTO label_table
  FROM graph_once.labels l JOIN graph_once.graphs g ON g.id = l.graph
  JOIN pg_namespace n ON n.nspname = g.name::name JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = l.name::name
  WHERE l.id = label_id;
  IF NOT FOUND OR NOT has_table_privilege(label_table, 'SELECT') THEN RETURN false; END IF;
  IF NOT row_security_active(label_table) THEN RETURN true; END IF;
  EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE id = $1)', label_table) INTO is_visible USING entity::text::graphid;
  RETURN is_visible;
END $$;

ALTER TABLE graph_once.receipts ENABLE ROW LEVEL SECURITY;
CREATE POLICY as_visible_as_the_entity ON graph_once.receipts
USING (graph_once.may_recall(label, entity, response)) WITH CHECK (true);

CREATE TABLE graph_once.sweeps (
  is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
  active_at timestamptz,  -- when a sweep last began or removed a batch
  finished_at timestamptz
);
INSERT INTO graph_once.sweeps DEFAULT VALUES;

-- One change to one entity, as the write path hands it to the log. Keys are in their text form.
CREATE TYPE graph_once.change AS (
  label integer, claim uuid, key text, id ag_catalog.graphid, version bigint,
  before ag_catalog.agtype, after ag_catalog.agtype,  -- null where the entity is absent
  start_id ag_catalog.graphid, start_label integer, start_key text,  -- null for a vertex
  end_id ag_catalog.graphid, end_label integer, end_key text
);

-- The server's side of `Digest::of`, and of the claims that `Identity` makes with it.
CREATE FUNCTION graph_once.digest(bytes bytea) RETURNS uuid
LANGUAGE sql IMMUTABLE AS $$ SELECT encode(substring(sha256(bytes) FOR 16), 'hex')::uuid $$;

CREATE FUNCTION graph_once.vertex_claim(label integer, key text) RETURNS uuid
LANGUAGE sql STABLE AS $$ SELECT graph_once.digest(int4send(label) || convert_to(key, 'UTF8')) $$;

CREATE FUNCTION graph_once.edge_claim(label integer, shape text, start_claim uuid, end_claim uuid, key text) RETURNS uuid
LANGUAGE sql STABLE AS $$
  SELECT graph_once.digest(int4send(label)
    || CASE WHEN shape = 'undirected edge' AND end_claim < start_claim
         THEN uuid_send(end_claim) || uuid_send(start_claim) ELSE uuid_send(start_claim) || uuid_send(end_claim) END
    || convert_to(key, 'UTF8'))
$$;

-- The server's side of a key's text, for where the label is not known in advance. Null if a part is missing.
CREATE FUNCTION graph_once.key_text(properties ag_catalog.agtype, key_names text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  name text;
  parts text := '';
BEGIN
  FOREACH name IN ARRAY key_names LOOP
    parts := parts || ',' || nullif(textin(ag_catalog.agtype_out(ag_catalog.agtype_object_field(properties, name))), 'null');
  END LOOP;
  RETURN substr(parts, 2);
END $$;

-- Locks claims in the order given, making those that are missing. Says whether a claim in mode 1 guarded nothing.
-- Modes: 0 keeps an endpoint from being deleted, 2 is for an upsert, and 3 for a vertex delete.
-- 1 is for an endpoint that may become a stub: as 0, or as 2 where its claim guards nothing.
CREATE FUNCTION graph_once.lock_claims(keys uuid[], labels integer[], modes smallint[], wait_ms integer, retention_ms bigint)
RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  wait text := set_config('lock_timeout', wait_ms::text, true);
  first_unusual integer := 1;
  is_idle boolean;
  met_idle boolean := false;
BEGIN
  -- Endpoints mostly have claims in use. Stopping at the first that has not keeps the order.
  IF 2 > ALL (modes) THEN
    SELECT n INTO first_unusual FROM (SELECT generate_subscripts(keys, 1) n) wanted
    WHERE (SELECT modes[n] = 0 OR expires_at IS NULL FROM graph_once.claims WHERE key = keys[n] FOR KEY SHARE) IS NOT TRUE LIMIT 1;
    IF NOT FOUND THEN RETURN false; END IF;
  END IF;

  FOR n IN first_unusual .. cardinality(keys) LOOP
    LOOP  -- again if a rival made the claim between the two statements
      IF modes[n] < 2 THEN
        SELECT modes[n] = 1 AND expires_at IS NOT NULL INTO is_idle FROM graph_once.claims WHERE key = keys[n] FOR KEY SHARE;
        met_idle := met_idle OR coalesce(is_idle, modes[n] = 1);
      END IF;
      IF modes[n] = 3 THEN
        PERFORM FROM graph_once.claims WHERE key = keys[n] FOR UPDATE;
      ELSIF modes[n] = 2 OR is_idle THEN
        PERFORM FROM graph_once.claims WHERE key = keys[n] FOR NO KEY UPDATE;
      END IF;
      EXIT WHEN FOUND;
      INSERT INTO graph_once.claims (key, label, version, expires_at)
      VALUES (keys[n], labels[n], 0, clock_timestamp() + retention_ms * interval '1 ms') ON CONFLICT DO NOTHING;
      EXIT WHEN FOUND;
    END LOOP;
  END LOOP;
  RETURN met_idle;
END $$;

-- Makes an edge writer whose snapshot still shows these vertices fail with 40001.
-- Only a change of key is sure to conflict with its lock, so each key is changed and changed back.
CREATE FUNCTION graph_once.fence_deleted(keys uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  claim uuid;
  aside uuid;
BEGIN
  FOREACH claim IN ARRAY keys LOOP
    aside := graph_once.digest(uuid_send(claim));
    UPDATE graph_once.claims SET key = aside WHERE key = claim;
    UPDATE graph_once.claims SET key = claim WHERE key = aside;
  END LOOP;
END $$;

CREATE FUNCTION graph_once.has_receipts(keys uuid[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM unnest(keys) wanted WHERE (SELECT true FROM graph_once.receipts WHERE key = wanted) IS NULL);
END $$;

-- The id of each vertex: 0 if it is missing, -1 if its key is duplicated. Equal labels must be adjacent.
CREATE FUNCTION graph_once.find_vertices(graph_name text, labels integer[], keys text[]) RETURNS ag_catalog.graphid[]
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

-- Creates the wanted vertices with nothing but their keys, through their labels' own write functions.
CREATE FUNCTION graph_once.make_stubs(graph_name text, are_wanted boolean[],
  claims uuid[], labels integer[], keys text[], props text[], by_cypher boolean, wait_ms integer, retention_ms bigint)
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
    EXECUTE format('SELECT %I.%I($1, $2, $3, $4, NULL, NULL, $5, NULL, NULL, NULL, NULL, $6, $7, $8)',
      graph_name, 'graph_once:' || part.label || ':write')
    USING part.claims, part.keys, ARRAY(SELECT generate_series(1, part.size)), part.props, part.flags,
      by_cypher, wait_ms, retention_ms;
  END LOOP;
END $$;

-- A trigger or a row policy can swallow a row without an error.
CREATE FUNCTION graph_once.check_count(written integer, due integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF written IS DISTINCT FROM due THEN
    RAISE 'only % of % rows were written: a trigger or a row policy on the label held the others back', coalesce(written, 0), due;
  END IF;
END $$;

-- Those of the vertices that have a declared label.
CREATE FUNCTION graph_once.vertices_by_id(graph_id uuid, ids ag_catalog.graphid[])
RETURNS TABLE (id ag_catalog.graphid, label integer, label_name text, key_names text[], properties ag_catalog.agtype)
LANGUAGE plpgsql STABLE SET search_path = ag_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  part record;
BEGIN
  FOR part IN
    SELECT l.*, wanted.ids
    FROM (SELECT i::text::bigint >> 48 AS age_id, array_agg(i) AS ids FROM unnest(ids) i GROUP BY 1) wanted
    JOIN graph_once.live_labels l ON l.graph = graph_id AND l.age_id = wanted.age_id
  LOOP
    RETURN QUERY EXECUTE format('SELECT id, $2, $3, $4, properties FROM ONLY %I.%I WHERE id = ANY ($1)', part.graph_name, part.name)
    USING part.ids, part.id, part.name, part.key_names;
  END LOOP;
END $$;

-- Opens a `once` block. Gives no row if the block is to run, else its receipt.
CREATE FUNCTION graph_once.begin_once(graph_marker regclass, receipt uuid, input uuid, wait_ms integer)
RETURNS TABLE (is_same_input boolean, response text) LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off
AS $$
DECLARE
  wait text := set_config('lock_timeout', wait_ms::text, true);
BEGIN
  LOOP  -- again if a rival committed while the insert waited
    RETURN QUERY SELECT r.fingerprint = input, r.response FROM graph_once.receipts r WHERE r.key = receipt;
    EXIT WHEN FOUND;
    INSERT INTO graph_once.receipts (key, fingerprint) VALUES (receipt, input) ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
  END LOOP;
END $$;

CREATE FUNCTION graph_once.finish_once(receipt uuid, result text, retention_ms bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  UPDATE graph_once.receipts SET response = result, expires_at = clock_timestamp() + retention_ms * interval '1 ms'
  WHERE key = receipt;
END $$;

-- Runs a user's Cypher with the settings that it needs, and leaves the caller's as they were.
CREATE FUNCTION graph_once.run_cypher(statement text, parameters text) RETURNS SETOF text[]
LANGUAGE plpgsql SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
  bound agtype := agtype_in(textout(parameters));  -- also loads AGE, before the statement is parsed
BEGIN
  RETURN QUERY EXECUTE statement USING bound;
END $$;

-- Removes one batch of expired receipts and claims, passing over those that a writer holds.
-- It runs as the schema's owner, so that receipts which the caller may not read expire too.
CREATE FUNCTION graph_once.sweep_expired(batch integer, OUT receipts bigint, OUT claims bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  keys uuid[];
BEGIN
  keys := ARRAY(
    SELECT key FROM graph_once.claims WHERE expires_at < now() ORDER BY expires_at LIMIT batch FOR UPDATE SKIP LOCKED);
  DELETE FROM graph_once.claims WHERE key = ANY (keys);
  claims := cardinality(keys);

  keys := keys || ARRAY(
    SELECT key FROM graph_once.receipts WHERE expires_at < now() ORDER BY expires_at LIMIT batch FOR UPDATE SKIP LOCKED);
  DELETE FROM graph_once.receipts WHERE key = ANY (keys);
  GET DIAGNOSTICS receipts = ROW_COUNT;
END $$;

-- Removes what dropped labels left among one page of claims. `last` is null after the last page.
-- It too runs as the owner, so it checks for itself which labels are dropped.
CREATE FUNCTION graph_once.sweep_dropped(dropped integer[], after uuid, batch integer,
  OUT receipts bigint, OUT claims bigint, OUT last uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  keys uuid[];
BEGIN
  dropped := ARRAY(SELECT unnest(dropped) EXCEPT SELECT id FROM graph_once.live_labels);
  SELECT array_agg(key) FILTER (WHERE label = ANY (dropped)), (array_agg(key ORDER BY key DESC))[1] INTO keys, last
  FROM (SELECT key, label FROM graph_once.claims WHERE key > after ORDER BY key LIMIT batch) page;
  DELETE FROM graph_once.claims WHERE key = ANY (keys);
  GET DIAGNOSTICS claims = ROW_COUNT;
  DELETE FROM graph_once.receipts WHERE key = ANY (keys);
  GET DIAGNOSTICS receipts = ROW_COUNT;
  IF last IS NULL THEN
    DELETE FROM graph_once.labels WHERE id = ANY (dropped);
    DELETE FROM graph_once.graphs WHERE id NOT IN (SELECT id FROM graph_once.live_graphs);
  END IF;
END $$;
