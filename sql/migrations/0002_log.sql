-- The log and its subscriptions.
--
-- A message is written once and never updated. Its publisher lists it in `arrivals`. Once that is
-- committed and visible, a reader moves it to `runs`, which gives it its position. So a position
-- never appears behind a cursor, and no open transaction holds a reader up.
--
-- Locks are taken in this order: a subscription, its cursors, partitions. Each by ascending id.

CREATE TABLE graph_once.topics (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  name text NOT NULL UNIQUE,
  partitions integer NOT NULL CHECK (partitions > 0),
  retention interval NOT NULL,  -- a publisher may ask for longer
  graph uuid UNIQUE  -- whose change events it takes
);

CREATE TABLE graph_once.partitions (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  topic uuid NOT NULL REFERENCES graph_once.topics,
  number integer NOT NULL,
  head bigint NOT NULL DEFAULT 0,  -- the last position given
  trimmed bigint NOT NULL DEFAULT 0,  -- the last position removed
  origin bigint NOT NULL DEFAULT 0,  -- the last position of a dropped graph of the same name
  awaited_until timestamptz,  -- set while a consumer is idle and wants a NOTIFY
  UNIQUE (topic, number)
) WITH (fillfactor = 20);

CREATE TABLE graph_once.messages (
  key uuid PRIMARY KEY,  -- a digest of topic, partition key and id
  fingerprint uuid,  -- of the payload; null for a change event
  published_at timestamptz NOT NULL,
  partition_key text NOT NULL,
  id text NOT NULL,
  payload text NOT NULL,  -- JSON, or for a change event what emit_changes writes
  metadata text
);

-- Messages that have no position yet. Whatever was committed before a call has a lower serial.
CREATE TABLE graph_once.arrivals (
  serial bigint GENERATED ALWAYS AS IDENTITY,
  published_at timestamptz NOT NULL,
  expires_at timestamptz NOT NULL,
  partition integer NOT NULL,
  size integer NOT NULL,
  keys uuid[] NOT NULL,
  PRIMARY KEY (partition, serial)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);

-- Messages at consecutive positions.
CREATE TABLE graph_once.runs (
  last_position bigint NOT NULL,
  published_at timestamptz NOT NULL,  -- of the newest
  expires_at timestamptz NOT NULL,
  partition integer NOT NULL,
  keys uuid[] NOT NULL,
  PRIMARY KEY (partition, last_position)
);

-- Digests do not compress.
ALTER TABLE graph_once.arrivals ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE graph_once.runs ALTER keys SET STORAGE EXTERNAL;

CREATE TABLE graph_once.subscriptions (
  id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name text NOT NULL UNIQUE,
  kind text NOT NULL CHECK (kind IN ('worker', 'projection', 'webhook')),
  topics text[] NOT NULL,
  graph uuid,  -- that a projection writes to
  state text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'paused', 'halted')),
  reason text
);

-- One row for each running consumer. While it has not expired, the cursors that it holds are leased.
CREATE TABLE graph_once.consumers (
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  id uuid NOT NULL,
  joined_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (subscription, id)
);

CREATE TABLE graph_once.cursors (
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  partition integer NOT NULL REFERENCES graph_once.partitions,
  position bigint NOT NULL,  -- of the last message that was handled
  holder uuid,
  fence bigint NOT NULL DEFAULT 0,  -- rises whenever the holder changes
  -- The rest is about the next message.
  steps_done integer NOT NULL DEFAULT 0,
  tries integer NOT NULL DEFAULT 0,
  spent_ms bigint NOT NULL DEFAULT 0,  -- in tries and the pauses between them, so not in outages
  retry_at timestamptz,
  error text,
  PRIMARY KEY (subscription, partition)
) WITH (fillfactor = 20);
CREATE INDEX ON graph_once.cursors (partition);

