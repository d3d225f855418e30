-- The write path of one label: recall, claim, look, decide, apply, record.
--
-- A call holds only upserts or only deletes. Entities come in lock order, and each one's writes
-- come together in call order, so that they fold into one change to the graph. Where that would
-- differ from writing them one by one, or would not fit in memory, the call goes in parts.
--
-- Each write gets one answer, which is also what its receipt stores:
--   [replayed] PLACE OUTCOME VERSION PROPERTIES   or   refused REASON [DETAIL]
-- PLACE is `id` or `id,start,end`. PROPERTIES is `-` with no entity, `=` where they are exactly the
-- props that were sent (which the caller has, even on a replay), and otherwise their text.
-- Each part gives a row: the places of its writes, or null for all of them, and their answers.
--
-- It sets no search path, for the reason in rows.sql. Columns are qualified, as the owner may add any.
--
-- Plans are cached, perhaps while the tables were empty. So every lookup is written in a form that
-- only one index can serve, and scans are off.
CREATE OR REPLACE FUNCTION {{write}}(
  claims uuid[], keys text[],  -- by entity
  entity_of integer[], props text[],  -- by write, as are the next two lines. Null props: these are deletes.
  receipts uuid[], fingerprints uuid[],
  flags integer[], removals text[], creation_props text[], expected_versions bigint[], positions bigint[],
  call_order integer[],  -- the writes' places in the order that the caller made them
  writer text, wait_ms integer, retention_ms bigint,
--# if edge
  starts integer[], ends integer[],  -- by entity: indexes into the next line
  endpoint_labels integer[], endpoint_keys text[], endpoint_claims uuid[], stub_props text[],
--# end
  caller text[] DEFAULT graph_once.caller_settings()
) RETURNS TABLE (part integer[], answers text[]) LANGUAGE plpgsql
SET extra_float_digits = 3 SET lock_timeout = '30s'
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $write$
#variable_conflict use_variable
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  method text;

  -- The bytes that the stored values and the answers may each take, and one write's share of them.
  room bigint := CASE WHEN cardinality(entity_of) > 1 THEN 64 << 20 END;
  share bigint := room / cardinality(entity_of);
  is_too_large boolean := false;
  part_size integer;
  places integer[];
  entities integer[];

  claimed_versions bigint[];
  claimed_positions bigint[];
  claimed_stubs boolean[];
  row_ids tid[];
  ids ag_catalog.graphid[];
  stored ag_catalog.agtype[];

  -- The entity and the write in hand.
  i integer := 0;
  current ag_catalog.agtype;
  version bigint;
  last_position bigint;
  is_stub boolean;
  is_changed boolean;
  sent ag_catalog.agtype;
  merged ag_catalog.agtype;
  outcome text;

  -- What the decisions leave to do.
  decided integer[];
  recorded integer[];
  voided integer[];
  created integer[];
  updated integer[];
  deleted integer[];
  corrected graph_once.claims[];
  new_ids ag_catalog.graphid[];
  row_total integer;
  expiry timestamptz;
  bound_role text;
  may_be_hidden boolean := false;
  exist boolean[];
  e integer;
--# if edge
  endpoints integer[];
  start_ids ag_catalog.graphid[];
  end_ids ag_catalog.graphid[];
  endpoint_ids ag_catalog.graphid[];
  met_idle_claim boolean;
  may_stub boolean[];
  needs_stub boolean[];
--# end
--# if adopting
  is_duplicated boolean[];
--# end
--# if events
  befores ag_catalog.agtype[];
  afters ag_catalog.agtype[];
  versions bigint[];
--# end
BEGIN
  -- The marker's name fails to resolve once this life of the label has ended.
  FOR pass IN 1 .. CASE WHEN {{marker}}::regclass IS NOT NULL THEN 2 END LOOP
    -- Recall: first with no lock, in case these are all repeats, and again once no rival can commit.
    IF receipts IS NOT NULL THEN
      PERFORM FROM graph_once.receipts r WHERE r.key = ANY (CASE pass WHEN 1 THEN receipts[:1] ELSE receipts END) LIMIT 1;
      IF FOUND THEN
