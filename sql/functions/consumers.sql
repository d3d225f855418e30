-- Leases, and what a consumer reads and settles under them.

-- Renews a consumer's lease, and takes or releases partitions until it has its share.
-- Gives the partitions that it is to read. Those that it is `busy` with are released at a later call.
CREATE OR REPLACE FUNCTION graph_once.renew_lease(
  subscription_id integer, consumer_id uuid, lease_ms bigint, busy integer[], OUT current_state text,
  OUT parts integer[], OUT fences bigint[])
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  lease interval := lease_ms * interval '1 ms';
  expiry timestamptz;
  live uuid[];
  held integer[];
  total integer;
  share integer := 0;
BEGIN
  SELECT state INTO current_state FROM graph_once.subscriptions WHERE id = subscription_id;
  IF NOT FOUND THEN RETURN; END IF;

  SELECT expires_at INTO expiry FROM graph_once.consumers
  WHERE subscription = subscription_id AND id = consumer_id;
  IF expiry IS NULL OR expiry < clock_timestamp() + lease * 0.8 THEN
    INSERT INTO graph_once.consumers (subscription, id, expires_at) VALUES (subscription_id, consumer_id,
      clock_timestamp() + lease)
    ON CONFLICT (subscription, id) DO UPDATE SET expires_at = excluded.expires_at;
  END IF;
  IF expiry IS NULL THEN
    PERFORM graph_once.notify_subscription(subscription_id);
  END IF;
  DELETE FROM graph_once.consumers WHERE subscription = subscription_id AND id = ANY (ARRAY(
    SELECT id FROM graph_once.consumers
    WHERE subscription = subscription_id AND id <> consumer_id
      AND expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED));

  live := ARRAY(
    SELECT id FROM graph_once.consumers
    WHERE subscription = subscription_id AND (id = consumer_id OR expires_at >= clock_timestamp())
    ORDER BY joined_at, id);
  SELECT count(*), coalesce(array_agg(partition ORDER BY partition) FILTER (WHERE holder = consumer_id), '{}')
  INTO total, held FROM graph_once.cursors WHERE subscription = subscription_id;
  IF current_state = 'running' THEN
    share := total / cardinality(live) + (
      array_position(live, consumer_id) <= total % cardinality(live))::integer;
  END IF;

  IF cardinality(held) > share THEN
    UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1
    WHERE subscription = subscription_id AND holder = consumer_id AND partition = ANY (held[share + 1:])
      AND partition <> ALL (busy);
    IF FOUND THEN
      PERFORM graph_once.notify_subscription(subscription_id);
    END IF;
  ELSIF cardinality(held) < share THEN
    UPDATE graph_once.cursors SET holder = consumer_id, fence = fence + 1
    WHERE subscription = subscription_id AND partition = ANY (ARRAY(
      SELECT partition FROM graph_once.cursors
      WHERE subscription = subscription_id AND (holder = ANY (live)) IS NOT TRUE
      ORDER BY partition LIMIT share - cardinality(held) FOR NO KEY UPDATE SKIP LOCKED));
  END IF;
  SELECT coalesce(array_agg(partition), '{}'), coalesce(array_agg(fence), '{}') INTO parts, fences
  FROM (SELECT * FROM graph_once.cursors WHERE subscription = subscription_id AND holder = consumer_id
    ORDER BY partition LIMIT share) kept;
END $$;

CREATE OR REPLACE FUNCTION graph_once.leave(subscription_id integer, consumer_id uuid) RETURNS void
LANGUAGE sql AS $$
  UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1
  WHERE subscription = subscription_id AND holder = consumer_id;
  DELETE FROM graph_once.consumers WHERE subscription = subscription_id AND id = consumer_id;
  SELECT graph_once.notify_subscription(subscription_id);
$$;

-- Moves each cursor to its last position, if it is still leased and is before its first.
-- Says whether all moved.
CREATE OR REPLACE FUNCTION graph_once.advance(
  subscription_id integer, parts integer[], fences bigint[], firsts bigint[], lasts bigint[])
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  have_all_moved boolean := true;
BEGIN
  FOR n IN 1 .. cardinality(parts) LOOP
    UPDATE graph_once.cursors
      SET position = lasts[n], steps_done = 0, tries = 0, spent_ms = 0, retry_at = NULL, error = NULL
    WHERE subscription = subscription_id AND partition = parts[n] AND fence = fences[n]
      AND position < firsts[n];
    have_all_moved := have_all_moved AND FOUND;
  END LOOP;
  RETURN have_all_moved;
END $$;

-- Gives positions to what has arrived. With `await_ms`, asks publishers for a NOTIFY for at least that long.
CREATE OR REPLACE FUNCTION graph_once.gather(subscription_id integer, parts integer[], await_ms bigint)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  part integer;
  needed timestamptz := clock_timestamp() + await_ms * interval '1 ms';
  has_more boolean;
BEGIN
  FOR part IN
    SELECT partition FROM graph_once.cursors
    WHERE subscription = subscription_id AND partition = ANY (parts)
      AND (retry_at > clock_timestamp()) IS NOT TRUE ORDER BY partition
  LOOP
    IF needed IS NOT NULL AND (SELECT awaited_until > needed FROM graph_once.partitions
      WHERE id = part) IS NOT TRUE THEN
      PERFORM graph_once.lock_partition(part);
      UPDATE graph_once.partitions SET awaited_until = needed + interval '5 s'
      WHERE id = part AND (awaited_until > needed) IS NOT TRUE;
    END IF;
    has_more := graph_once.sequence_arrivals(part);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.message_size(
  payload text, metadata text, change graph_once.change_heading)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
  SELECT coalesce(octet_length(payload), change.size, 0) + coalesce(octet_length(metadata), 0)
