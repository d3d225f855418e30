-- Giving messages their positions, and trimming them.

-- Held to the end of the transaction by whoever gives positions, trims, or places a cursor.
CREATE OR REPLACE FUNCTION graph_once.lock_partition(part integer) RETURNS void
LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(hashtext('graph_once.partitions'), part) $$;

-- Gives positions to the next thousand or so committed messages. Says whether more may be waiting.
CREATE OR REPLACE FUNCTION graph_once.sequence_arrivals(part integer) RETURNS boolean LANGUAGE plpgsql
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
    UPDATE graph_once.partitions SET head = head + taken.size, awaited_until = NULL
    WHERE id = part RETURNING head)
  INSERT INTO graph_once.runs (partition, last_position, keys, published_at, expires_at)
  SELECT part, head, taken.keys, taken.published_at, taken.expires_at FROM moved;
  RETURN taken.size >= 1000;
END $$;

-- The keys of the messages that follow a position.
CREATE OR REPLACE FUNCTION graph_once.keys_after(part integer, after bigint, wanted integer)
RETURNS uuid[] LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off
AS $$
DECLARE
  run record;
  keys uuid[] := '{}';
BEGIN
  FOR run IN SELECT * FROM graph_once.runs WHERE partition = part AND last_position > after
    ORDER BY last_position LOOP
    keys := keys || run.keys[greatest(1, cardinality(run.keys) - (run.last_position - after) + 1):];
    EXIT WHEN cardinality(keys) >= wanted;
  END LOOP;
  RETURN keys[:wanted];
END $$;

-- The next two run as their owner, so that a role may sweep without any right to messages.
CREATE OR REPLACE FUNCTION graph_once.partitions_to_trim() RETURNS integer[]
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  DELETE FROM graph_once.stream_cursors WHERE graph NOT IN (SELECT id FROM graph_once.live_graphs);
  SELECT ARRAY(
    SELECT id FROM graph_once.partitions p
    WHERE head > trimmed OR EXISTS (SELECT FROM graph_once.arrivals WHERE partition = p.id) ORDER BY id);
$$;

-- Removes about one batch of the messages that have expired and that every cursor has passed.
CREATE OR REPLACE FUNCTION graph_once.trim_partition(
  part integer, batch integer, OUT messages bigint, OUT has_more boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
DECLARE
  keep interval := (SELECT retention FROM graph_once.topics
    WHERE id = (SELECT topic FROM graph_once.partitions WHERE id = part));
  passed bigint;
  last bigint;
  run record;
BEGIN
  PERFORM graph_once.lock_partition(part);
  has_more := graph_once.sequence_arrivals(part);  -- where nobody reads, nobody else would
  passed := (SELECT min(position) FROM graph_once.cursors WHERE partition = part);
  messages := 0;
  FOR run IN SELECT * FROM graph_once.runs WHERE partition = part ORDER BY last_position LOOP
    EXIT WHEN messages >= batch OR run.last_position > passed
      OR greatest(run.expires_at, run.published_at + keep) >= now();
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
CREATE OR REPLACE FUNCTION graph_once.advance_stream(
  graph_id uuid, stream_name text, reached bigint, wait_ms integer)
RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '30s' SET enable_seqscan = off AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  previous bigint;
BEGIN
  LOOP  -- again if a rival made the cursor between the two statements
    SELECT position INTO previous FROM graph_once.stream_cursors
    WHERE graph = graph_id AND stream = stream_name FOR UPDATE;
    EXIT WHEN FOUND;
    INSERT INTO graph_once.stream_cursors VALUES (graph_id, stream_name, reached) ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
  END LOOP;
  IF previous < reached THEN
    UPDATE graph_once.stream_cursors SET position = reached WHERE graph = graph_id AND stream = stream_name;
  END IF;
  RETURN previous;
END $$;
