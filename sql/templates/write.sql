-- The write path of one label: recall, claim, look, decide, apply, record.
--
-- A call holds only upserts or only deletes. Entities come in lock order, and each one's writes
-- come together in call order, so that they fold into one change to the graph.
--
-- Each write gets one answer, which is also what its receipt stores:
--   [replayed] PLACE OUTCOME VERSION PROPERTIES   or   refused REASON [DETAIL]
-- PLACE is `id` or `id,start,end`. PROPERTIES is `-` with no entity, `=` where they are exactly the
-- props that were sent (which the caller has, even on a replay), and otherwise their text.
--
-- Plans are cached, perhaps while the tables were empty. So every lookup is written in a form that
-- only one index can serve, and scans are off.
CREATE OR REPLACE FUNCTION {{write}}(
  claims uuid[], keys text[],  -- by entity
  entity_of integer[], props text[],  -- by write, as are the next two lines. Null props: these are deletes.
  receipts uuid[], fingerprints uuid[],
  flags integer[], removals text[], creation_props text[], expected_versions bigint[], positions bigint[],
  by_cypher boolean, wait_ms integer, retention_ms bigint
--# if edge
  , starts integer[], ends integer[],  -- by entity: indexes into the next line
  endpoint_labels integer[], endpoint_keys text[], endpoint_claims uuid[], stub_props text[]
--# end
) RETURNS text[] LANGUAGE plpgsql
SET search_path = ag_catalog, pg_temp SET extra_float_digits = 3 SET lock_timeout = '30s'
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $write$
#variable_conflict use_variable
DECLARE
  answers text[];
  wait text;

  claimed_versions bigint[];
  claimed_positions bigint[];
  claimed_stubs boolean[];
  row_ids tid[];
  ids graphid[];
  stored agtype[];

  -- The entity and the write in hand.
  i integer := 0;
  current agtype;
  version bigint;
  last_position bigint;
  is_stub boolean;
  is_changed boolean;
  sent agtype;
  merged agtype;
  outcome text;

  -- What the decisions leave to do.
  decided integer[];
  recorded integer[];
  created integer[];
  updated integer[];
  deleted integer[];
  corrected graph_once.claims[];
  new_ids graphid[];
  expiry timestamptz;
  e integer;
--# if edge
  start_ids graphid[];
  end_ids graphid[];
  endpoint_ids graphid[];
  met_idle_claim boolean;
  may_stub boolean[];
  needs_stub boolean[];
--# end
--# if adopting
  is_duplicated boolean[];
--# end
--# if events
  befores agtype[];
  afters agtype[];
  versions bigint[];
--# end
BEGIN
  -- The marker's name fails to resolve once this life of the label has ended.
  FOR pass IN 1 .. CASE WHEN {{marker}}::regclass IS NOT NULL THEN 2 END LOOP
    -- Recall: first with no lock, in case these are all repeats, and again once no rival can commit.
    IF receipts IS NOT NULL THEN
      PERFORM FROM graph_once.receipts r WHERE r.key = ANY (CASE pass WHEN 1 THEN receipts[:1] ELSE receipts END) LIMIT 1;
      IF FOUND THEN
        answers := ARRAY(
          SELECT (
            SELECT CASE
              WHEN r.expires_at IS NULL AND (SELECT true FROM ONLY {{table}} WHERE id = r.entity::text::graphid) IS NULL THEN 'void'
              WHEN r.fingerprint = w.fingerprint THEN 'replayed ' || r.response
              ELSE 'refused key_reused' END
            FROM graph_once.receipts r WHERE r.key = w.key
              -- The table's policy does this too, but not for its owner, whom a label's policy may bind.
              AND (NOT (SELECT row_security_active({{table_name}}::regclass)) OR graph_once.may_recall(r.label, r.entity, r.response)))
          FROM (SELECT unnest(receipts) AS key, unnest(fingerprints) AS fingerprint) w);
        IF pass = 2 AND 'void' = ANY (answers) THEN
          DELETE FROM graph_once.receipts r
          WHERE r.key = ANY (ARRAY(SELECT receipts[n] FROM unnest(array_positions(answers, 'void')) n));
        END IF;
        answers := array_replace(answers, 'void', NULL);
        IF pass = 1 AND array_position(answers, NULL) IS NULL THEN RETURN answers; END IF;
      ELSE
        answers := NULL;
      END IF;
    END IF;
    EXIT WHEN pass = 2;

    -- Claim.
    wait := set_config('lock_timeout', wait_ms::text, true);