-- Each holds a copy of its message, so that the log can be trimmed past it.
CREATE TABLE graph_once.dead_letters (
  letter bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  subscription integer NOT NULL REFERENCES graph_once.subscriptions ON DELETE CASCADE,
  partition integer NOT NULL,
  position bigint NOT NULL,
  steps_done integer NOT NULL,
  tries integer NOT NULL,
  error text NOT NULL,
  failed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  is_due boolean NOT NULL DEFAULT false,  -- it is to be tried again
  LIKE graph_once.messages
);
CREATE INDEX ON graph_once.dead_letters (subscription, letter);
CREATE INDEX ON graph_once.dead_letters (subscription, partition, letter) WHERE is_due;

-- How far each outside stream has been applied to a graph.
CREATE TABLE graph_once.stream_cursors (
  graph uuid NOT NULL,
  stream text NOT NULL,
  position bigint NOT NULL,
  PRIMARY KEY (graph, stream)
);

---- Topics and publishing

-- Makes the topic if it is missing. `keep_ms` sets its retention, unless it is null.
CREATE FUNCTION graph_once.open_topic(topic_name text, partition_count integer, keep_ms bigint) RETURNS graph_once.topics
LANGUAGE plpgsql AS $$
DECLARE
  opened graph_once.topics;
  graph_id uuid;
  part integer;
BEGIN
  IF NOT EXISTS (SELECT FROM graph_once.topics WHERE name = topic_name) THEN
    WITH made AS (
      INSERT INTO graph_once.topics (name, partitions, retention)
      VALUES (topic_name, partition_count, CASE WHEN topic_name LIKE 'changes:%' THEN interval '24 hours' ELSE '0' END)
      ON CONFLICT DO NOTHING RETURNING id)
    INSERT INTO graph_once.partitions (topic, number) SELECT id, generate_series(0, partition_count - 1) FROM made;
  END IF;
  SELECT * INTO STRICT opened FROM graph_once.topics WHERE name = topic_name;
  IF opened.retention <> keep_ms * interval '1 ms' THEN
    UPDATE graph_once.topics SET retention = keep_ms * interval '1 ms' WHERE id = opened.id;
  END IF;

  -- A graph that takes over a dropped one's name takes over its topic, which then begins anew.
  IF topic_name LIKE 'changes:%' THEN
    graph_id := (SELECT id FROM graph_once.live_graphs WHERE name = substr(topic_name, length('changes:') + 1));
  END IF;
  IF graph_id IS NOT NULL AND graph_id IS DISTINCT FROM opened.graph THEN
    UPDATE graph_once.topics SET graph = graph_id WHERE id = opened.id AND graph IS DISTINCT FROM graph_id;
    IF FOUND THEN
      FOR part IN SELECT id FROM graph_once.partitions WHERE topic = opened.id ORDER BY id LOOP
        PERFORM graph_once.lock_partition(part);
        WHILE graph_once.sequence_arrivals(part) LOOP END LOOP;
        UPDATE graph_once.partitions SET origin = head WHERE id = part;
      END LOOP;
    END IF;
  END IF;
  RETURN opened;
END $$;

CREATE FUNCTION graph_once.open_change_topic(graph_id uuid) RETURNS void
LANGUAGE sql AS $$ SELECT graph_once.open_topic('changes:' || name, 1, NULL) FROM graph_once.graphs WHERE id = graph_id $$;