--# if edge
        IF pass = 1 AND EXISTS (SELECT FROM generate_subscripts(receipts, 1) n WHERE receipts[n] = claims[entity_of[n]]) THEN
          SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
        END IF;
--# end
        answers := ARRAY(
          SELECT (
            SELECT CASE
              -- A receipt without a request holds while its entity is there under its key.
--# if edge
              WHEN r.expires_at IS NULL
                AND NOT (graph_once.is_ambiguous(endpoint_ids[starts[wanted.n]]) OR graph_once.is_ambiguous(endpoint_ids[ends[wanted.n]]))
--# else
              WHEN r.expires_at IS NULL
--# end
                AND (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} AND t.id::text = r.entity::text LIMIT 1) IS NULL THEN 'void'
              WHEN r.fingerprint <> wanted.fingerprint THEN 'refused key_reused'
              WHEN octet_length(r.response) > share THEN 'too large'
              ELSE 'replayed ' || r.response END
            FROM graph_once.receipts r WHERE r.key = wanted.key
              -- The table's policy does this too, but not for its owner, whom a label's policy may bind.
              AND (NOT (SELECT row_security_active({{table_name}}::regclass))
                OR graph_once.may_recall(r.label, r.entity, r.response, r.writer, r.graph)))
          FROM (SELECT unnest(receipts) AS key, unnest(fingerprints) AS fingerprint, unnest(entity_of) AS n) wanted);
        is_too_large := array_position(answers, 'too large') IS NOT NULL;
        voided := array_positions(answers, 'void');
        answers := array_replace(answers, 'void', NULL);
        IF pass = 1 AND NOT is_too_large AND array_position(answers, NULL) IS NULL THEN
          RETURN NEXT;
          RETURN;
        END IF;
      ELSE
        answers := NULL;
      END IF;
    END IF;
    EXIT WHEN pass = 2;

    -- Claim.
    method := {{choose_method}}(CASE WHEN props IS NULL THEN 'rows' ELSE writer END);
--# if edge
    met_idle_claim := graph_once.lock_claims(endpoint_claims, endpoint_labels,
      array_fill((stub_props IS NOT NULL)::integer::smallint, ARRAY[cardinality(endpoint_claims)]), wait_ms, retention_ms);
    SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
    IF met_idle_claim THEN
      -- Vertices that another client made. From now on their claims are shared like any endpoint's.
      UPDATE graph_once.claims c SET expires_at = NULL WHERE c.ctid = ANY (ARRAY(
        SELECT (SELECT CASE WHEN idle.expires_at IS NOT NULL THEN idle.ctid END FROM graph_once.claims idle WHERE idle.key = endpoint_claims[n])
        FROM generate_subscripts(endpoint_ids, 1) n WHERE endpoint_ids[n] OPERATOR(ag_catalog.>) '0'));
    END IF;
    IF stub_props IS NOT NULL AND array_position(endpoint_ids, '0') IS NOT NULL THEN
      -- Not those that were deleted at a position. They get no stub, and locking them now would be out of order.
      PERFORM graph_once.lock_claims(
        array_agg(endpoint_claims[n]), array_agg(endpoint_labels[n]), array_agg(2::smallint), wait_ms, retention_ms)
      FROM unnest(array_positions(endpoint_ids, '0')) n
      WHERE (SELECT source_position IS NULL FROM graph_once.claims WHERE key = endpoint_claims[n]) HAVING count(*) > 0;
      SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys), ARRAY(
        SELECT (SELECT source_position IS NULL FROM graph_once.claims WHERE key = endpoint) FROM unnest(endpoint_claims) endpoint)
      INTO endpoint_ids, may_stub;
    END IF;