--# if edge
    met_idle_claim := graph_once.lock_claims(endpoint_claims, endpoint_labels,
      array_fill((stub_props IS NOT NULL)::integer::smallint, ARRAY[cardinality(endpoint_claims)]), wait_ms, retention_ms);
    SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
    IF met_idle_claim THEN
      -- Vertices that another client made. From now on their claims are shared like any endpoint's.
      UPDATE graph_once.claims c SET expires_at = NULL WHERE c.ctid = ANY (ARRAY(
        SELECT (SELECT CASE WHEN idle.expires_at IS NOT NULL THEN idle.ctid END FROM graph_once.claims idle WHERE idle.key = endpoint_claims[n])
        FROM generate_subscripts(endpoint_ids, 1) n WHERE endpoint_ids[n] > '0'));
    END IF;
    IF stub_props IS NOT NULL AND '0' = ANY (endpoint_ids) THEN
      PERFORM graph_once.lock_claims(
        array_agg(endpoint_claims[n]), array_agg(endpoint_labels[n]), array_agg(2::smallint), wait_ms, retention_ms)
      FROM unnest(array_positions(endpoint_ids, '0')) n;
      SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys), ARRAY(
        SELECT (SELECT source_position IS NULL FROM graph_once.claims WHERE key = endpoint) FROM unnest(endpoint_claims) endpoint)
      INTO endpoint_ids, may_stub;
    END IF;
--# else
    IF props IS NULL THEN
      -- An older snapshot could miss an edge, and leave it dangling.
      IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RETURN ARRAY(SELECT coalesce(answers[n], 'refused isolation') FROM generate_subscripts(entity_of, 1) n);
      END IF;
      -- The upsert below would not wait for those who are adding edges.
      PERFORM graph_once.lock_claims(claims, array_fill({{label_id}}, ARRAY[cardinality(claims)]),
        array_fill(3::smallint, ARRAY[cardinality(claims)]), wait_ms, retention_ms);
    END IF;
--# end
    -- Counts on one change to each entity, and is corrected below where that was wrong.
    WITH taken AS (
      INSERT INTO graph_once.claims AS c (key, label, version) SELECT unnest(claims), {{label_id}}, 1
      ON CONFLICT (key) DO UPDATE SET version = c.version + 1, expires_at = NULL
      RETURNING c.version, c.source_position, c.is_stub)
    SELECT array_agg(t.version), array_agg(t.source_position), array_agg(t.is_stub)
    INTO claimed_versions, claimed_positions, claimed_stubs FROM taken t;
  END LOOP;

  -- Look. The row lock makes other clients queue too, where Cypher's SET would fail.
--# if edge
  SELECT array_agg(t.ctid), array_agg(t.id), array_agg(t.properties), array_agg(t.start_id), array_agg(t.end_id)
  INTO row_ids, ids, stored, start_ids, end_ids
--# else
  SELECT array_agg(t.ctid), array_agg(t.id), array_agg(t.properties) INTO row_ids, ids, stored
--# end
  FROM (SELECT generate_subscripts(keys, 1) n) wanted
  LEFT JOIN LATERAL (SELECT ctid, * FROM ONLY {{table}} WHERE {{is_entity_n}} LIMIT 1 FOR NO KEY UPDATE) t ON true;
--# if adopting
  is_duplicated := ARRAY(
    SELECT (SELECT count(*) > 1 FROM ONLY {{table}} WHERE {{is_entity_n}}) FROM generate_subscripts(keys, 1) n);
--# end

  -- Decide. Flags: 1 replace, 2 first write wins, 4 stub.
  FOR e IN 1 .. cardinality(claims) LOOP
    current := stored[e];
    -- An entity that another client made is at version 1.
    version := greatest(claimed_versions[e] - 1, (current IS NOT NULL)::integer);
    last_position := claimed_positions[e];
    is_stub := claimed_stubs[e];
    is_changed := false;

    WHILE entity_of[i + 1] = e LOOP
      i := i + 1;
      CONTINUE WHEN answers[i] IS NOT NULL;
      sent := agtype_in(textout(props[i]));
      outcome := CASE
--# if adopting
        WHEN is_duplicated[e] THEN 'refused duplicate_key'
--# end
        WHEN positions[i] <= last_position THEN 'stale'
--# if edge
        WHEN '-1' IN (endpoint_ids[starts[e]], endpoint_ids[ends[e]]) THEN 'refused duplicate_key'
        WHEN endpoint_ids[starts[e]] = '0' AND sent IS NOT NULL AND may_stub[starts[e]] IS NOT TRUE THEN 'refused missing_endpoint 0'
        WHEN endpoint_ids[ends[e]] = '0' AND sent IS NOT NULL AND may_stub[ends[e]] IS NOT TRUE THEN 'refused missing_endpoint 1'
