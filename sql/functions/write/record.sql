-- Record: the claims' true versions, the receipts and the change events.

CREATE OR REPLACE FUNCTION graph_once.record_claims(corrected graph_once.claims[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  INSERT INTO graph_once.claims SELECT * FROM unnest(corrected)
  ON CONFLICT (key) DO UPDATE SET version = excluded.version, source_position = excluded.source_position,
    expires_at = excluded.expires_at, is_stub = excluded.is_stub;
END $$;

-- A receipt without a request has its claim's key and no expiry, so it is kept only where there is an entity.
CREATE OR REPLACE FUNCTION graph_once.new_receipts(label_id integer, keys graph_once.key[],
  endpoints graph_once.key[], writes graph_once.planned_write[], answers graph_once.answer[],
  bound_role text, expiry timestamptz)
RETURNS TABLE (key uuid, fingerprint uuid, label integer, writer text, expires_at timestamptz,
  outcome graph_once.outcome, entity bigint, start_id bigint, end_id bigint, version bigint,
  properties ag_catalog.agtype, vertex uuid, other_vertex uuid)
LANGUAGE sql IMMUTABLE AS $$
  SELECT (write).receipt, (write).fingerprint, label_id, bound_role,
    CASE WHEN (write).receipt <> keys[(write).entity].claim THEN expiry END,
    (answer).outcome, (answer).id, (answer).start_id, (answer).end_id, (answer).version, (answer).properties,
    coalesce(endpoints[keys[(write).entity].start_at].claim, keys[(write).entity].claim),
    endpoints[keys[(write).entity].end_at].claim
  FROM (SELECT unnest(writes) AS write, unnest(answers) AS answer) listed
  WHERE (write).receipt IS NOT NULL AND (answer).outcome IS NOT NULL AND NOT (answer).replayed
    AND ((answer).id IS NOT NULL OR (write).receipt <> keys[(write).entity].claim)
$$;

-- An erased key that has been written once more, in another way, gets the receipt of that write.
CREATE OR REPLACE FUNCTION graph_once.forget_erased_receipts(label graph_once.label, keys graph_once.key[],
  writes graph_once.planned_write[], answers graph_once.answer[])
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  claims uuid[];
  fingerprints uuid[];
BEGIN
  SELECT array_agg(key), array_agg(fingerprint) INTO claims, fingerprints
  FROM graph_once.new_receipts(NULL, keys, NULL, writes, answers, NULL, 'infinity') WHERE expires_at IS NULL;
  DELETE FROM graph_once.receipts WHERE outcome = 'erased' AND key = ANY (claims);
  IF label.binds_caller AND claims IS NOT NULL THEN
    PERFORM graph_once.forget_hidden_erased(claims, fingerprints);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.record_receipts(label graph_once.label, keys graph_once.key[],
  endpoints graph_once.key[], writes graph_once.planned_write[], answers graph_once.answer[], retention interval)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
  expiry timestamptz := clock_timestamp() + retention;
  ended uuid[];
  stored integer;
BEGIN
  IF NOT label.binds_caller THEN
    INSERT INTO graph_once.receipts (key, fingerprint, label, writer, expires_at, outcome, entity,
      start_id, end_id, version, properties, vertex, other_vertex)
    SELECT * FROM graph_once.new_receipts(label.id, keys, endpoints, writes, answers, NULL, expiry);
    RETURN;
  END IF;

  -- A policy may have hidden receipts from `recall`, and from the removal of their entities.
  ended := ARRAY(
    SELECT keys[writes[n].entity].claim FROM generate_subscripts(writes, 1) n
    WHERE answers[n].outcome IN ('created', 'deleted') AND NOT answers[n].replayed);
  DELETE FROM graph_once.receipts r WHERE r.key = ANY (ended) AND r.expires_at IS NULL;
  PERFORM graph_once.forget_hidden_receipts(ended);
  INSERT INTO graph_once.receipts (key, fingerprint, label, writer, expires_at, outcome, entity,
    start_id, end_id, version, properties, vertex, other_vertex)
  SELECT * FROM graph_once.new_receipts(label.id, keys, endpoints, writes, answers, current_user::text, expiry)
  ON CONFLICT DO NOTHING;
  GET DIAGNOSTICS stored = ROW_COUNT;
  IF stored < (
    SELECT count(*) FROM graph_once.new_receipts(label.id, keys, endpoints, writes, answers, NULL, NULL))
  THEN
    RAISE SQLSTATE 'GO101' USING MESSAGE = format(
      'a write to %s was applied before, and row security hides its response', label.name);
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.change_of(
  key graph_once.key, start_key graph_once.key, end_key graph_once.key,
  start_vertex graph_once.stored_row, end_vertex graph_once.stored_row, answer graph_once.answer,
  before ag_catalog.agtype, sent ag_catalog.agtype)
RETURNS graph_once.change LANGUAGE sql STABLE AS $$
  SELECT ROW(key.label, key.claim, key.text, graph_once.to_graphid(answer.id), answer.version,
    before, coalesce(answer.properties, sent),
    start_vertex.id, start_key.label, start_key.text, end_vertex.id, end_key.label,
      end_key.text)::graph_once.change
$$;

CREATE OR REPLACE FUNCTION graph_once.record_events(
  keys graph_once.key[], endpoints graph_once.key[], ends graph_once.stored_row[],
  writes graph_once.planned_write[], answers graph_once.answer[], effects graph_once.effect[])
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  PERFORM graph_once.emit_changes(ARRAY(
    SELECT graph_once.change_of(key, endpoints[(key).start_at], endpoints[(key).end_at],
      ends[(key).start_at], ends[(key).end_at], answers[write], before, sent)
    FROM (SELECT write, before, sent, keys[writes[write].entity] AS key FROM unnest(effects)) effect));
END $$;