--# else
    IF props IS NULL THEN
      -- An older snapshot could miss an edge, and leave it dangling.
      IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        answers := ARRAY(
          SELECT coalesce(nullif(answers[n], 'too large'), 'refused isolation') FROM generate_subscripts(entity_of, 1) n);
        RETURN NEXT;
        RETURN;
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
  SELECT array_agg(t.ctid), array_agg(t.id), array_agg(CASE WHEN t.fits IS NOT FALSE THEN t.properties END),
--# if edge
    array_agg(t.start_id), array_agg(t.end_id), is_too_large OR bool_or(t.fits IS FALSE)
  INTO row_ids, ids, stored, start_ids, end_ids, is_too_large
--# else
    is_too_large OR bool_or(t.fits IS FALSE)
  INTO row_ids, ids, stored, is_too_large
--# end
  FROM (SELECT generate_subscripts(keys, 1) n) wanted
  LEFT JOIN LATERAL (
--# if edge
    SELECT t.ctid, t.id, t.start_id, t.end_id, t.properties, graph_once.full_size(t.properties) <= share AS fits
--# else
    SELECT t.ctid, t.id, t.properties, graph_once.full_size(t.properties) <= share AS fits
--# end
    FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1 FOR NO KEY UPDATE) t ON true;
--# if adopting
  is_duplicated := ARRAY(SELECT {{is_duplicated_n}} FROM (SELECT generate_subscripts(keys, 1) n) wanted);
--# end
  IF array_position(ids, NULL) IS NOT NULL AND current_setting('transaction_isolation') NOT LIKE 'read %' THEN
    PERFORM graph_once.check_not_rewritten({{table_name}}::regclass);
  END IF;

  -- The locked look also applies the policy for UPDATE, which must not make an entity seem absent.
  IF method IN ('customized', 'ordered') AND row_security_active({{table_name}}::regclass) THEN
    bound_role := current_user;
    PERFORM FROM (SELECT unnest(array_positions(ids, NULL)) n) wanted
    WHERE (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1)
      AND (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1 FOR NO KEY UPDATE) IS NULL;
    IF FOUND THEN
      RAISE insufficient_privilege USING MESSAGE = 'row-level security on {{label_name}} shows this entity and does not let it be locked for UPDATE';
    END IF;
  END IF;

  -- An entity that a policy hides cannot be written, and its claim must stay as it is.
  IF bound_role IS NOT NULL AND array_position(ids, NULL) IS NOT NULL THEN
    may_be_hidden := true;
--# if edge
    exist := {{exist}}(keys, starts, ends, endpoint_ids);
--# else
    exist := {{exist}}(keys);
--# end
    PERFORM FROM generate_subscripts(props, 1) n WHERE answers[n] IS NULL AND ids[entity_of[n]] IS NULL AND exist[entity_of[n]];
    IF FOUND THEN
      RAISE insufficient_privilege USING MESSAGE = 'row-level security on {{label_name}} hides the entity that has this key';
    END IF;
  END IF;
--# if edge
  -- The same holds for an edge that may lie behind a hidden endpoint.
  IF array_position(endpoint_ids, '0') IS NOT NULL AND graph_once.binds_any(endpoint_labels) THEN
    may_be_hidden := true;
    exist := ARRAY(
      SELECT CASE WHEN graph_once.is_missing(endpoint_ids[starts[n]]) OR graph_once.is_missing(endpoint_ids[ends[n]])
        THEN graph_once.vertex_exists({{graph_name}}, endpoint_labels[starts[n]], endpoint_keys[starts[n]])
          AND graph_once.vertex_exists({{graph_name}}, endpoint_labels[ends[n]], endpoint_keys[ends[n]])
        ELSE CASE WHEN bound_role IS NULL THEN false ELSE exist[n] END END
      FROM generate_subscripts(keys, 1) n);
  END IF;
