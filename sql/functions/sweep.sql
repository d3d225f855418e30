-- Removing receipts and claims that have served their time.

-- Removes one batch of expired receipts and claims, passing over those that a writer holds.
-- It runs as the schema's owner, so that receipts which the caller may not read expire too.
CREATE OR REPLACE FUNCTION graph_once.sweep_expired(batch integer, OUT receipts bigint, OUT claims bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  keys uuid[];
BEGIN
  keys := ARRAY(
    SELECT key FROM graph_once.claims WHERE expires_at < now()
    ORDER BY expires_at LIMIT batch FOR UPDATE SKIP LOCKED);
  DELETE FROM graph_once.claims WHERE key = ANY (keys);
  claims := cardinality(keys);

  keys := keys || ARRAY(
    SELECT key FROM graph_once.receipts WHERE expires_at < now()
    ORDER BY expires_at LIMIT batch FOR UPDATE SKIP LOCKED);
  DELETE FROM graph_once.receipts WHERE key = ANY (keys);
  GET DIAGNOSTICS receipts = ROW_COUNT;

  DELETE FROM graph_once.snapshots WHERE id = ANY (ARRAY(
    SELECT id FROM graph_once.snapshots WHERE expires_at < now() FOR UPDATE SKIP LOCKED));
END $$;

-- Removes what dropped labels left among one page of claims. `last` is null after the last page.
-- It too runs as the owner, so it checks for itself which labels are dropped.
CREATE OR REPLACE FUNCTION graph_once.sweep_dropped(dropped integer[], after uuid, batch integer,
  OUT receipts bigint, OUT claims bigint, OUT last uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  keys uuid[];
BEGIN
  dropped := ARRAY(SELECT unnest(dropped) EXCEPT SELECT id FROM graph_once.live_labels);
  SELECT array_agg(key) FILTER (WHERE label = ANY (dropped)), (array_agg(key ORDER BY key DESC))[1]
  INTO keys, last
  FROM (SELECT key, label FROM graph_once.claims WHERE key > after ORDER BY key LIMIT batch) page;
  DELETE FROM graph_once.claims WHERE key = ANY (keys);
  GET DIAGNOSTICS claims = ROW_COUNT;
  DELETE FROM graph_once.receipts WHERE key = ANY (keys);
  GET DIAGNOSTICS receipts = ROW_COUNT;
  IF last IS NULL THEN
    DELETE FROM graph_once.former_ids WHERE label = ANY (dropped);
    DELETE FROM graph_once.labels WHERE id = ANY (dropped);
    DELETE FROM graph_once.graphs WHERE id NOT IN (SELECT id FROM graph_once.live_graphs);
  END IF;
END $$;

-- The claims of a graph that should guard an entity and do not, since another client deleted it or
-- changed its key. A claim is only a digest, so this reads the whole graph. It passes over the labels
-- that its owner cannot see whole. `writers` are the transactions that last changed the claims.
CREATE OR REPLACE FUNCTION graph_once.abandoned_claims(graph_id uuid, batch integer)
RETURNS TABLE (keys uuid[], writers text[]) LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = ag_catalog, pg_temp SET enable_indexscan = off SET enable_nestloop = off SET jit = off
SET lock_timeout = '30s'
AS $$
DECLARE
  declared record;
  vertices text := 'SELECT NULL::graphid AS id, NULL::uuid AS claim';
  in_use text := 'SELECT claim FROM vertices';
  compared integer[];
  sees_all_vertices boolean := true;
BEGIN
  FOR declared IN
    SELECT *, graph_once.table_of(id) AS home FROM graph_once.live_labels WHERE graph = graph_id
    ORDER BY shape <> 'vertex'
  LOOP
    IF NOT (has_schema_privilege(declared.graph_name, 'USAGE')
      AND has_table_privilege(declared.home, 'SELECT'))
      OR row_security_active(declared.home)
    THEN
      sees_all_vertices := sees_all_vertices AND declared.shape <> 'vertex';
    ELSIF declared.shape = 'vertex' THEN
      compared := compared || declared.id;
      vertices := vertices || format(
        ' UNION ALL SELECT v.id, graph_once.vertex_claim(%s, graph_once.key_text(v.properties, %L)) FROM ONLY %s v',
        declared.id, declared.key_names, declared.home);
    ELSIF sees_all_vertices THEN
      compared := compared || declared.id;
      in_use := in_use || format(
        ' UNION ALL SELECT graph_once.edge_claim(%s, %L, a.claim, b.claim, graph_once.key_text(e.properties, %L))'
        ' FROM ONLY %s e JOIN vertices a ON a.id = e.start_id JOIN vertices b ON b.id = e.end_id',
        declared.id, declared.shape, declared.key_names, declared.home);
    END IF;
  END LOOP;

  RETURN QUERY EXECUTE format($compare$
    WITH vertices AS MATERIALIZED (%s), in_use (claim) AS MATERIALIZED (%s)
    SELECT array_agg(key), array_agg(writer) FROM (
      SELECT c.key, c.xmin::text AS writer, row_number() OVER () / $2 AS number FROM graph_once.claims c
      WHERE c.label = ANY ($1) AND c.expires_at IS NULL
        AND NOT EXISTS (SELECT FROM in_use WHERE claim = c.key)
        -- One with a position stays for good, so only its receipt can go.
        AND (c.source_position IS NULL
          OR EXISTS (SELECT FROM graph_once.receipts r WHERE r.key = c.key))) abandoned
    GROUP BY number $compare$, vertices, in_use)
  USING compared, batch;
  PERFORM graph_once.check_not_rewritten(graph_once.table_of(label)) FROM unnest(compared) label;
END $$;

-- Does for such claims what a guarded delete would have, unless a guarded write has come since.
CREATE OR REPLACE FUNCTION graph_once.release_claims(
  keys uuid[], writers text[], retention_ms bigint, OUT receipts bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
  keys := ARRAY(
    SELECT c.key FROM graph_once.claims c
    WHERE c.key = ANY (keys) AND c.xmin::text = writers[array_position(keys, c.key)]
      AND graph_once.is_caller_a_writer()
    FOR UPDATE SKIP LOCKED);
  UPDATE graph_once.claims SET expires_at = now() + retention_ms * interval '1 ms', is_stub = false
  WHERE key = ANY (keys) AND source_position IS NULL;
  DELETE FROM graph_once.receipts WHERE key = ANY (keys);
  GET DIAGNOSTICS receipts = ROW_COUNT;
END $$;