--# end
        WHEN expected_versions[i] <> (current IS NOT NULL)::integer * version
          THEN 'refused version_conflict ' || ((current IS NOT NULL)::integer * version)::text END;

      IF outcome IS NULL THEN
        merged := CASE
          WHEN sent IS NULL THEN NULL
          WHEN current IS NULL OR (is_stub AND flags[i] & 1 > 0) THEN coalesce(agtype_in(textout(creation_props[i])), sent)
          WHEN flags[i] & 4 > 0 OR (flags[i] & 2 > 0 AND NOT is_stub) THEN current
          WHEN flags[i] & 1 > 0 THEN sent
          WHEN is_stub OR removals[i] IS NOT NULL THEN
            (current || coalesce(CASE WHEN is_stub THEN agtype_in(textout(creation_props[i])) END, sent))
            - agtype_in(textout(coalesce(removals[i], '[]')))
          ELSE current || sent END;
        -- Compares bytes, since agtype's equality says 1 = 1.0.
        outcome := CASE
          WHEN merged IS NULL THEN CASE WHEN current IS NULL THEN 'absent' ELSE 'deleted' END
          WHEN current IS NULL THEN 'created'
          WHEN record_image_eq(ROW(merged), ROW(current)) THEN 'unchanged'
          ELSE 'updated' END;
        IF flags[i] IS NOT NULL OR is_stub THEN
          is_stub := coalesce(flags[i] & 4 > 0, false) AND (current IS NULL OR is_stub);
          last_position := coalesce(positions[i], last_position);
        END IF;
        IF outcome NOT IN ('unchanged', 'absent') THEN
          version := version + 1;
          is_changed := true;
--# if events
          befores[i] := current;
          afters[i] := merged;
          versions[i] := version;
--# end
          current := merged;
        END IF;
      ELSIF outcome <> 'stale' THEN
        answers[i] := outcome;
        CONTINUE;
      END IF;

      answers[i] := ' ' || outcome || ' ' || CASE
        WHEN current IS NULL THEN (version * (outcome = 'deleted')::integer)::text || ' -'
        WHEN (outcome = 'created' AND creation_props IS NULL) OR record_image_eq(ROW(current), ROW(sent)) THEN version::text || ' ='
        ELSE version::text || ' ' || textin(agtype_out(current)) END;
      decided := decided || i;
      IF receipts[i] <> claims[e] OR (receipts[i] = claims[e] AND current IS NOT NULL) THEN
        recorded := recorded || i;
      END IF;
    END LOOP;

    IF is_changed THEN
      stored[e] := current;
      IF current IS NULL THEN
        deleted := deleted || e;
      ELSIF ids[e] IS NULL THEN
        created := created || e;
      ELSE
        updated := updated || e;
      END IF;
    END IF;
    IF current IS NULL
      OR (version, last_position, is_stub) IS DISTINCT FROM (claimed_versions[e], claimed_positions[e], claimed_stubs[e])
    THEN
      corrected := corrected || ROW(claims[e], version, last_position,
        CASE WHEN current IS NULL AND last_position IS NULL THEN clock_timestamp() + retention_ms * interval '1 ms' END,
        {{label_id}}, is_stub)::graph_once.claims;
    END IF;
  END LOOP;

  -- Apply. Cypher's CREATE stores an empty row before SET fills it, which a row policy would refuse.
  IF created IS NOT NULL THEN
--# if edge
    IF may_stub IS NOT NULL THEN
      needs_stub := array_fill(false, ARRAY[cardinality(endpoint_ids)]);
      FOREACH e IN ARRAY created LOOP
        needs_stub[starts[e]] := endpoint_ids[starts[e]] = '0';
        needs_stub[ends[e]] := endpoint_ids[ends[e]] = '0';
      END LOOP;
      PERFORM graph_once.make_stubs({{graph_name}}, needs_stub,
        endpoint_claims, endpoint_labels, endpoint_keys, stub_props, by_cypher, wait_ms, retention_ms);
      SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
    END IF;
    FOREACH e IN ARRAY created LOOP
      start_ids[e] := endpoint_ids[starts[e]];
      end_ids[e] := endpoint_ids[ends[e]];
    END LOOP;
--# end
    IF by_cypher AND NOT row_security_active({{table_name}}::regclass) THEN
      FOREACH e IN ARRAY created LOOP