-- Lists new messages in order, each under the partition of its number.
CREATE FUNCTION graph_once.arrive(topic_id uuid, numbers integer[], new_keys uuid[], at timestamptz, keep_ms bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  expiry timestamptz := at + keep_ms * interval '1 ms';
  known integer[];
  parts integer[];
  awaited integer[];
BEGIN
  SELECT array_agg(number), array_agg(id), array_agg(id) FILTER (WHERE awaited_until > at) INTO known, parts, awaited
  FROM graph_once.partitions WHERE topic = topic_id AND number = ANY (numbers);
  IF parts IS NULL THEN
    RAISE undefined_object USING MESSAGE = 'this topic was declared in another database: declare it in this one';
  ELSIF cardinality(parts) = 1 AND cardinality(new_keys) <= 1000 THEN
    INSERT INTO graph_once.arrivals (partition, keys, size, published_at, expires_at)
    VALUES (parts[1], new_keys, cardinality(new_keys), at, expiry);
  ELSE
    INSERT INTO graph_once.arrivals (partition, keys, size, published_at, expires_at)
    SELECT parts[array_position(known, number)], array_agg(key ORDER BY n), count(*), at, expiry
    FROM unnest(numbers, new_keys) WITH ORDINALITY sent (number, key, n)
    GROUP BY (n - 1) / 1000, number ORDER BY (n - 1) / 1000, number;
  END IF;
  -- Transactions that notify commit one at a time, so a busy consumer is left to look for itself.
  IF awaited IS NOT NULL THEN
    PERFORM pg_notify('graph_once', 'partition ' || part) FROM unnest(awaited) part;
  END IF;
END $$;

-- Publishes messages with distinct keys. Gives the first payload's fingerprint for each repeat, or null if there is none.
CREATE FUNCTION graph_once.publish(topic_id uuid, numbers integer[], keys uuid[], fingerprints uuid[],
  partition_keys text[], ids text[], payloads text[], metadatas text[], wait_ms integer, retention_ms bigint)
RETURNS uuid[] LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  wait text := set_config('lock_timeout', wait_ms::text, true);
  at timestamptz := clock_timestamp();
  new_keys uuid[];
  earlier uuid[];
BEGIN
  IF cardinality(keys) = 1 THEN
    INSERT INTO graph_once.messages VALUES (keys[1], fingerprints[1], at, partition_keys[1], ids[1], payloads[1], metadatas[1])
    ON CONFLICT DO NOTHING;
    new_keys := CASE WHEN FOUND THEN keys END;
  ELSE
    -- In key order, or two batches with the same ids could deadlock.
    WITH stored AS (
      INSERT INTO graph_once.messages
      SELECT unnest(keys), unnest(fingerprints), at, unnest(partition_keys), unnest(ids), unnest(payloads), unnest(metadatas)
      ORDER BY 1 ON CONFLICT DO NOTHING RETURNING key)
    SELECT array_agg(key) INTO new_keys FROM stored;
  END IF;

  IF cardinality(new_keys) IS DISTINCT FROM cardinality(keys) THEN
    earlier := ARRAY(
      SELECT CASE WHEN sent.key NOT IN (SELECT unnest(new_keys))
        -- The sweep may have taken the first one since.
        THEN coalesce((SELECT m.fingerprint FROM graph_once.messages m WHERE m.key = sent.key), sent.fingerprint) END
      FROM unnest(keys, fingerprints) sent (key, fingerprint));
    SELECT array_agg(numbers[n]), array_agg(keys[n]) INTO numbers, keys FROM unnest(array_positions(earlier, NULL)) n;
  END IF;
  IF keys IS NOT NULL THEN
    wait := graph_once.arrive(topic_id, numbers, keys, at, retention_ms);  -- an assignment runs no query
  END IF;
  RETURN earlier;
END $$;

-- How a change event begins to name an entity of this label.
CREATE FUNCTION graph_once.describe_label(label_id integer) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT format('"label": %s, "key_names": %s', to_json(name), to_json(key_names)) FROM graph_once.labels WHERE id = label_id);
END $$;

-- Publishes changes to one graph, in order.
CREATE FUNCTION graph_once.emit_changes(changes graph_once.change[]) RETURNS void LANGUAGE plpgsql
SET extra_float_digits = 3 SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  at timestamptz := clock_timestamp();
  -- Versions start again, so they make no id. This is the time, which keeps the index compact, and 48 random bits.
  stem bytea := substring(timestamptz_send(at) FROM 2 FOR 6) || substring(uuid_send(gen_random_uuid()) FOR 6);
  topic record;
  change graph_once.change;
  described graph_once.change;
  heads text[];
  keys uuid[];
  claims uuid[];
  numbers integer[];
  payloads text[];
  n integer := 0;
