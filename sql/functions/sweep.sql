-- Removing receipts and claims that have served their time.

-- Removes one batch of expired receipts and claims, passing over those that a writer holds.
-- It runs as the schema's owner, so that receipts which the caller may not read expire too.
CREATE OR REPLACE FUNCTION graph_once.sweep_expired(batch integer, OUT receipts bigint, OUT claims bigint)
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
CREATE OR REPLACE FUNCTION graph_once.sweep_dropped(dropped integer[], after uuid, batch integer,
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