--# if edge
        ids[e] := {{cypher_create}}(stored[e], start_ids[e], end_ids[e]);
--# else
        ids[e] := {{cypher_create}}(stored[e]);
--# end
      END LOOP;
    ELSE
      WITH made AS (
--# if edge
        INSERT INTO {{table}} (start_id, end_id, properties)
        SELECT start_ids[n], end_ids[n], stored[n] FROM (SELECT unnest(created) n) wanted RETURNING id)
--# else
        INSERT INTO {{table}} (properties) SELECT stored[n] FROM (SELECT unnest(created) n) wanted RETURNING id)
--# end
      SELECT array_agg(id) INTO new_ids FROM made;
      PERFORM graph_once.check_count(cardinality(new_ids), cardinality(created));
      FOR n IN 1 .. cardinality(created) LOOP
        ids[created[n]] := new_ids[n];
      END LOOP;
    END IF;
  END IF;

  IF updated IS NOT NULL THEN
    IF by_cypher THEN
      FOREACH e IN ARRAY updated LOOP
--# if edge
        ids[e] := {{cypher_update}}(ids[e], stored[e], start_ids[e], end_ids[e]);
--# else
        ids[e] := {{cypher_update}}(ids[e], stored[e]);
--# end
      END LOOP;
    ELSE
      UPDATE ONLY {{table}} t SET properties = stored[n] FROM (SELECT unnest(updated) n) wanted WHERE t.ctid = row_ids[n];
      GET DIAGNOSTICS i = ROW_COUNT;
      PERFORM graph_once.check_count(i, cardinality(updated));
    END IF;
  END IF;

  IF deleted IS NOT NULL THEN
    -- First, since row security shows a receipt only while its entity exists.
    DELETE FROM graph_once.receipts WHERE key = ANY (ARRAY(SELECT claims[n] FROM unnest(deleted) n));
--# if vertex
    PERFORM graph_once.fence_deleted(ARRAY(SELECT claims[n] FROM unnest(deleted) n));
    PERFORM {{detach}}(ARRAY(SELECT ids[n] FROM unnest(deleted) n), retention_ms);
--# end
    DELETE FROM ONLY {{table}} WHERE ctid = ANY (ARRAY(SELECT row_ids[n] FROM unnest(deleted) n));
    GET DIAGNOSTICS i = ROW_COUNT;
    PERFORM graph_once.check_count(i, cardinality(deleted));
  END IF;

  -- Record.
  IF corrected IS NOT NULL THEN
    INSERT INTO graph_once.claims SELECT * FROM unnest(corrected)
    ON CONFLICT (key) DO UPDATE SET version = excluded.version, source_position = excluded.source_position,
      expires_at = excluded.expires_at, is_stub = excluded.is_stub;
  END IF;
  FOREACH i IN ARRAY coalesce(decided, '{}') LOOP
--# if edge
    answers[i] := coalesce(ids[entity_of[i]]::text || ',' || start_ids[entity_of[i]]::text || ',' || end_ids[entity_of[i]]::text, '') || answers[i];
--# else
    answers[i] := coalesce(ids[entity_of[i]]::text, '') || answers[i];
--# end
  END LOOP;
  IF recorded IS NOT NULL THEN
    expiry := clock_timestamp() + retention_ms * interval '1 ms';
    INSERT INTO graph_once.receipts (key, fingerprint, label, entity, response, expires_at)
    SELECT receipts[n], fingerprints[n], {{label_id}}, ids[entity_of[n]]::text::bigint, answers[n],
      CASE WHEN receipts[n] <> claims[entity_of[n]] THEN expiry END
    FROM (SELECT unnest(recorded) n) wanted;
  END IF;
--# if events
  IF versions IS NOT NULL THEN
    PERFORM graph_once.emit_changes(ARRAY(
      SELECT ROW({{label_id}}, claims[x], keys[x], ids[x], versions[n], befores[n], afters[n],
--# if edge
        endpoint_ids[starts[x]], endpoint_labels[starts[x]], endpoint_keys[starts[x]],
        endpoint_ids[ends[x]], endpoint_labels[ends[x]], endpoint_keys[ends[x]])::graph_once.change
--# else
        NULL, NULL, NULL, NULL, NULL, NULL)::graph_once.change
--# end
      FROM (SELECT n, entity_of[n] AS x FROM unnest(decided) n) changed WHERE versions[n] IS NOT NULL));
  END IF;
--# end
  RETURN answers;
END $write$;
