-- Claim: the claims' primary key settles every race. locks.sql has the other ways to hold a claim.

-- Takes the claims, making those that are missing, and gives them in order.
-- To spare a statement it counts on one change to each entity: a delete, if it is given a `retention`.
-- `record` corrects those for which that was wrong.
CREATE OR REPLACE FUNCTION graph_once.claim(keys graph_once.key[], retention interval)
RETURNS graph_once.claims[] LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  claims graph_once.claims[];
BEGIN
  WITH taken AS (
    INSERT INTO graph_once.claims AS c (key, label, version, expires_at)
    SELECT (wanted).claim, (wanted).label, 1, clock_timestamp() + retention
    FROM (SELECT unnest(keys) AS wanted) listed
    ON CONFLICT (key) DO UPDATE SET version = c.version + 1, expires_at = clock_timestamp() + retention
    RETURNING c AS claim)
  SELECT array_agg(claim) INTO claims FROM taken;
  RETURN claims;
END $$;

-- The version that a claim had before `claim` counted on a change.
CREATE OR REPLACE FUNCTION graph_once.version_before(claim graph_once.claims, exists_now boolean)
RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT graph_once.version_after(claim.version - 1, exists_now, 0) $$;

-- Makes an edge writer whose snapshot still shows these vertices fail with 40001.
-- Only a change of key is sure to conflict with its lock, so each key is changed and changed back.
CREATE OR REPLACE FUNCTION graph_once.fence_deleted(keys graph_once.key[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  vertex graph_once.key;
  aside uuid;
BEGIN
  FOREACH vertex IN ARRAY keys LOOP
    aside := graph_once.digest(uuid_send(vertex.claim));
    UPDATE graph_once.claims SET key = aside WHERE key = vertex.claim;
    UPDATE graph_once.claims SET key = vertex.claim WHERE key = aside;
  END LOOP;
END $$;
