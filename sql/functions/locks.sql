-- Holding claims without counting on a change.

-- Claims are locked in one order: vertices before edges, and each by label and then by claim.
CREATE OR REPLACE FUNCTION graph_once.locks_before(a graph_once.key, b graph_once.key) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (a.label, a.claim) < (b.label, b.claim) $$;

CREATE OR REPLACE FUNCTION graph_once.endpoint_mode(create_endpoints boolean)
RETURNS graph_once.claim_mode LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN create_endpoints THEN 'endpoint_or_stub'::graph_once.claim_mode ELSE 'endpoint' END
$$;

-- Locks a claim, making it if it is missing. Says whether it was an `endpoint_or_stub` that guards nothing.
CREATE OR REPLACE FUNCTION graph_once.lock_claim(
  claim uuid, label_id integer, mode graph_once.claim_mode, retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  is_idle boolean;
  met_idle boolean := false;
BEGIN
  LOOP  -- again if a rival made the claim between the two statements
    IF mode < 'upsert' THEN
      SELECT mode = 'endpoint_or_stub' AND expires_at IS NOT NULL INTO is_idle
      FROM graph_once.claims WHERE key = claim FOR KEY SHARE;
      met_idle := met_idle OR coalesce(is_idle, mode = 'endpoint_or_stub');
    END IF;
    IF mode = 'exclusive' THEN
      PERFORM FROM graph_once.claims WHERE key = claim FOR UPDATE SKIP LOCKED;
      IF NOT FOUND THEN
        PERFORM FROM graph_once.claims WHERE key = claim;
        EXIT WHEN FOUND AND graph_once.queue_for_claim(claim);
        FOUND := false;
      END IF;
    ELSIF mode = 'upsert' OR is_idle THEN
      PERFORM FROM graph_once.claims WHERE key = claim FOR NO KEY UPDATE;
    END IF;
    EXIT WHEN FOUND;
    INSERT INTO graph_once.claims (key, label, version, expires_at)
    VALUES (claim, label_id, 0, clock_timestamp() + retention) ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
  END LOOP;
  RETURN met_idle;
END $$;

-- The same for several, in the order given.
CREATE OR REPLACE FUNCTION graph_once.lock_claims(
  claims uuid[], labels integer[], modes graph_once.claim_mode[], retention interval)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  first_unusual integer := 1;
  met_idle boolean := false;
BEGIN
  IF 'upsert' > ANY (modes) AND NOT graph_once.is_queue_empty() THEN
    PERFORM graph_once.give_way(
      ARRAY(SELECT claims[n] FROM generate_subscripts(claims, 1) n WHERE modes[n] < 'upsert'));
  END IF;

  -- Most claims are there, in use and free. Stopping at the first that is not keeps the order.
  IF 'upsert' > ALL (modes) THEN
    SELECT n INTO first_unusual FROM (SELECT generate_subscripts(claims, 1) n) wanted
    WHERE (
      SELECT modes[n] = 'endpoint' OR c.expires_at IS NULL FROM graph_once.claims c
      WHERE c.key = claims[n] FOR KEY SHARE
    ) IS NOT TRUE LIMIT 1;
    IF NOT FOUND THEN RETURN false; END IF;
  ELSIF 'exclusive' = ALL (modes) THEN
    SELECT n INTO first_unusual FROM (SELECT generate_subscripts(claims, 1) n) wanted
    WHERE (SELECT true FROM graph_once.claims c WHERE c.key = claims[n] FOR UPDATE SKIP LOCKED) IS NULL LIMIT 1;
    IF NOT FOUND THEN RETURN false; END IF;
  END IF;

  FOR n IN first_unusual .. cardinality(claims) LOOP
    met_idle := graph_once.lock_claim(claims[n], labels[n], modes[n], retention) OR met_idle;
  END LOOP;
  RETURN met_idle;
END $$;

CREATE OR REPLACE FUNCTION graph_once.lock_vertices(
  vertices graph_once.key[], mode graph_once.claim_mode, retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  claims uuid[];
  labels integer[];
BEGIN
  FOR n IN 1 .. cardinality(vertices) LOOP
    claims[n] := vertices[n].claim;
    labels[n] := vertices[n].label;
  END LOOP;
  RETURN graph_once.lock_claims(claims, labels, array_fill(mode, ARRAY[cardinality(claims)]), retention);
END $$;

-- For a client that takes claims ahead of the statements that need them.
CREATE OR REPLACE FUNCTION graph_once.lock_ahead(
  claims uuid[], labels integer[], modes graph_once.claim_mode[], wait_ms integer, retention_ms bigint)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  RETURN graph_once.lock_claims(claims, labels, modes, retention_ms * interval '1 ms');
END $$;