--# end

  -- An ordered table is to see each write by itself, and a constraint each state of an entity.
  part_size := CASE WHEN room IS NOT NULL
    AND (method = 'ordered' OR (method = 'customized' AND cardinality(claims) < cardinality(entity_of))) THEN 1 END;

  -- Decide. Flags: 1 replace, 2 first write wins, 4 stub.
  <<deciding>>
  FOR e IN 1 .. cardinality(claims) LOOP
    EXIT WHEN is_too_large OR part_size IS NOT NULL;
    current := stored[e];
    -- An entity that another client made is at version 1.
    version := greatest(claimed_versions[e] - 1, (current IS NOT NULL)::integer);
    last_position := claimed_positions[e];
    is_stub := claimed_stubs[e];
    is_changed := false;

    WHILE entity_of[i + 1] = e LOOP
      i := i + 1;
      CONTINUE WHEN answers[i] IS NOT NULL;
      sent := ag_catalog.agtype_in(textout(props[i]));
      outcome := CASE
--# if adopting
        WHEN is_duplicated[e] THEN 'refused duplicate_key'
--# end
        WHEN positions[i] <= last_position THEN 'stale'
--# if edge
        WHEN graph_once.is_ambiguous(endpoint_ids[starts[e]]) OR graph_once.is_ambiguous(endpoint_ids[ends[e]])
          THEN 'refused duplicate_key'
        WHEN graph_once.is_missing(endpoint_ids[starts[e]]) AND sent IS NOT NULL AND may_stub[starts[e]] IS NOT TRUE
          THEN 'refused missing_endpoint 0'
        WHEN graph_once.is_missing(endpoint_ids[ends[e]]) AND sent IS NOT NULL AND may_stub[ends[e]] IS NOT TRUE
          THEN 'refused missing_endpoint 1'
--# end
        WHEN expected_versions[i] <> (current IS NOT NULL)::integer * version
          THEN 'refused version_conflict ' || ((current IS NOT NULL)::integer * version)::text END;

      IF outcome IS NULL THEN
        merged := CASE
          WHEN sent IS NULL THEN NULL
          WHEN current IS NULL OR (is_stub AND flags[i] & 1 > 0) THEN coalesce(ag_catalog.agtype_in(textout(creation_props[i])), sent)
          WHEN flags[i] & 4 > 0 OR (flags[i] & 2 > 0 AND NOT is_stub) THEN current
          WHEN flags[i] & 1 > 0 THEN sent
          WHEN is_stub OR removals[i] IS NOT NULL THEN
            (current OPERATOR(ag_catalog.||) coalesce(CASE WHEN is_stub THEN ag_catalog.agtype_in(textout(creation_props[i])) END, sent))
            OPERATOR(ag_catalog.-) ag_catalog.agtype_in(textout(coalesce(removals[i], '[]')))
          ELSE current OPERATOR(ag_catalog.||) sent END;
        -- Compares bytes, since agtype's equality says 1 = 1.0.
        outcome := CASE
          WHEN merged IS NULL THEN CASE WHEN current IS NULL THEN 'absent' ELSE 'deleted' END
          WHEN current IS NULL THEN 'created'
          WHEN record_image_eq(ROW(merged), ROW(current)) THEN 'unchanged'
          ELSE 'updated' END;
        IF (flags[i] IS NOT NULL OR is_stub) AND (ids[e] IS NULL AND exist[e]) IS NOT TRUE THEN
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
        ELSE version::text || ' ' || textin(ag_catalog.agtype_out(current)) END;
      room := room - octet_length(answers[i]);
      IF room < 0 THEN
        is_too_large := true;
        EXIT deciding;
      END IF;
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
        CASE WHEN current IS NULL AND last_position IS NULL
          AND (is_changed OR NOT may_be_hidden OR NOT exist[e] OR version = 0)
          THEN clock_timestamp() + retention_ms * interval '1 ms' END,
        {{label_id}}, is_stub)::graph_once.claims;
    END IF;
  END LOOP;

  -- Go in parts instead. The claims stay taken, so the parts need not keep the lock order.
  IF is_too_large OR part_size IS NOT NULL THEN
    UPDATE graph_once.claims c SET version = c.version - 1 WHERE c.key = ANY (claims);
    part_size := coalesce(part_size, greatest(1, cardinality(entity_of) / 32));
    IF part_size > 1 OR call_order IS NULL THEN
      call_order := ARRAY(SELECT generate_subscripts(entity_of, 1));
    END IF;
    FOR place IN 1 .. cardinality(entity_of) BY part_size LOOP
      places := call_order[place : place + part_size - 1];
      entities := graph_once.distinct_sorted(graph_once.pick(entity_of, places));