BEGIN
  SELECT t.id, t.partitions INTO STRICT topic FROM graph_once.topics t
  WHERE t.graph = (SELECT graph FROM graph_once.labels WHERE id = (changes[1]).label);

  FOREACH change IN ARRAY changes LOOP
    IF change.label IS DISTINCT FROM described.label THEN
      heads[1] := graph_once.describe_label(change.label);
    END IF;
    IF change.start_label IS DISTINCT FROM described.start_label OR change.end_label IS DISTINCT FROM described.end_label THEN
      heads[2] := graph_once.describe_label(change.start_label);
      heads[3] := graph_once.describe_label(change.end_label);
    END IF;
    described := change;
    n := n + 1;
    keys[n] := encode(stem || int4send(n), 'hex');
    claims[n] := change.claim;
    numbers[n] := (get_byte(uuid_send(change.claim), 0) * 256 + get_byte(uuid_send(change.claim), 1)) % topic.partitions;
    payloads[n] := concat(
      '{"entity": {', heads[1], ', "key": [', change.key, '], "id": ', change.id, '}, "version": ', change.version,
      CASE WHEN change.start_label IS NOT NULL THEN concat(
        ', "start": {', heads[2], ', "key": [', change.start_key, '], "id": ', change.start_id,
        '}, "end": {', heads[3], ', "key": [', change.end_key, '], "id": ', change.end_id, '}') END,
      -- On lines of their own, since they are agtype and not JSON. Neither holds a line break.
      E'}\n', change.before, E'\n', change.after);
  END LOOP;

  INSERT INTO graph_once.messages (key, published_at, partition_key, id, payload)
  SELECT unnest(keys), at, unnest(claims), unnest(keys), unnest(payloads);
  PERFORM graph_once.arrive(topic.id, numbers, keys, at, 0);
END $$;

---- Positions and trimming

-- Held to the end of the transaction by whoever gives positions, trims, or places a cursor.
CREATE FUNCTION graph_once.lock_partition(part integer) RETURNS void
LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(hashtext('graph_once.partitions'), part) $$;

-- Gives positions to the next thousand or so committed messages. Says whether more may be waiting.
CREATE FUNCTION graph_once.sequence_arrivals(part integer) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  taken record;
BEGIN
  IF NOT EXISTS (SELECT FROM graph_once.arrivals WHERE partition = part) THEN RETURN false; END IF;
  PERFORM graph_once.lock_partition(part);

  -- One snapshot, so that nothing is taken without what was committed before it.
  WITH gone AS (
    DELETE FROM graph_once.arrivals WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM (
        SELECT ctid, sum(size) OVER (ORDER BY serial ROWS UNBOUNDED PRECEDING) - size AS ahead
        FROM graph_once.arrivals WHERE partition = part ORDER BY serial LIMIT 1000) waiting
      WHERE ahead < 1000))
    RETURNING *)
  SELECT ARRAY(SELECT unnest(keys) FROM (SELECT keys FROM gone ORDER BY serial) ordered) AS keys,
    sum(size) AS size, max(published_at) AS published_at, max(expires_at) AS expires_at
  INTO taken FROM gone;
  IF taken.size IS NULL THEN RETURN false; END IF;

  WITH moved AS (
    UPDATE graph_once.partitions SET head = head + taken.size, awaited_until = NULL WHERE id = part RETURNING head)
  INSERT INTO graph_once.runs (partition, last_position, keys, published_at, expires_at)
  SELECT part, head, taken.keys, taken.published_at, taken.expires_at FROM moved;
  RETURN taken.size >= 1000;
END $$;

