-- A shortcut for the commonest write: a lone upsert that only merges props into an entity of a plain table.
--
-- It takes the same steps by the same rules, on scalars, since setting up a statement's arrays costs
-- more than one write does. guides/performance.md shows what it gains. A client calls the label's
-- `shortcut`, which calls these steps, and then `merge_the_usual_way` if that gave null.

CREATE OR REPLACE FUNCTION graph_once.only_merges(write graph_once.planned_write)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT write.props IS NOT NULL AND NOT (write.replace OR write.first_write_wins OR write.create_endpoints)
    AND num_nonnulls(write.removals, write.creation_props, write.adjustments, write.expect_version) = 0
$$;

CREATE OR REPLACE FUNCTION graph_once.plan_merge(
  graph text, label integer, claim uuid, key text, endpoints graph_once.key[], props text, receipt uuid,
  fingerprint uuid, writer graph_once.writer, wait_ms integer, retention_ms bigint)
RETURNS graph_once.lone_merge LANGUAGE sql STABLE AS $$
  SELECT ROW(graph, label, claim, key, endpoints, graph_once.to_agtype(props),
    receipt, fingerprint, writer, wait_ms, retention_ms)::graph_once.lone_merge
$$;

-- Null if the write is no repeat. It is postponed where only the usual way can tell, or can go on.
-- The `marker` is an argument so that a dropped label is an error.
CREATE OR REPLACE FUNCTION graph_once.recall_one(write graph_once.lone_merge, marker regclass, home regclass)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  wait text := graph_once.limit_wait(write.wait_ms);
  stored graph_once.receipts;
BEGIN
  IF write.receipt IS NOT NULL THEN
    SELECT r.* INTO stored FROM graph_once.receipts r WHERE r.key = write.receipt;
    IF FOUND THEN
      RETURN CASE WHEN write.receipt = write.claim OR row_security_active(home) THEN graph_once.postponed(0)
        ELSE graph_once.replay(0, write.fingerprint, stored) END;
    END IF;
  END IF;
  RETURN CASE WHEN NOT graph_once.reads_committed() THEN graph_once.postponed(0) END;
END $$;

CREATE OR REPLACE FUNCTION graph_once.unless_postponed(answer graph_once.answer) RETURNS graph_once.answer
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN NOT answer.is_postponed THEN answer END $$;

-- The rows of an edge's start and end, or null unless both are there.
CREATE OR REPLACE FUNCTION graph_once.claim_ends(write graph_once.lone_merge) RETURNS graph_once.stored_row[]
LANGUAGE plpgsql AS $$
DECLARE
  endpoints graph_once.key[] := write.endpoints;
  is_reversed boolean := graph_once.locks_before(endpoints[2], endpoints[1]);
  ends graph_once.stored_row[] := graph_once.claim_endpoints(write.graph,
    CASE WHEN is_reversed THEN ARRAY[endpoints[2], endpoints[1]] ELSE endpoints END,
    create_missing => false, retention => write.retention_ms * interval '1 ms');
BEGIN
  RETURN CASE WHEN NOT (graph_once.is_found(ends[1]) AND graph_once.is_found(ends[2])) THEN NULL
    WHEN is_reversed THEN ARRAY[ends[2], ends[1]] ELSE ends END;
END $$;

-- As `claim`, and gives the version. Null for an edge that lacks an end, for a stub, and for a request
-- that a rival has just committed.
CREATE OR REPLACE FUNCTION graph_once.claim_one(write graph_once.lone_merge, ends graph_once.stored_row[])
RETURNS bigint LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  version bigint;
  is_new boolean;
  is_stub boolean;
BEGIN
  IF write.endpoints IS NOT NULL AND ends IS NULL THEN RETURN NULL; END IF;
  INSERT INTO graph_once.claims AS c (key, label, version) VALUES (write.claim, write.label, 1)
  ON CONFLICT (key) DO UPDATE SET version = c.version + 1, expires_at = NULL
  RETURNING c.version, c.xmax = 0, c.is_stub INTO version, is_new, is_stub;
  IF is_new THEN RETURN version; END IF;

  PERFORM FROM graph_once.receipts r WHERE r.key = write.receipt;
  IF NOT FOUND AND NOT is_stub THEN RETURN version; END IF;
  UPDATE graph_once.claims c SET version = c.version - 1 WHERE c.key = write.claim;
  RETURN NULL;
END $$;

-- `before` and `after` are null for an entity that was created.
CREATE OR REPLACE FUNCTION graph_once.record_one(
  write graph_once.lone_merge, ends graph_once.stored_row[], id ag_catalog.graphid,
  claimed_version bigint, before ag_catalog.agtype, after ag_catalog.agtype, has_change_events boolean)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  answer graph_once.answer := graph_once.answered(0, 'created', false, graph_once.to_bigint(id),
    graph_once.to_bigint(ends[1].id), graph_once.to_bigint(ends[2].id), claimed_version, NULL);
BEGIN
  IF before IS NOT NULL THEN
    answer.outcome := graph_once.outcome_of(before, after);
    answer.properties := graph_once.unless_sent(after, write.props);
    answer.version := graph_once.version_after(claimed_version - 1, true,
      (answer.outcome = 'updated')::integer);
    IF answer.version <> claimed_version THEN
      UPDATE graph_once.claims c SET version = answer.version WHERE c.key = write.claim;
    END IF;
  END IF;
  IF write.receipt IS NOT NULL THEN
    INSERT INTO graph_once.receipts (key, fingerprint, label, expires_at, outcome, entity, start_id, end_id,
      version, properties, vertex, other_vertex)
    VALUES (write.receipt, write.fingerprint, write.label,
      CASE WHEN write.receipt <> write.claim
        THEN clock_timestamp() + write.retention_ms * interval '1 ms' END,
      answer.outcome, answer.id, answer.start_id, answer.end_id, answer.version, answer.properties,
      coalesce(write.endpoints[1].claim, write.claim), write.endpoints[2].claim);
  END IF;
  IF has_change_events AND answer.outcome <> 'unchanged' THEN
    PERFORM graph_once.emit_changes(
      ARRAY[graph_once.change_of(graph_once.to_key(write.label, write.claim, write.key),
      write.endpoints[1], write.endpoints[2], ends[1], ends[2], answer, before, write.props)]);
  END IF;
  RETURN answer;
END $$;

-- `runs_deferred` is for a statement that commits by itself.
CREATE OR REPLACE FUNCTION graph_once.merge_the_usual_way(write graph_once.lone_merge, runs_deferred boolean)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  answer graph_once.answer := graph_once.write_one(write.graph,
    graph_once.to_key(write.label, write.claim, write.key), write.endpoints,
    graph_once.plan_write(0, 1, graph_once.to_text(write.props), write.receipt, write.fingerprint),
    write.writer, write.wait_ms, write.retention_ms);
BEGIN
  IF runs_deferred THEN PERFORM graph_once.run_deferred_briefly(); END IF;
  RETURN answer;
END $$;
