-- The snapshots that SQL clients take.

CREATE OR REPLACE FUNCTION graph_once.begin_snapshot(graph text, label text, matching jsonb DEFAULT '{}')
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
  -- A null is no wish to take in the whole label.
  IF jsonb_typeof(matching) IS DISTINCT FROM 'object' OR EXISTS (
    SELECT FROM jsonb_each(matching) WHERE jsonb_typeof(value) IN ('null', 'array', 'object'))
  THEN
    PERFORM graph_once.refuse_input('a snapshot matches by an object of strings, numbers and booleans');
  END IF;
  RETURN graph_once.list_for_snapshot(graph, (graph_once.find_label(graph, label, is_edge => NULL)).id,
    graph_once.encode(graph_once.check_limits('the properties to match', matching)));
END $$;

CREATE OR REPLACE FUNCTION graph_once.write_snapshot(
  snapshot uuid, batch bigint, writes jsonb, options jsonb DEFAULT NULL)
RETURNS SETOF graph_once.written LANGUAGE plpgsql AS $$
DECLARE
  wait_ms integer := graph_once.wait_ms(options);
  graph text :=
    graph_once.graph_of((graph_once.lock_snapshot(snapshot, is_to_finish => false, wait_ms => wait_ms)).label);
  calls graph_once.checked_write[] := graph_once.check_batch(graph, graph_once.check_list(writes));
BEGIN
  IF EXISTS (SELECT FROM unnest(calls) WHERE (write).receipt IS NOT NULL) THEN
    PERFORM graph_once.refuse_input('a snapshot takes no _once write, whose replay says nothing of what is there now');
  END IF;
  RETURN QUERY SELECT * FROM graph_once.run_batch(graph, calls, options);
  PERFORM graph_once.mention(snapshot, batch, ARRAY(
    SELECT named.claim FROM unnest(calls) call,
      unnest(ARRAY[call.key, call.into_key] || (call.edge_set).keys || (call.edge_set).endpoints
        || CASE call.action WHEN 'upsert' THEN ARRAY[call.start_key, call.end_key] END) named
    WHERE named.claim IS NOT NULL), wait_ms);
END $$;

-- A batch that fails leaves no trace here, so the caller numbers them and says how many there are.
CREATE OR REPLACE FUNCTION graph_once.finish_snapshot(snapshot uuid, batches bigint, options jsonb DEFAULT NULL)
RETURNS TABLE (removed bigint, spared bigint) LANGUAGE plpgsql AS $$
DECLARE
  own graph_once.snapshots :=
    graph_once.lock_snapshot(snapshot, is_to_finish => true, wait_ms => graph_once.wait_ms(options));
  written bigint := (SELECT count(DISTINCT m.batch) FROM graph_once.snapshot_mentions m WHERE m.snapshot = own.id);
BEGIN
  IF own.removed IS NULL AND (written >= batches) IS NOT TRUE THEN
    PERFORM graph_once.refuse_input(format(
      'only %s of %s batches were written, so finishing could remove the entities of the rest', written, batches));
  END IF;
  PERFORM graph_once.check_time_options(options);
  IF graph_once.is_applying() THEN PERFORM graph_once.refuse_nested_write(); END IF;
  RETURN QUERY SELECT done.removed, done.spared
  FROM graph_once.remove_unmentioned(snapshot, graph_once.wait_ms(options), graph_once.retention_ms(options)) done;
END $$;
