-- Snapshots of a label. One lists the label's entities as it begins, is told which it wrote, and at its
-- finish deletes the rest of its list, but for those that were written meanwhile.

-- Those of the rows that have the `matching` properties and a usable key. A stamp is made of the versions
-- that Postgres keeps: the row's shows any client's change, and its claim's a guarded write that changed nothing.
CREATE OR REPLACE FUNCTION graph_once.stamp_rows(label graph_once.label, row_ids tid[], matching ag_catalog.agtype)
RETURNS TABLE (entity graph_once.change, stamp bigint) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_nestloop = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration(label.id);
  rows record;
BEGIN
  -- Without IS TRUE, a match index would be read whole for each part.
  EXECUTE format($rows$
    SELECT array_agg(t.id) AS ids, array_agg(concat(t.xmin, t.ctid)) AS versions,
      array_agg(graph_once.unnamed_change(t.id, %s, after => NULL, before =>
        coalesce(graph_once.if_within(1000, t.properties), graph_once.key_only(t.properties, $3)))) AS changes
    FROM ONLY %s t WHERE t.ctid = ANY ($1) AND (t.properties OPERATOR(ag_catalog.@>) $2) IS TRUE
    $rows$, graph_once.ends_sql(label), label.home)
  INTO rows USING row_ids, matching, declared.key_names;
  RETURN QUERY
  SELECT named, hashtextextended(concat(stored.version, (
    -- A claim at 0 was only made to be locked.
    SELECT concat(c.xmin, c.ctid) FROM graph_once.claims c WHERE c.key = named.claim AND c.version > 0)), 0)
  FROM unnest(graph_once.name_changes(declared, rows.changes)) named
  JOIN unnest(rows.ids, rows.versions) stored (id, version) ON stored.id OPERATOR(ag_catalog.=) named.id;
END $$;

-- `matching` is an object of the properties that an entity must have to be listed.
CREATE OR REPLACE FUNCTION graph_once.list_for_snapshot(graph text, label_id integer, matching text) RETURNS uuid
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  opened graph_once.label := graph_once.open_label(graph, label_id, will_write => false);
  wanted ag_catalog.agtype := graph_once.to_agtype(matching);
  snapshot_id uuid;
  row_ids tid[];
BEGIN
  INSERT INTO graph_once.snapshots (label) VALUES (label_id) RETURNING id INTO snapshot_id;
  FOR row_ids IN EXECUTE format($list$
    SELECT array_agg(row_id) FROM (
      SELECT t.ctid, row_number() OVER () / 5000 FROM ONLY %s t WHERE t.properties OPERATOR(ag_catalog.@>) $1
    ) listed (row_id, part) GROUP BY part $list$, opened.home) USING wanted
  LOOP
    INSERT INTO graph_once.snapshot_listings (snapshot, claims, ids, stamps)
    SELECT snapshot_id, array_agg((entity).claim), array_agg((entity).id), array_agg(stamp)
    FROM graph_once.stamp_rows(opened, row_ids, wanted) HAVING count(*) > 0;
  END LOOP;
  PERFORM graph_once.check_not_rewritten(opened.home);
  RETURN snapshot_id;
END $$;

-- Waits for a finish that is under way.
CREATE OR REPLACE FUNCTION graph_once.lock_snapshot(snapshot uuid, is_to_finish boolean, wait_ms integer)
RETURNS graph_once.snapshots LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  own graph_once.snapshots;
BEGIN
  IF is_to_finish THEN
    SELECT * INTO own FROM graph_once.snapshots WHERE id = snapshot FOR UPDATE;
  ELSE
    SELECT * INTO own FROM graph_once.snapshots WHERE id = snapshot AND removed IS NULL FOR KEY SHARE;
  END IF;
  IF NOT FOUND OR own.expires_at < clock_timestamp() THEN
    RAISE SQLSTATE 'GO107' USING MESSAGE =
      'this snapshot has ended: it was finished, is more than 24 hours old, or was lost in a crash of the server';
  END IF;
  RETURN own;
END $$;

CREATE OR REPLACE FUNCTION graph_once.mention(snapshot uuid, batch bigint, claims uuid[], wait_ms integer)
RETURNS void LANGUAGE sql AS $$
  INSERT INTO graph_once.snapshot_mentions (snapshot, batch, claims)
  VALUES ((graph_once.lock_snapshot(snapshot, is_to_finish => false, wait_ms => wait_ms)).id, batch, claims)
$$;

-- Leaves in the listing only what was not mentioned, in the order of its claims.
CREATE OR REPLACE FUNCTION graph_once.strike_mentioned(snapshot_id uuid) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
  WITH listed AS (
    DELETE FROM graph_once.snapshot_listings WHERE snapshot = snapshot_id RETURNING *
  ), mentioned AS (
    DELETE FROM graph_once.snapshot_mentions WHERE snapshot = snapshot_id RETURNING *
  ), seen AS (
    SELECT *, bool_or(id IS NULL) OVER (PARTITION BY claim) AS is_mentioned
    FROM (
      SELECT unnest(claims), unnest(ids), unnest(stamps) FROM listed
      UNION ALL SELECT unnest(claims), NULL, NULL FROM mentioned) both_sides (claim, id, stamp)
  )
  INSERT INTO graph_once.snapshot_listings (snapshot, claims, ids, stamps)
  SELECT snapshot_id, array_agg(claim ORDER BY claim), array_agg(id), array_agg(stamp)
  FROM (SELECT *, row_number() OVER (ORDER BY claim) / 1000 AS part FROM seen WHERE NOT is_mentioned) left_out
  GROUP BY part;