$$;

-- What is next for each leased cursor: one dead letter that is due, or else messages.
-- `bytes` bounds the messages of each, after the first. A message that has failed comes alone.
CREATE OR REPLACE FUNCTION graph_once.next_messages(
  subscription_id integer, parts integer[], fences bigint[], batch integer, bytes bigint)
RETURNS TABLE (partition integer, letter bigint, steps_done integer, tries integer, spent_ms bigint,
  "position" bigint, key uuid, published_at timestamptz, partition_key text, id text, payload text,
  metadata text, change text, before text, after text)
LANGUAGE plpgsql STABLE SET extra_float_digits = 3 SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  c record;
BEGIN
  IF (SELECT s.state FROM graph_once.subscriptions s WHERE s.id = subscription_id) <> 'running' THEN
    RETURN;
  END IF;
  FOR c IN
    SELECT held.*, (SELECT p.head FROM graph_once.partitions p WHERE p.id = held.partition) AS head,
      (SELECT min(d.letter) FROM graph_once.dead_letters d
       WHERE d.subscription = subscription_id AND d.partition = held.partition AND d.is_due) AS due
    FROM graph_once.cursors held
    WHERE held.subscription = subscription_id AND held.fence = fences[array_position(parts, held.partition)]
    ORDER BY held.partition
  LOOP
    IF c.due IS NOT NULL THEN
      RETURN QUERY SELECT d.partition, d.letter, d.steps_done, d.tries, 0::bigint,
        d.position, d.key, d.published_at, d.partition_key, d.id, d.payload, d.metadata,
        to_json(d.change)::text, textin(ag_catalog.agtype_out(d.before)),
          textin(ag_catalog.agtype_out(d.after))
      FROM graph_once.dead_letters d WHERE d.letter = c.due;
    ELSIF c.head > c.position AND (c.retry_at > clock_timestamp()) IS NOT TRUE THEN
      RETURN QUERY SELECT c.partition, NULL::bigint, c.steps_done, c.tries, c.spent_ms,
        c.position + next.n, next.key, next.published_at, next.partition_key, next.id,
        next.payload, next.metadata,
        to_json(next.change)::text, textin(ag_catalog.agtype_out(next.before)),
          textin(ag_catalog.agtype_out(next.after))
      FROM (
        SELECT wanted.n, m.*, sum(m.size) OVER (ORDER BY wanted.n ROWS UNBOUNDED PRECEDING) - m.size AS ahead
        FROM unnest(graph_once.keys_after(c.partition, c.position, CASE WHEN c.tries > 0 THEN 1
          ELSE batch END))
          WITH ORDINALITY wanted (key, n)
        LEFT JOIN LATERAL (
          SELECT stored.*, graph_once.message_size(stored.payload, stored.metadata, stored.change) AS size
          FROM graph_once.messages stored WHERE stored.key = wanted.key LIMIT 1) m ON true) next
      WHERE (next.ahead >= bytes) IS NOT TRUE;
    END IF;
  END LOOP;
END $$;

-- Records what became of one message, and that all before it were handled. False if the lease was lost.
-- Outcomes: 'step' (one more is done), 'handled' (a dead letter), 'retry', 'dead', 'paused' and 'halted'.
CREATE OR REPLACE FUNCTION graph_once.settle(
  subscription_id integer, part integer, held_fence bigint, at bigint, message uuid, letter_id bigint,
  outcome text, steps integer, tried integer, spent bigint, pause_ms bigint, why text)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  IF outcome IN ('paused', 'halted') THEN
    PERFORM FROM graph_once.subscriptions WHERE id = subscription_id FOR NO KEY UPDATE;
    PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  END IF;
  PERFORM FROM graph_once.cursors
  WHERE subscription = subscription_id AND partition = part AND fence = held_fence
    AND (position < at OR letter_id IS NOT NULL)
  FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN false; END IF;
  -- An erasure may have withdrawn the message since it was read. The next read passes over it.
  PERFORM FROM graph_once.messages m WHERE m.key = message AND num_nonnulls(m.payload, m.before, m.after) = 0;
  IF FOUND THEN RETURN false; END IF;

  IF outcome = 'handled' THEN
    DELETE FROM graph_once.dead_letters WHERE letter = letter_id;
  ELSIF letter_id IS NOT NULL THEN
    UPDATE graph_once.dead_letters
      SET steps_done = steps, tries = tried, error = coalesce(why, error), is_due = outcome <> 'dead',
      failed_at = CASE WHEN why IS NULL THEN failed_at ELSE clock_timestamp() END
    WHERE letter = letter_id;
  ELSIF outcome = 'dead' THEN
    PERFORM graph_once.advance(subscription_id, ARRAY[part], ARRAY[held_fence], ARRAY[at], ARRAY[at]);
    INSERT INTO graph_once.dead_letters (subscription, partition, position, steps_done, tries, error,
      key, fingerprint, published_at, partition_key, id, payload, metadata, labels, change, before, after)
    SELECT subscription_id, part, at, steps, tried, why, m.* FROM graph_once.messages m WHERE m.key = message;
  ELSE
    UPDATE graph_once.cursors SET position = at - 1, steps_done = steps, tries = tried, spent_ms = spent,
      retry_at = clock_timestamp() + pause_ms * interval '1 ms', error = why
    WHERE subscription = subscription_id AND partition = part;
  END IF;
  IF NOT FOUND THEN RETURN false; END IF;  -- the dead letter was discarded meanwhile

  IF outcome IN ('paused', 'halted') THEN
    PERFORM graph_once.set_state(subscription_id, outcome, why);
  END IF;
  RETURN true;
END $$;
