-- How long a lock is waited for, and who gets a claim next.

CREATE OR REPLACE FUNCTION graph_once.millis(length interval) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT (1000 * date_part('epoch', length))::bigint $$;

-- The time that is left for a lock if the wait is to end as `Busy`, before `statement_timeout` makes it
-- an error.
CREATE OR REPLACE FUNCTION graph_once.millis_to_statement_timeout() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
  spent interval := clock_timestamp() - statement_timestamp();
BEGIN
  RETURN greatest(1, 1000 * extract(epoch FROM current_setting('statement_timeout')::interval * 0.8 - spent));
END $$;

-- Bounds each wait for a lock. The calling function's own `SET lock_timeout` undoes this on return.
CREATE OR REPLACE FUNCTION graph_once.limit_wait(wait_ms integer) RETURNS text LANGUAGE sql AS $$
  SELECT set_config('lock_timeout', least(wait_ms,
    CASE WHEN current_setting('statement_timeout') <> '0'
      THEN graph_once.millis_to_statement_timeout() END)::text, true)
$$;

-- That bound, for a write within a write.
CREATE OR REPLACE FUNCTION graph_once.present_wait_ms() RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT graph_once.millis(current_setting('lock_timeout')::interval)::integer $$;

-- A time as a number that fits an advisory lock: milliseconds, which start again every twelve days.
CREATE OR REPLACE FUNCTION graph_once.queue_time(at timestamptz) RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT ((extract(epoch FROM at) * 1000)::bigint & (1 << 30) - 1)::integer $$;

-- Postgres lets a newcomer share a row ahead of one who waits to have it alone, so the delete of a
-- busy hub would never get its turn. While it waits it therefore holds three advisory locks, as
-- notices: that somebody waits, for which claim, and since when.
CREATE OR REPLACE FUNCTION graph_once.queue_for_claim(claim uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  since integer := graph_once.queue_time(clock_timestamp());
  is_taken boolean;
BEGIN
  PERFORM pg_advisory_lock_shared(hashtext('graph_once.queue'), 0),
    pg_advisory_lock_shared(hashtext('graph_once.queued_for'), uuid_hash(claim)),
    pg_advisory_lock_shared(hashtext('graph_once.queued_since'), since);
  PERFORM FROM graph_once.claims WHERE key = claim FOR UPDATE;
  is_taken := FOUND;
  PERFORM graph_once.leave_queue(claim, since);
  RETURN is_taken;
EXCEPTION WHEN OTHERS OR query_canceled THEN
  PERFORM graph_once.leave_queue(claim, since);
  RAISE;
END $$;

CREATE OR REPLACE FUNCTION graph_once.leave_queue(claim uuid, since integer) RETURNS void LANGUAGE sql AS $$
  SELECT pg_advisory_unlock_shared(hashtext('graph_once.queue'), 0),
    pg_advisory_unlock_shared(hashtext('graph_once.queued_for'), uuid_hash(claim)),
    pg_advisory_unlock_shared(hashtext('graph_once.queued_since'), since)
$$;

CREATE OR REPLACE FUNCTION graph_once.is_queue_empty() RETURNS boolean LANGUAGE sql AS $$
  SELECT pg_try_advisory_lock(hashtext('graph_once.queue'), 0)
    AND pg_advisory_unlock(hashtext('graph_once.queue'), 0)
$$;

-- Lets those go first who have queued for any of these claims since before this transaction began,
-- so that it cannot share the claim already. It polls, since they may come to wait for it in turn.
CREATE OR REPLACE FUNCTION graph_once.give_way(keys uuid[]) RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  wanted oid[] := ARRAY(SELECT uuid_hash(key)::oid FROM unnest(keys) key);
  wait interval := current_setting('lock_timeout')::interval;
  began timestamptz := clock_timestamp();
  must_wait boolean;
BEGIN
  LOOP
    WITH RECURSIVE ahead (pid) AS (
      SELECT l.pid FROM pg_locks l
      WHERE l.locktype = 'advisory'
        AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      GROUP BY l.pid
      HAVING bool_or(l.classid = hashtext('graph_once.queued_for')::oid AND l.objid = ANY (wanted))
        AND bool_or(l.classid = hashtext('graph_once.queued_since')::oid
          AND (graph_once.queue_time(now()) - l.objid::bigint - 1) & (1 << 29) = 0)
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

-- For a statement that commits by itself.
-- At the commit, nothing would bound the waits of the owner's deferred constraints.
CREATE OR REPLACE FUNCTION graph_once.run_deferred_briefly()
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
BEGIN
  SET CONSTRAINTS ALL IMMEDIATE;
  RETURN true;
END $$;