END $$;

-- Takes the claims of all that is listed, in the order in which every writer takes them.
CREATE OR REPLACE FUNCTION graph_once.claim_listed(snapshot_id uuid, label graph_once.label, retention interval)
RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  mode graph_once.claim_mode := CASE WHEN label.is_edge THEN 'upsert' ELSE 'exclusive' END;
  endpoints graph_once.key[];
  claims uuid[];
BEGIN
  FOR endpoints IN
    SELECT array_agg(vertex ORDER BY vertex) FROM (
      SELECT vertex, row_number() OVER (ORDER BY vertex) / 1000 AS part FROM (
        SELECT DISTINCT graph_once.to_key(v.label, v.claim, NULL) AS vertex
        FROM graph_once.snapshot_listings l, graph_once.vertex_claims(label.graph_id, ARRAY(
          SELECT unnest(ARRAY[start_id, end_id]) FROM graph_once.rows_by_id(label, '{id}', l.ids))) v
        WHERE l.snapshot = snapshot_id AND label.is_edge) ends) numbered
    GROUP BY part ORDER BY part
  LOOP
    PERFORM graph_once.lock_vertices(endpoints, 'endpoint', retention);
  END LOOP;
  FOR claims IN
    SELECT l.claims FROM graph_once.snapshot_listings l WHERE l.snapshot = snapshot_id ORDER BY l.claims[1]
  LOOP
    PERFORM graph_once.lock_claims(claims, array_fill(label.id, ARRAY[cardinality(claims)]),
      array_fill(mode, ARRAY[cardinality(claims)]), retention);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION graph_once.delete_of(entity graph_once.change) RETURNS graph_once.checked_write
LANGUAGE sql STABLE AS $$
  SELECT ROW('delete', graph_once.to_key(entity.label, entity.claim, entity.key),
    graph_once.to_key(entity.start_label, graph_once.vertex_claim(entity.start_label, entity.start_key),
      entity.start_key),
    graph_once.to_key(entity.end_label, graph_once.vertex_claim(entity.end_label, entity.end_key), entity.end_key),
    graph_once.plan_write(0, 1, NULL), NULL, NULL, NULL)::graph_once.checked_write
$$;

-- Deletes those of one part that still have their stamps.
CREATE OR REPLACE FUNCTION graph_once.remove_untouched(label graph_once.label,
  part graph_once.snapshot_listings, retention_ms bigint, OUT removed bigint, OUT spared bigint)
LANGUAGE plpgsql AS $$
DECLARE
  row_ids tid[] := graph_once.lock_rows_by_id(label, '{id}', part.ids);
  deletes graph_once.checked_write[];
  statement record;
BEGIN
  SELECT array_agg(graph_once.delete_of(entity)) FILTER (WHERE is_untouched),
    count(*) FILTER (WHERE is_untouched), count(*) FILTER (WHERE NOT is_untouched)
  INTO deletes, removed, spared
  FROM (
    SELECT entity, stamp IN (SELECT unnest(part.stamps)) AS is_untouched
    FROM graph_once.stamp_rows(label, row_ids, '{}')) judged;
  IF deletes IS NULL THEN RETURN; END IF;
  statement := graph_once.to_statement(deletes);
  PERFORM FROM graph_once.write_all(label.graph, statement.keys, statement.endpoints, statement.writes, 'rows',
    graph_once.present_wait_ms(), retention_ms)
  WHERE refusal = 'duplicate_key';
  IF FOUND THEN PERFORM graph_once.refuse_duplicate(label.name); END IF;
END $$;

-- A repeat gives the same counts.
CREATE OR REPLACE FUNCTION graph_once.remove_unmentioned(snapshot_id uuid, wait_ms integer, retention_ms bigint)
RETURNS graph_once.snapshots LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  own graph_once.snapshots := graph_once.lock_snapshot(snapshot_id, is_to_finish => true, wait_ms => wait_ms);
  label graph_once.label;
  part graph_once.snapshot_listings;
  counts record;
BEGIN
  IF own.removed IS NOT NULL THEN RETURN own; END IF;
  IF NOT graph_once.reads_committed() THEN
    PERFORM graph_once.refuse_input('finishing a snapshot needs READ COMMITTED, to see what others have written');
  END IF;
  label := graph_once.open_label(graph_once.graph_of(own.label), own.label, will_write => true);
  PERFORM graph_once.strike_mentioned(snapshot_id);
  PERFORM graph_once.claim_listed(snapshot_id, label, retention_ms * interval '1 ms');

  own.removed := 0;
  own.spared := 0;
  FOR part IN SELECT * FROM graph_once.snapshot_listings WHERE snapshot = snapshot_id LOOP
    counts := graph_once.remove_untouched(label, part, retention_ms);
    own.removed := own.removed + counts.removed;
    own.spared := own.spared + counts.spared;
  END LOOP;
  UPDATE graph_once.snapshots SET removed = own.removed, spared = own.spared WHERE id = snapshot_id;
  DELETE FROM graph_once.snapshot_listings WHERE snapshot = snapshot_id;
  RETURN own;
END $$;