-- The keys of the messages that follow a position.
CREATE FUNCTION graph_once.keys_after(part integer, after bigint, wanted integer) RETURNS uuid[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off
AS $$
DECLARE
  run record;
  keys uuid[] := '{}';
BEGIN
  FOR run IN SELECT * FROM graph_once.runs WHERE partition = part AND last_position > after ORDER BY last_position LOOP
    keys := keys || run.keys[greatest(1, cardinality(run.keys) - (run.last_position - after) + 1):];
    EXIT WHEN cardinality(keys) >= wanted;
  END LOOP;
  RETURN keys[:wanted];
END $$;

-- The next two run as their owner, so that a role may sweep without any right to messages.
CREATE FUNCTION graph_once.partitions_to_trim() RETURNS integer[]
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  DELETE FROM graph_once.stream_cursors WHERE graph NOT IN (SELECT id FROM graph_once.live_graphs);
  SELECT ARRAY(
    SELECT id FROM graph_once.partitions p
    WHERE head > trimmed OR EXISTS (SELECT FROM graph_once.arrivals WHERE partition = p.id) ORDER BY id);
$$;

-- Removes about one batch of the messages that have expired and that every cursor has passed.
CREATE FUNCTION graph_once.trim_partition(part integer, batch integer, OUT messages bigint, OUT has_more boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
DECLARE
  keep interval := (SELECT retention FROM graph_once.topics WHERE id = (SELECT topic FROM graph_once.partitions WHERE id = part));
  passed bigint;
  last bigint;
  run record;
BEGIN
  PERFORM graph_once.lock_partition(part);
  has_more := graph_once.sequence_arrivals(part);  -- where nobody reads, nobody else would
  passed := (SELECT min(position) FROM graph_once.cursors WHERE partition = part);
  messages := 0;
  FOR run IN SELECT * FROM graph_once.runs WHERE partition = part ORDER BY last_position LOOP
    EXIT WHEN messages >= batch OR run.last_position > passed OR greatest(run.expires_at, run.published_at + keep) >= now();
    DELETE FROM graph_once.messages WHERE key = ANY (run.keys);
    messages := messages + cardinality(run.keys);
    last := run.last_position;
  END LOOP;
  IF last IS NOT NULL THEN
    DELETE FROM graph_once.runs WHERE partition = part AND last_position <= last;
    UPDATE graph_once.partitions SET trimmed = last WHERE id = part;
  END IF;
  has_more := has_more OR messages >= batch;
END $$;

-- Moves an outside stream's cursor forward, and gives where it was. It stays locked even if it did not move.
CREATE FUNCTION graph_once.advance_stream(graph_id uuid, stream_name text, reached bigint, wait_ms integer) RETURNS bigint
LANGUAGE plpgsql SET lock_timeout = '30s' SET enable_seqscan = off AS $$
DECLARE
  wait text := set_config('lock_timeout', wait_ms::text, true);
  previous bigint;
BEGIN
  LOOP  -- again if a rival made the cursor between the two statements
    SELECT position INTO previous FROM graph_once.stream_cursors WHERE graph = graph_id AND stream = stream_name FOR UPDATE;
    EXIT WHEN FOUND;
    INSERT INTO graph_once.stream_cursors VALUES (graph_id, stream_name, reached) ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
  END LOOP;
  IF previous < reached THEN
    UPDATE graph_once.stream_cursors SET position = reached WHERE graph = graph_id AND stream = stream_name;
  END IF;
  RETURN previous;
END $$;

---- Subscriptions

-- Has the subscription's consumers look at it again.
CREATE FUNCTION graph_once.notify_subscription(subscription_id integer) RETURNS void
LANGUAGE sql AS $$ SELECT pg_notify('graph_once', 'subscription ' || subscription_id) $$;

-- Puts every cursor at 'beginning', 'oldest' or 'now'. This alone may move one backwards.
CREATE FUNCTION graph_once.place_cursors(subscription_id integer, start text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  names text[] := (SELECT topics FROM graph_once.subscriptions WHERE id = subscription_id FOR NO KEY UPDATE);
  part graph_once.partitions;
  placed bigint;
BEGIN
  PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  FOR part IN SELECT p.* FROM graph_once.partitions p JOIN graph_once.topics t ON t.id = p.topic WHERE t.name = ANY (names) ORDER BY p.id LOOP
    PERFORM graph_once.lock_partition(part.id);
    WHILE CASE WHEN start = 'now' THEN graph_once.sequence_arrivals(part.id) END LOOP END LOOP;
    SELECT * INTO part FROM graph_once.partitions WHERE id = part.id;
    IF start = 'beginning' AND part.trimmed > part.origin THEN
      RAISE no_data_found USING MESSAGE = 'the first messages of this topic were trimmed: start from the oldest that is kept, or from now';
    END IF;
    placed := CASE start WHEN 'now' THEN part.head ELSE greatest(part.origin, part.trimmed) END;
    INSERT INTO graph_once.cursors AS c (subscription, partition, position) VALUES (subscription_id, part.id, placed)
    ON CONFLICT (subscription, partition) DO UPDATE SET position = placed, holder = NULL, fence = c.fence + 1,
      steps_done = 0, tries = 0, spent_ms = 0, retry_at = NULL, error = NULL;
    -- These will be read again.
    DELETE FROM graph_once.dead_letters WHERE subscription = subscription_id AND partition = part.id AND position > placed;
  END LOOP;
  PERFORM graph_once.notify_subscription(subscription_id);
END $$;

-- Makes the subscription if it is missing and has a start, and gives it as it is stored.
CREATE FUNCTION graph_once.subscribe(subscription_name text, of_kind text, topic_names text[], graph_id uuid, start text)
RETURNS graph_once.subscriptions LANGUAGE plpgsql AS $$
DECLARE
  missing text := (SELECT min(name) FROM (SELECT unnest(topic_names) EXCEPT SELECT name FROM graph_once.topics) m (name));
  stored graph_once.subscriptions;
BEGIN
  IF missing IS NOT NULL THEN
    RAISE no_data_found USING MESSAGE = format('there is no topic %s: declare it first, or turn on a label''s change events', to_json(missing));
  END IF;
  LOOP  -- again if a rival made it between the two statements
    SELECT * INTO stored FROM graph_once.subscriptions WHERE name = subscription_name;
    EXIT WHEN FOUND;
    IF start IS NULL THEN
      RAISE no_data_found USING MESSAGE = 'the subscription was removed';
    END IF;
    INSERT INTO graph_once.subscriptions (name, kind, topics, graph) VALUES (subscription_name, of_kind, topic_names, graph_id)
    ON CONFLICT DO NOTHING RETURNING * INTO stored;
    IF FOUND THEN
      PERFORM graph_once.place_cursors(stored.id, start);
    END IF;
  END LOOP;
  RETURN stored;
END $$;

-- A halt outlasts a pause. Once a stop is committed, a projection commits nothing more.
CREATE FUNCTION graph_once.set_state(subscription_id integer, new_state text, why text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  of_kind text;
BEGIN
  UPDATE graph_once.subscriptions SET state = new_state, reason = why
  WHERE id = subscription_id AND (new_state = 'running' OR state <> 'halted') RETURNING kind INTO of_kind;
  PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  IF new_state = 'running' THEN
    UPDATE graph_once.cursors SET tries = 0, spent_ms = 0, retry_at = NULL, error = NULL WHERE subscription = subscription_id;
  ELSIF of_kind = 'projection' THEN
    UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1 WHERE subscription = subscription_id;
  END IF;
  PERFORM graph_once.notify_subscription(subscription_id);
END $$;

---- Consumers

-- Renews a consumer's lease, and takes or releases partitions until it has its share.
-- Gives the partitions that it is to read. Those that it is `busy` with are released at a later call.
CREATE FUNCTION graph_once.renew_lease(subscription_id integer, consumer_id uuid, lease_ms bigint, busy integer[],
  OUT current_state text, OUT parts integer[], OUT fences bigint[])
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

  SELECT expires_at INTO expiry FROM graph_once.consumers WHERE subscription = subscription_id AND id = consumer_id;
  IF expiry IS NULL OR expiry < clock_timestamp() + lease * 0.8 THEN
    INSERT INTO graph_once.consumers (subscription, id, expires_at) VALUES (subscription_id, consumer_id, clock_timestamp() + lease)
    ON CONFLICT (subscription, id) DO UPDATE SET expires_at = excluded.expires_at;
  END IF;
  IF expiry IS NULL THEN
    PERFORM graph_once.notify_subscription(subscription_id);
  END IF;
  DELETE FROM graph_once.consumers WHERE subscription = subscription_id AND id = ANY (ARRAY(
    SELECT id FROM graph_once.consumers
    WHERE subscription = subscription_id AND id <> consumer_id AND expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED));

  live := ARRAY(
    SELECT id FROM graph_once.consumers
    WHERE subscription = subscription_id AND (id = consumer_id OR expires_at >= clock_timestamp()) ORDER BY joined_at, id);
  SELECT count(*), coalesce(array_agg(partition ORDER BY partition) FILTER (WHERE holder = consumer_id), '{}')
  INTO total, held FROM graph_once.cursors WHERE subscription = subscription_id;
  IF current_state = 'running' THEN
    share := total / cardinality(live) + (array_position(live, consumer_id) <= total % cardinality(live))::integer;
  END IF;

  IF cardinality(held) > share THEN
    UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1
    WHERE subscription = subscription_id AND holder = consumer_id AND partition = ANY (held[share + 1:]) AND partition <> ALL (busy);
    IF FOUND THEN
      PERFORM graph_once.notify_subscription(subscription_id);
    END IF;
  ELSIF cardinality(held) < share THEN
    UPDATE graph_once.cursors SET holder = consumer_id, fence = fence + 1
    WHERE subscription = subscription_id AND partition = ANY (ARRAY(
      SELECT partition FROM graph_once.cursors WHERE subscription = subscription_id AND (holder = ANY (live)) IS NOT TRUE
      ORDER BY partition LIMIT share - cardinality(held) FOR NO KEY UPDATE SKIP LOCKED));
  END IF;
  SELECT coalesce(array_agg(partition), '{}'), coalesce(array_agg(fence), '{}') INTO parts, fences
  FROM (SELECT * FROM graph_once.cursors WHERE subscription = subscription_id AND holder = consumer_id ORDER BY partition LIMIT share) kept;
END $$;

CREATE FUNCTION graph_once.leave(subscription_id integer, consumer_id uuid) RETURNS void
LANGUAGE sql AS $$
  UPDATE graph_once.cursors SET holder = NULL, fence = fence + 1 WHERE subscription = subscription_id AND holder = consumer_id;
  DELETE FROM graph_once.consumers WHERE subscription = subscription_id AND id = consumer_id;
  SELECT graph_once.notify_subscription(subscription_id);
$$;

-- Moves each cursor to its last position, if it is still leased and is before its first. Says whether all moved.
CREATE FUNCTION graph_once.advance(subscription_id integer, parts integer[], fences bigint[], firsts bigint[], lasts bigint[])
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  have_all_moved boolean := true;
BEGIN
  FOR n IN 1 .. cardinality(parts) LOOP
    UPDATE graph_once.cursors SET position = lasts[n], steps_done = 0, tries = 0, spent_ms = 0, retry_at = NULL, error = NULL
    WHERE subscription = subscription_id AND partition = parts[n] AND fence = fences[n] AND position < firsts[n];
    have_all_moved := have_all_moved AND FOUND;
  END LOOP;
  RETURN have_all_moved;
END $$;

-- Gives positions to what has arrived. With `await_ms`, asks publishers for a NOTIFY for at least that long.
CREATE FUNCTION graph_once.gather(subscription_id integer, parts integer[], await_ms bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  part integer;
  needed timestamptz := clock_timestamp() + await_ms * interval '1 ms';
  has_more boolean;
BEGIN
  FOR part IN
    SELECT partition FROM graph_once.cursors
    WHERE subscription = subscription_id AND partition = ANY (parts) AND (retry_at > clock_timestamp()) IS NOT TRUE ORDER BY partition
  LOOP
    IF needed IS NOT NULL AND (SELECT awaited_until > needed FROM graph_once.partitions WHERE id = part) IS NOT TRUE THEN
      PERFORM graph_once.lock_partition(part);
      UPDATE graph_once.partitions SET awaited_until = needed + interval '5 s' WHERE id = part AND (awaited_until > needed) IS NOT TRUE;
    END IF;
    has_more := graph_once.sequence_arrivals(part);
  END LOOP;
END $$;

-- What is next for each leased cursor: one dead letter that is due, or else messages.
-- `bytes` bounds the messages of each, after the first. A message that has failed comes alone.
CREATE FUNCTION graph_once.read_messages(subscription_id integer, parts integer[], fences bigint[], batch integer, bytes bigint)
RETURNS TABLE (partition integer, letter bigint, steps_done integer, tries integer, spent_ms bigint,
  "position" bigint, key uuid, published_at timestamptz, partition_key text, id text, payload text, metadata text)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  c record;
BEGIN
  IF (SELECT s.state FROM graph_once.subscriptions s WHERE s.id = subscription_id) <> 'running' THEN RETURN; END IF;
  FOR c IN
    SELECT held.*, (SELECT p.head FROM graph_once.partitions p WHERE p.id = held.partition) AS head,
      (SELECT min(d.letter) FROM graph_once.dead_letters d
       WHERE d.subscription = subscription_id AND d.partition = held.partition AND d.is_due) AS due
    FROM graph_once.cursors held
    WHERE held.subscription = subscription_id AND held.fence = fences[array_position(parts, held.partition)] ORDER BY held.partition
  LOOP
    IF c.due IS NOT NULL THEN
      RETURN QUERY SELECT d.partition, d.letter, d.steps_done, d.tries, 0::bigint,
        d.position, d.key, d.published_at, d.partition_key, d.id, d.payload, d.metadata
      FROM graph_once.dead_letters d WHERE d.letter = c.due;
    ELSIF c.head > c.position AND (c.retry_at > clock_timestamp()) IS NOT TRUE THEN
      RETURN QUERY SELECT c.partition, NULL::bigint, c.steps_done, c.tries, c.spent_ms,
        c.position + next.n, next.key, next.published_at, next.partition_key, next.id, next.payload, next.metadata
      FROM (
        SELECT wanted.n, m.*, sum(m.size) OVER (ORDER BY wanted.n ROWS UNBOUNDED PRECEDING) - m.size AS ahead
        FROM unnest(graph_once.keys_after(c.partition, c.position, CASE WHEN c.tries > 0 THEN 1 ELSE batch END))
          WITH ORDINALITY wanted (key, n)
        LEFT JOIN LATERAL (
          SELECT stored.*, octet_length(stored.payload) + coalesce(octet_length(stored.metadata), 0) AS size
          FROM graph_once.messages stored WHERE stored.key = wanted.key LIMIT 1) m ON true) next
      WHERE (next.ahead >= bytes) IS NOT TRUE;
    END IF;
  END LOOP;
END $$;

-- Records what became of one message, and that all before it were handled. False if the lease was lost.
-- Outcomes: 'step' (one more is done), 'handled' (a dead letter), 'retry', 'dead', 'paused' and 'halted'.
CREATE FUNCTION graph_once.settle(subscription_id integer, part integer, held_fence bigint, at bigint, message uuid, letter_id bigint,
  outcome text, steps integer, tried integer, spent bigint, pause_ms bigint, why text)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  IF outcome IN ('paused', 'halted') THEN
    PERFORM FROM graph_once.subscriptions WHERE id = subscription_id FOR NO KEY UPDATE;
    PERFORM FROM graph_once.cursors WHERE subscription = subscription_id ORDER BY partition FOR NO KEY UPDATE;
  END IF;
  PERFORM FROM graph_once.cursors
  WHERE subscription = subscription_id AND partition = part AND fence = held_fence AND (position < at OR letter_id IS NOT NULL)
  FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN false; END IF;

  IF outcome = 'handled' THEN
    DELETE FROM graph_once.dead_letters WHERE letter = letter_id;
  ELSIF letter_id IS NOT NULL THEN
    UPDATE graph_once.dead_letters SET steps_done = steps, tries = tried, error = coalesce(why, error), is_due = outcome <> 'dead',
      failed_at = CASE WHEN why IS NULL THEN failed_at ELSE clock_timestamp() END
    WHERE letter = letter_id;
  ELSIF outcome = 'dead' THEN
    PERFORM graph_once.advance(subscription_id, ARRAY[part], ARRAY[held_fence], ARRAY[at], ARRAY[at]);
    INSERT INTO graph_once.dead_letters (subscription, partition, position, steps_done, tries, error,
      key, fingerprint, published_at, partition_key, id, payload, metadata)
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
