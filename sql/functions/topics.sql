-- Topics and publishing.

-- Makes the topic if it is missing. `keep_ms` sets its retention, unless it is null.
CREATE OR REPLACE FUNCTION graph_once.open_topic(topic_name text, partition_count integer, keep_ms bigint)
RETURNS graph_once.topics LANGUAGE plpgsql AS $$
DECLARE
  opened graph_once.topics;
  graph_id uuid;
  part integer;
BEGIN
  IF NOT EXISTS (SELECT FROM graph_once.topics WHERE name = topic_name) THEN
    WITH made AS (
      INSERT INTO graph_once.topics (name, partitions, retention)
      VALUES (topic_name, partition_count, CASE WHEN topic_name LIKE 'changes:%' THEN interval '24 hours'
        ELSE '0' END)
      ON CONFLICT DO NOTHING RETURNING id)
    INSERT INTO graph_once.partitions (topic, number) SELECT id, generate_series(0, partition_count - 1)
      FROM made;
  END IF;
  SELECT * INTO STRICT opened FROM graph_once.topics WHERE name = topic_name;
  IF opened.retention <> keep_ms * interval '1 ms' THEN
    UPDATE graph_once.topics SET retention = keep_ms * interval '1 ms' WHERE id = opened.id;
  END IF;

  -- A graph that takes over a dropped one's name takes over its topic, which then begins anew.
  IF topic_name LIKE 'changes:%' THEN
    graph_id := (SELECT id FROM graph_once.live_graphs
      WHERE name = substr(topic_name, length('changes:') + 1));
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

CREATE OR REPLACE FUNCTION graph_once.open_change_topic(graph_id uuid) RETURNS void
LANGUAGE sql AS $$ SELECT graph_once.open_topic('changes:' || name, 1, NULL) FROM graph_once.graphs
  WHERE id = graph_id $$;

-- The server's side of `Topic::partition_of`, from the digest of the partition key.
CREATE OR REPLACE FUNCTION graph_once.partition_number(digest uuid, partitions integer) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT (
  get_byte(uuid_send(digest), 0) * 256 + get_byte(uuid_send(digest), 1)) % partitions $$;

-- Lists new messages in order, each under the partition of its number.
CREATE OR REPLACE FUNCTION graph_once.arrive(
  topic_id uuid, numbers integer[], new_keys uuid[], at timestamptz, keep_ms bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  expiry timestamptz := at + keep_ms * interval '1 ms';
  known integer[];
  parts integer[];
  awaited integer[];
BEGIN
  SELECT array_agg(number), array_agg(id), array_agg(id) FILTER (WHERE awaited_until > at)
  INTO known, parts, awaited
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

-- Publishes messages with distinct keys.
-- Gives the first payload's fingerprint for each repeat, or null if there is none.
CREATE OR REPLACE FUNCTION graph_once.store_messages(
  topic_id uuid, numbers integer[], keys uuid[], fingerprints uuid[], partition_keys text[], ids text[],
  payloads text[], metadatas text[], wait_ms integer, retention_ms bigint)
RETURNS uuid[] LANGUAGE plpgsql
SET lock_timeout = '30s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  at timestamptz := clock_timestamp();
  new_keys uuid[];
  earlier uuid[];
BEGIN
  IF cardinality(keys) = 1 THEN
    INSERT INTO graph_once.messages VALUES (keys[1], fingerprints[1], at, partition_keys[1], ids[1],
      payloads[1], metadatas[1])
    ON CONFLICT (key) DO NOTHING;  -- Naming the key takes the right that a repeat would need.
    new_keys := CASE WHEN FOUND THEN keys END;
  ELSE
    -- In key order, or two batches with the same ids could deadlock.
    WITH stored AS (
      INSERT INTO graph_once.messages
      SELECT unnest(keys), unnest(fingerprints), at, unnest(partition_keys), unnest(ids), unnest(payloads),
        unnest(metadatas)
      ORDER BY 1 ON CONFLICT DO NOTHING RETURNING key)
    SELECT array_agg(key) INTO new_keys FROM stored;
  END IF;

  IF cardinality(new_keys) IS DISTINCT FROM cardinality(keys) THEN
    earlier := ARRAY(
      SELECT CASE WHEN sent.key NOT IN (SELECT unnest(new_keys))
        -- The sweep may have taken the first one since.
        THEN coalesce((SELECT m.fingerprint FROM graph_once.messages m WHERE m.key = sent.key),
          sent.fingerprint) END
      FROM unnest(keys, fingerprints) sent (key, fingerprint));
    SELECT array_agg(numbers[n]), array_agg(keys[n]) INTO numbers, keys
    FROM unnest(array_positions(earlier, NULL)) n;
  END IF;
  IF keys IS NOT NULL THEN
    wait := graph_once.arrive(topic_id, numbers, keys, at, retention_ms);  -- an assignment runs no query
  END IF;
  RETURN earlier;
END $$;
