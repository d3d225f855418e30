-- The write path. Each step has a file of its name in this folder.
--
-- A statement holds one label's upserts, or its deletes, which have no props. Its `keys` are distinct and
-- in lock order, and the `endpoints` of its edges are in lock order. `writes` are sorted by key and then
-- in call order, so that each entity's fold into one change to the graph.
--
-- Clients call `write_all` or `write_one`. The steps are in `run_steps` and `carry_out`, at the end.
--
-- The owner's triggers and checks run under the settings of the statement that reaches them.
-- So nothing on the way to them has a SET clause, but for the limit on waiting.

-- One answer for each write, in any order.
CREATE OR REPLACE FUNCTION graph_once.write_all(graph text, keys graph_once.key[], endpoints graph_once.key[],
  writes graph_once.planned_write[], writer graph_once.writer, wait_ms integer, retention_ms bigint)
RETURNS SETOF graph_once.answer LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  retention interval := retention_ms * interval '1 ms';
  answers graph_once.answer[] := graph_once.run_steps(graph, keys, endpoints, writes, writer, retention);
  postponed integer[];
  write graph_once.planned_write;
  key graph_once.key;
BEGIN
  FOR n IN 1 .. cardinality(writes) LOOP
    IF answers[n].is_postponed THEN
      postponed := postponed || n;
    ELSE
      RETURN NEXT answers[n];
    END IF;
  END LOOP;
  IF postponed IS NULL THEN RETURN; END IF;

  -- Before the first of them holds off other erasures, which may have some of these edges.
  IF writes[1].erases THEN
    PERFORM graph_once.lock_edges(graph, graph_once.ids_of(graph_once.find_vertices(graph, keys)));
  END IF;
  -- Their claims stay taken, so these can go in call order.
  FOR write IN SELECT (writes[n]).* FROM unnest(postponed) n ORDER BY place LOOP
    key := keys[write.entity];
    RETURN NEXT graph_once.run_steps_on_one(graph, key, endpoints[key.start_at], endpoints[key.end_at],
      write, writer, retention);
  END LOOP;
END $$;

-- The same for a lone write. An edge's `endpoints` are its start and its end.
CREATE OR REPLACE FUNCTION graph_once.write_one(graph text, key graph_once.key, endpoints graph_once.key[],
  write graph_once.planned_write, writer graph_once.writer, wait_ms integer, retention_ms bigint)
RETURNS graph_once.answer LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  RETURN graph_once.run_steps_on_one(graph, key, endpoints[1], endpoints[2], write, writer,
    retention_ms * interval '1 ms');
END $$;

-- Makes a statement of one write.
CREATE OR REPLACE FUNCTION graph_once.run_steps_on_one(
  graph text, key graph_once.key, start_key graph_once.key, end_key graph_once.key,
  write graph_once.planned_write, writer graph_once.writer, retention interval)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  endpoints graph_once.key[];
BEGIN
  write.entity := 1;
  IF graph_once.locks_before(end_key, start_key) THEN
    endpoints := ARRAY[end_key, start_key];
    key := graph_once.to_key(key.label, key.claim, key.text, start_at => 2, end_at => 1);
  ELSIF start_key.claim IS NOT NULL THEN
    endpoints := ARRAY[start_key, end_key];
    key := graph_once.to_key(key.label, key.claim, key.text, start_at => 1, end_at => 2);
  END IF;
  RETURN (graph_once.run_steps(graph, ARRAY[key], endpoints, ARRAY[write], writer, retention))[1];
END $$;

-- Answers the writes in their order. It postpones those that must go alone, and never a lone one.
CREATE OR REPLACE FUNCTION graph_once.run_steps(
  graph text, keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[],
  writer graph_once.writer, retention interval)
RETURNS graph_once.answer[] LANGUAGE plpgsql AS $$
DECLARE
  receipts uuid[] := graph_once.receipts_of(writes);
  label graph_once.label;
  answers graph_once.answer[];
