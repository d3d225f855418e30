-- A shortcut for the commonest write: a lone upsert that only merges props into an entity of a plain table.
--
-- It takes the same steps by the same rules, on scalars, since setting up a statement's arrays costs more than
-- one write does. guides/performance.md shows what it gains. Anything unusual goes the usual way, with nothing changed.

CREATE OR REPLACE FUNCTION graph_once.write_one(graph text, label_name text, key graph_once.key, endpoints graph_once.key[],
  props text, receipt uuid, fingerprint uuid, writer graph_once.writer, wait_ms integer, retention_ms bigint,
  runs_deferred boolean DEFAULT false)
RETURNS graph_once.answer LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  answer graph_once.answer := graph_once.take_shortcut(graph, label_name, key, endpoints,
    graph_once.to_agtype(props), receipt, fingerprint, writer, retention_ms);
BEGIN
  IF answer.place IS NULL THEN
    answer := (graph_once.write_together(graph, ARRAY[key], endpoints,
      ARRAY[graph_once.plan_write(0, 1, props, receipt, fingerprint)], writer, retention_ms * interval '1 ms'))[1];
    runs_deferred := runs_deferred AND graph_once.run_deferred_briefly();
  END IF;
  RETURN answer;
END $$;

-- Null where it does not apply.
CREATE OR REPLACE FUNCTION graph_once.take_shortcut(graph text, label_name text, key graph_once.key, endpoints graph_once.key[],
  props ag_catalog.agtype, receipt uuid, fingerprint uuid, writer graph_once.writer, retention_ms bigint)
RETURNS graph_once.answer LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
  ends graph_once.stored_row[];
  merged record;
  done graph_once.lone_merge;
  answer graph_once.answer;
BEGIN
  -- Recall.
  IF receipt IS NOT NULL THEN
    PERFORM FROM graph_once.receipts r WHERE r.key = receipt;
    IF FOUND THEN RETURN graph_once.recall_request(graph, label_name, key, receipt, fingerprint); END IF;
  END IF;

  -- Claim, look and apply.
  IF endpoints IS NOT NULL THEN
    ends := graph_once.claim_endpoints(graph, endpoints, false, retention_ms * interval '1 ms');
    IF NOT graph_once.is_found(ends[key.start_at]) OR NOT graph_once.is_found(ends[key.end_at]) THEN RETURN NULL; END IF;
  END IF;
  EXECUTE 'SELECT ' || graph_once.label_function(graph, key.label, 'merge_one') || '($1, $2, $3, $4, $5, $6) AS done' INTO merged
  USING key, ends[key.start_at].id, ends[key.end_at].id, props, receipt, graph_once.may_use_cypher(writer);
  done := merged.done;
  IF done.version IS NULL THEN RETURN NULL; END IF;

  -- Record.
  answer := graph_once.answered(0, graph_once.outcome_of(done.before, coalesce(done.after, props)), false,
    graph_once.to_bigint(done.id), graph_once.to_bigint(ends[key.start_at].id), graph_once.to_bigint(ends[key.end_at].id),
    done.version, graph_once.unless_sent(done.after, props));
  IF done.before IS NOT NULL THEN
    answer.version := graph_once.version_after(done.version - 1, true, (answer.outcome = 'updated')::integer);
    IF answer.version <> done.version THEN
      UPDATE graph_once.claims c SET version = answer.version WHERE c.key = key.claim;
    END IF;
  END IF;
  IF receipt IS NOT NULL THEN
    INSERT INTO graph_once.receipts (key, fingerprint, label, expires_at, outcome, entity, start_id, end_id, version, properties)
    VALUES (receipt, fingerprint, key.label, CASE WHEN receipt <> key.claim THEN clock_timestamp() + retention_ms * interval '1 ms' END,
      answer.outcome, answer.id, answer.start_id, answer.end_id, answer.version, answer.properties);
  END IF;
  IF done.has_change_events AND answer.outcome <> 'unchanged' THEN
    PERFORM graph_once.emit_changes(ARRAY[graph_once.change_of(key, endpoints, ends, answer, done.before, props)]);
  END IF;
  RETURN answer;
END $$;

-- Null for a receipt without a request, and where a policy binds the caller: those need the label's table.
CREATE OR REPLACE FUNCTION graph_once.recall_request(graph text, label_name text, key graph_once.key, receipt uuid, fingerprint uuid)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  -- An error if the label was dropped.
  marker regclass := format('%I."graph_once:%s"', graph, key.label);
BEGIN
  IF receipt = key.claim OR row_security_active(format('%I.%I', graph, label_name)) THEN RETURN NULL; END IF;
  RETURN (SELECT graph_once.replay(0, fingerprint, r) FROM graph_once.receipts r WHERE r.key = receipt);
END $$;

-- As `claim`. Null, with the version as it was, for a stub and for a request that a rival has just committed.
CREATE OR REPLACE FUNCTION graph_once.claim_one(key graph_once.key, receipt uuid, has_change_events boolean)
RETURNS graph_once.lone_merge LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  version bigint;
  is_new boolean;
  is_stub boolean;
BEGIN
  INSERT INTO graph_once.claims AS c (key, label, version) VALUES (key.claim, key.label, 1)
  ON CONFLICT ON CONSTRAINT claims_pkey DO UPDATE SET version = c.version + 1, expires_at = NULL
  RETURNING c.version, c.xmax = 0, c.is_stub INTO version, is_new, is_stub;
  IF NOT is_new THEN
    PERFORM FROM graph_once.receipts r WHERE r.key = receipt;
    IF FOUND OR is_stub THEN
      UPDATE graph_once.claims c SET version = c.version - 1 WHERE c.key = key.claim;
      RETURN NULL;
    END IF;
  END IF;
  RETURN ROW(version, has_change_events, NULL, NULL, NULL, NULL)::graph_once.lone_merge;
END $$;
