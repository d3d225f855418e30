-- Taking claims.

-- Locks claims in the order given, making those that are missing. Says whether a claim in mode 1 guarded nothing.
-- Modes: 0 keeps an endpoint from being deleted, 2 is for an upsert, and 3 also keeps edge writers off a vertex.
-- 1 is for an endpoint that may become a stub: as 0, or as 2 where its claim guards nothing.
CREATE OR REPLACE FUNCTION graph_once.lock_claims(keys uuid[], labels integer[], modes smallint[], wait_ms integer, retention_ms bigint)
RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  first_unusual integer := 1;
  is_idle boolean;
  met_idle boolean := false;
BEGIN
  IF 2 > ANY (modes) AND NOT graph_once.is_queue_empty() THEN
    PERFORM graph_once.give_way(ARRAY(SELECT keys[n] FROM generate_subscripts(keys, 1) n WHERE modes[n] < 2));
  END IF;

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
        PERFORM FROM graph_once.claims WHERE key = keys[n] FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
          PERFORM FROM graph_once.claims WHERE key = keys[n];
          EXIT WHEN FOUND AND graph_once.queue_for_claim(keys[n]);
          FOUND := false;
        END IF;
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
CREATE OR REPLACE FUNCTION graph_once.fence_deleted(keys uuid[]) RETURNS void LANGUAGE plpgsql AS $$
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