--# if edge
      endpoints := graph_once.distinct_sorted(graph_once.pick(starts, entities) || graph_once.pick(ends, entities));
--# end
      RETURN QUERY SELECT coalesce(graph_once.pick(places, done.part), places), done.answers FROM {{write}}(
        graph_once.pick(claims, entities), graph_once.pick(keys, entities),
        graph_once.renumber(graph_once.pick(entity_of, places), entities), graph_once.pick(props, places),
        graph_once.pick(receipts, places), graph_once.pick(fingerprints, places), graph_once.pick(flags, places),
        graph_once.pick(removals, places), graph_once.pick(creation_props, places),
        graph_once.pick(expected_versions, places), graph_once.pick(positions, places),
        NULL, writer, wait_ms, retention_ms,
--# if edge
        graph_once.renumber(graph_once.pick(starts, entities), endpoints),
        graph_once.renumber(graph_once.pick(ends, entities), endpoints),
        graph_once.pick(endpoint_labels, endpoints), graph_once.pick(endpoint_keys, endpoints),
        graph_once.pick(endpoint_claims, endpoints), graph_once.pick(stub_props, endpoints),
--# end
        caller) done;
    END LOOP;
    RETURN;
  END IF;

  -- Apply.
  IF created IS NOT NULL THEN
--# if edge
    IF may_stub IS NOT NULL THEN
      needs_stub := array_fill(false, ARRAY[cardinality(endpoint_ids)]);
      FOREACH e IN ARRAY created LOOP
        needs_stub[starts[e]] := graph_once.is_missing(endpoint_ids[starts[e]]);
        needs_stub[ends[e]] := graph_once.is_missing(endpoint_ids[ends[e]]);
      END LOOP;
      PERFORM graph_once.make_stubs({{graph_name}}, needs_stub,
        endpoint_claims, endpoint_labels, endpoint_keys, stub_props, writer, wait_ms, retention_ms, caller);
      SELECT graph_once.find_vertices({{graph_name}}, endpoint_labels, endpoint_keys) INTO endpoint_ids;
    END IF;
    FOREACH e IN ARRAY created LOOP
      start_ids[e] := endpoint_ids[starts[e]];
      end_ids[e] := endpoint_ids[ends[e]];
    END LOOP;
--# end
    IF method = 'cypher' THEN
      FOREACH e IN ARRAY created LOOP
--# if edge
        ids[e] := {{cypher_create}}(stored[e], start_ids[e], end_ids[e]);
--# else
        ids[e] := {{cypher_create}}(stored[e]);
--# end
      END LOOP;
    ELSE
      IF method = 'plain' THEN
        WITH made AS (
--# if edge
          INSERT INTO {{table}} (start_id, end_id, properties)
          SELECT start_ids[n], end_ids[n], stored[n] FROM (SELECT unnest(created) n) wanted RETURNING id)
--# else
          INSERT INTO {{table}} (properties) SELECT stored[n] FROM (SELECT unnest(created) n) wanted RETURNING id)
--# end
        SELECT array_agg(id) INTO new_ids FROM made;
        PERFORM graph_once.check_count(cardinality(new_ids), cardinality(created));
      ELSE
        new_ids := graph_once.insert_rows({{table_name}},
--# if edge
          graph_once.pick(start_ids, created), graph_once.pick(end_ids, created), graph_once.pick(stored, created), caller);
--# else
          NULL, NULL, graph_once.pick(stored, created), caller);
--# end
      END IF;
      FOR n IN 1 .. cardinality(created) LOOP
        ids[created[n]] := new_ids[n];
      END LOOP;
    END IF;
  END IF;

  IF updated IS NOT NULL THEN
    IF method = 'cypher' THEN
      FOREACH e IN ARRAY updated LOOP