BEGIN
  -- First with no lock, in case these are all repeats.
  IF graph_once.is_any_stored(receipts[:1]) THEN
    label := graph_once.open_label(graph, keys[1].label, will_write => false);
    answers := graph_once.recall(label, keys, endpoints, writes, holds_claims => false);
    IF array_position(answers, NULL) IS NULL THEN RETURN answers; END IF;
  END IF;

  label := graph_once.open_label(graph, keys[1].label, will_write => true);
  -- An older snapshot could miss an edge, and leave it dangling.
  IF writes[1].props IS NULL AND NOT label.is_edge AND NOT graph_once.reads_committed() THEN
    RETURN graph_once.refuse_rest(writes, answers, 'isolation');
  END IF;
  IF label.table_kind <> 'plain' THEN
    PERFORM graph_once.check_writer(label, writer, writes[1]);
  END IF;
  IF (label.table_kind <> 'plain' OR writes[1].create_endpoints)
    AND graph_once.may_clash(label, endpoints, writes[1]) THEN
    RETURN graph_once.carry_out_unless_clashing(label, keys, endpoints, writes, receipts, writer, retention);
  END IF;
  RETURN graph_once.carry_out(label, keys, endpoints, writes, receipts, writer, retention);
END $$;

-- The steps from the claim on.
CREATE OR REPLACE FUNCTION graph_once.carry_out(
  label graph_once.label, keys graph_once.key[], endpoints graph_once.key[], writes graph_once.planned_write[],
  receipts uuid[], writer graph_once.writer, retention interval)
RETURNS graph_once.answer[] LANGUAGE plpgsql AS $$
DECLARE
  met_receipt boolean;
  answers graph_once.answer[];
  ends graph_once.stored_row[];  -- the endpoints' rows
  claims graph_once.claims[];
  rows graph_once.stored_row[];
  decisions graph_once.decisions;
  erased_keys text[];
  erased_ids bigint[];
BEGIN
  IF label.is_edge THEN
    ends := graph_once.claim_endpoints(label.graph, endpoints, writes[1].create_endpoints, retention);
  ELSIF writes[1].props IS NULL THEN
    PERFORM graph_once.lock_vertices(keys, 'exclusive', retention);
  END IF;
  claims := graph_once.claim(keys, CASE WHEN writes[1].props IS NULL THEN retention END);

  -- Again, now that no rival can commit.
  met_receipt := graph_once.is_any_stored(receipts);
  answers := CASE WHEN met_receipt THEN graph_once.recall(label, keys, endpoints, writes, holds_claims => true) END;
  rows := graph_once.look(label, keys, ends, graph_once.room_for_each(cardinality(writes)));
  decisions := graph_once.decide(label, keys, writes, answers, claims, rows, ends, retention);
  IF label.table_kind IN ('unique', 'customized') AND cardinality(writes) > 1
    AND graph_once.depends_on_order(label, writes, rows, decisions.answers) THEN
    label.table_kind := 'ordered';
    decisions := graph_once.decide(label, keys, writes, answers, claims, rows, ends, retention);
  END IF;
  IF writes[1].create_endpoints
    AND graph_once.make_stubs(label.graph, keys, endpoints, writes, decisions, writer, retention) THEN
    ends := graph_once.find_vertices(label.graph, endpoints);
    decisions := graph_once.decide(label, keys, writes, answers, claims, rows, ends, retention);
  END IF;
  IF writes[1].erases THEN
    SELECT * INTO erased_keys, erased_ids
    FROM graph_once.begin_erasure(label, keys, writes, decisions.answers, retention);
  END IF;
  answers := graph_once.apply(label, keys, writes, decisions, rows, ends, writer, retention);

  IF decisions.corrected_claims IS NOT NULL THEN
    PERFORM graph_once.record_claims(decisions.corrected_claims);
  END IF;
  IF met_receipt OR label.binds_caller THEN
    PERFORM graph_once.forget_erased_receipts(label, keys, writes, answers);
  END IF;
  IF receipts IS NOT NULL OR label.binds_caller THEN
    PERFORM graph_once.record_receipts(label, keys, endpoints, writes, answers, retention);
  END IF;
  IF decisions.effects IS NOT NULL THEN
    PERFORM graph_once.record_events(keys, endpoints, ends, writes, answers, decisions.effects);
  END IF;
  IF erased_keys IS NOT NULL THEN
    PERFORM graph_once.erase_history(label.id, erased_keys, erased_ids);
  END IF;
  RETURN answers;
END $$;
