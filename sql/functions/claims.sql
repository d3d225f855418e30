-- Taking claims.

-- The time that is left for a lock if the wait is to end as `Busy`, before `statement_timeout` makes it an error.
CREATE OR REPLACE FUNCTION graph_once.millis_to_statement_timeout() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
  spent interval := clock_timestamp() - statement_timestamp();
BEGIN
  RETURN greatest(1, 1000 * extract(epoch FROM current_setting('statement_timeout')::interval * 0.8 - spent));
END $$;

-- Bounds each wait for a lock. The calling function's own `SET lock_timeout` undoes this on return.
CREATE OR REPLACE FUNCTION graph_once.limit_wait(wait_ms integer) RETURNS text LANGUAGE sql AS $$
  SELECT set_config('lock_timeout', least(wait_ms,
    CASE WHEN current_setting('statement_timeout') <> '0' THEN graph_once.millis_to_statement_timeout() END)::text, true)
$$;

-- Postgres lets a newcomer share a row ahead of one who waits to have it alone, so the delete of a
-- busy hub would never get its turn. While it waits it therefore holds two advisory locks, as
-- notices: one that says that somebody waits, and one that says for which claim.
CREATE OR REPLACE FUNCTION graph_once.queue_for_claim(claim uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  is_taken boolean;
BEGIN
  PERFORM pg_advisory_lock_shared(hashtext('graph_once.queue'), 0),
    pg_advisory_lock_shared(hashtext('graph_once.queue'), uuid_hash(claim) | 1);
  PERFORM FROM graph_once.claims WHERE key = claim FOR UPDATE;
  is_taken := FOUND;
  PERFORM graph_once.leave_queue(claim);
  RETURN is_taken;
EXCEPTION WHEN OTHERS OR query_canceled THEN
  PERFORM graph_once.leave_queue(claim);
  RAISE;
END $$;

CREATE OR REPLACE FUNCTION graph_once.leave_queue(claim uuid) RETURNS void LANGUAGE sql AS $$
  SELECT pg_advisory_unlock_shared(hashtext('graph_once.queue'), 0),
    pg_advisory_unlock_shared(hashtext('graph_once.queue'), uuid_hash(claim) | 1)
$$;

CREATE OR REPLACE FUNCTION graph_once.is_queue_empty() RETURNS boolean LANGUAGE sql AS $$
  SELECT pg_try_advisory_lock(hashtext('graph_once.queue'), 0) AND pg_advisory_unlock(hashtext('graph_once.queue'), 0)
$$;

-- Lets those who queue for any of these claims go first, unless they are waiting for this very
-- transaction. It polls where a lock would deadlock with what this transaction shares already.
CREATE OR REPLACE FUNCTION graph_once.give_way(keys uuid[]) RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  notices oid[] := ARRAY(SELECT (uuid_hash(key) | 1)::oid FROM unnest(keys) key);
  wait interval := current_setting('lock_timeout')::interval;
  began timestamptz := clock_timestamp();
  must_wait boolean;
BEGIN
  LOOP
    WITH RECURSIVE ahead (pid) AS (
      SELECT l.pid FROM pg_locks l
      WHERE l.locktype = 'advisory' AND l.classid = hashtext('graph_once.queue')::oid AND l.objid = ANY (notices)
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      UNION
      SELECT unnest(pg_blocking_pids(pid)) FROM ahead)
    SELECT bool_and(pid <> pg_backend_pid()) INTO must_wait FROM ahead;
    EXIT WHEN must_wait IS NOT TRUE;
    IF clock_timestamp() > began + wait THEN
      RAISE lock_not_available USING MESSAGE = 'another transaction was ahead in the queue for an endpoint';
    END IF;
    -- Two who give way may each hold up the one whom the other gives way to.
    EXIT WHEN clock_timestamp() > began + interval '1 s';
    PERFORM pg_sleep(0.002);
  END LOOP;
END $$;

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