--# if edge
        ids[e] := {{cypher_update}}(ids[e], stored[e], start_ids[e], end_ids[e]);
--# else
        ids[e] := {{cypher_update}}(ids[e], stored[e]);
--# end
      END LOOP;
    ELSIF method = 'plain' THEN
      UPDATE ONLY {{table}} t SET properties = stored[wanted.n] FROM (SELECT unnest(updated) n) wanted
      WHERE t.ctid = row_ids[wanted.n];
      GET DIAGNOSTICS row_total = ROW_COUNT;
      PERFORM graph_once.check_count(row_total, cardinality(updated));
    ELSE
      PERFORM graph_once.update_rows({{table_name}}, graph_once.pick(row_ids, updated), graph_once.pick(stored, updated), caller);
    END IF;
  END IF;

  -- The answer to the one write is what its triggers left.
  IF method = 'ordered' AND created || updated IS NOT NULL THEN
    SELECT t.properties INTO current FROM ONLY {{table}} t, (SELECT 1 AS n) wanted
    WHERE {{is_entity_n}} AND t.id::text = ids[1]::text;
    IF NOT FOUND THEN
      RAISE triggered_action_exception USING MESSAGE = 'a trigger on {{label_name}} removed the entity, or changed its id or its key';
    ELSIF NOT record_image_eq(ROW(current), ROW(stored[1])) THEN
      answers[1] := concat_ws(' ', '', outcome, version, current);
--# if events
      afters[1] := current;
--# end
    END IF;
  END IF;

  IF deleted IS NOT NULL THEN
    DELETE FROM graph_once.receipts WHERE key = ANY (graph_once.pick(claims, deleted));
--# if vertex
    PERFORM graph_once.fence_deleted(graph_once.pick(claims, deleted));
    PERFORM {{detach}}(graph_once.pick(ids, deleted), retention_ms, caller);
    -- The edges' triggers may have written to these rows, and so moved them.
    row_ids := ARRAY(
      SELECT (SELECT t.ctid FROM ONLY {{table}} t WHERE {{is_entity_n}}) FROM (SELECT unnest(deleted) n) wanted);
--# else
    row_ids := graph_once.pick(row_ids, deleted);
--# end
    IF method = 'plain' THEN
      DELETE FROM ONLY {{table}} t WHERE t.ctid = ANY (row_ids);
      GET DIAGNOSTICS row_total = ROW_COUNT;
      PERFORM graph_once.check_count(row_total, cardinality(deleted));
    ELSE
      PERFORM graph_once.delete_rows({{table_name}}, row_ids, caller);
      PERFORM FROM (SELECT unnest(deleted) n) wanted
      WHERE method = 'ordered' AND (SELECT true FROM ONLY {{table}} t WHERE {{is_entity_n}} LIMIT 1);
      IF FOUND THEN
        RAISE triggered_action_exception USING MESSAGE = 'a trigger or a rule on {{label_name}} kept the entity, or made it again';
      END IF;
    END IF;
  END IF;

  -- Record.
  IF bound_role IS NOT NULL THEN
    PERFORM graph_once.forget_hidden_receipts(graph_once.pick(claims, created || deleted));
  END IF;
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
    -- Only those that are replaced. The others may seem void just because a policy hides an entity from this role.
    IF cardinality(voided) > 0 THEN
      DELETE FROM graph_once.receipts r
      WHERE r.key = ANY (ARRAY(SELECT receipts[n] FROM (SELECT unnest(voided) INTERSECT SELECT unnest(recorded)) replaced (n)));
    END IF;
    expiry := clock_timestamp() + retention_ms * interval '1 ms';
    INSERT INTO graph_once.receipts (key, fingerprint, label, entity, response, writer, expires_at)
    SELECT receipts[n], fingerprints[n], {{label_id}}, ids[entity_of[n]]::text::bigint, answers[n], bound_role,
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
  RETURN NEXT;
END $write$;
