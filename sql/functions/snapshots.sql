-- Snapshots of a label. One lists the label's entities as it begins, is told the ids that it wrote, and at
-- its finish deletes the rest of its list, but for those that were written meanwhile.

CREATE OR REPLACE FUNCTION graph_once.writer_number(writer xid) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT int8in(xidout(writer)) $$;

-- `matching` is an object of the properties that an entity must have to be listed.
CREATE OR REPLACE FUNCTION graph_once.list_for_snapshot(graph text, label_id integer, matching text) RETURNS uuid
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  home regclass := (graph_once.open_label(graph, label_id, will_write => false)).home;
  snapshot uuid;
BEGIN
  INSERT INTO graph_once.snapshots (label) VALUES (label_id) RETURNING id INTO snapshot;
  EXECUTE format($list$
    INSERT INTO graph_once.snapshot_listings (snapshot, ids, writers)
    SELECT $1, array_agg(id), array_agg(writer) FROM (
      SELECT graph_once.to_bigint(t.id) AS id, graph_once.writer_number(t.xmin) AS writer,
        row_number() OVER () / 10000 AS part
      FROM ONLY %s t WHERE $2 = '{}' OR t.properties OPERATOR(ag_catalog.@>) $3) listed
    GROUP BY part $list$, home)
  USING snapshot, matching, graph_once.to_agtype(matching);
  PERFORM graph_once.check_not_rewritten(home);
  RETURN snapshot;
END $$;

-- Waits for a finish that is under way.
CREATE OR REPLACE FUNCTION graph_once.lock_snapshot(snapshot uuid, is_to_finish boolean)
RETURNS graph_once.snapshots LANGUAGE plpgsql AS $$
DECLARE
  found_one graph_once.snapshots;
BEGIN
  IF is_to_finish THEN
    SELECT * INTO found_one FROM graph_once.snapshots WHERE id = snapshot FOR UPDATE;
  ELSE
    SELECT * INTO found_one FROM graph_once.snapshots WHERE id = snapshot AND removed IS NULL FOR KEY SHARE;
  END IF;
  IF NOT FOUND THEN
    RAISE SQLSTATE 'GO107' USING MESSAGE =
      'this snapshot has ended: it was finished, is more than 24 hours old, or was lost in a crash of the server';
  END IF;
  RETURN found_one;
END $$;

CREATE OR REPLACE FUNCTION graph_once.mention(snapshot uuid, ids bigint[]) RETURNS void LANGUAGE sql AS $$
  INSERT INTO graph_once.snapshot_mentions (snapshot, ids)
  VALUES ((graph_once.lock_snapshot(snapshot, is_to_finish => false)).id, ids)
$$;

-- A delete for each listed entity that was not mentioned and is still there, with its writer at the listing.
CREATE OR REPLACE FUNCTION graph_once.unmentioned(snapshot_id uuid, label graph_once.label)
RETURNS TABLE (call graph_once.checked_write, writer bigint) LANGUAGE plpgsql STABLE
SET enable_nestloop = off SET jit = off AS $$
DECLARE
  declared graph_once.labels := graph_once.declaration(label.id);
  part record;
BEGIN
  FOR part IN
    SELECT array_agg(graph_once.to_graphid(id)) AS ids, array_agg(left_out.writer) AS writers
    FROM (
      SELECT id, max(seen.writer) AS writer, row_number() OVER () / 2000 AS number
      FROM (
        SELECT unnest(ids), unnest(writers) FROM graph_once.snapshot_listings WHERE snapshot = snapshot_id
        UNION ALL SELECT unnest(ids), NULL FROM graph_once.snapshot_mentions WHERE snapshot = snapshot_id
      ) seen (id, writer)
      GROUP BY id HAVING bool_and(seen.writer IS NOT NULL)) left_out
    GROUP BY number
  LOOP
    RETURN QUERY
    SELECT ROW('delete', graph_once.to_key(c.label, c.claim, c.key),
      graph_once.to_key(c.start_label, graph_once.vertex_claim(c.start_label, c.start_key), c.start_key),
      graph_once.to_key(c.end_label, graph_once.vertex_claim(c.end_label, c.end_key), c.end_key),
      graph_once.plan_write(0, 1, NULL), NULL, NULL, NULL)::graph_once.checked_write, listed.writer
    FROM unnest(graph_once.name_changes(declared, ARRAY(
      SELECT graph_once.unnamed_change(id, start_id, end_id,
        before => graph_once.key_only(properties, declared.key_names), after => NULL)
      FROM graph_once.rows_by_id(label, '{id}', part.ids)))) c
    JOIN unnest(part.ids, part.writers) listed (id, writer) ON listed.id OPERATOR(ag_catalog.=) c.id;
  END LOOP;
END $$;

-- Whether a transaction that had not committed at `began` wrote this. A row holds 32 bits of its writer's id.
CREATE OR REPLACE FUNCTION graph_once.is_written_since(writer xid, began pg_snapshot) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  oldest bigint := pg_snapshot_xmin(began)::text;
  full_id bigint := oldest + ((graph_once.writer_number(writer) - oldest) & ((1::bigint << 32) - 1));
BEGIN
  RETURN full_id < pg_snapshot_xmax(pg_current_snapshot())::text::bigint
    AND NOT pg_visible_in_snapshot(full_id::text::xid8, began);
END $$;

-- Locks the rows of these deletes, and gives the deletes that nobody has made needless. A row's own writer
-- shows any client's change, and its claim's a guarded write that changed nothing.
CREATE OR REPLACE FUNCTION graph_once.untouched(label graph_once.label, calls graph_once.checked_write[],
  writers bigint[], began pg_snapshot)
RETURNS graph_once.checked_write[] LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  statement record := graph_once.to_statement(calls);
  planned graph_once.planned_write[] := statement.writes;
  row_ids tid[] := graph_once.row_ids_of(graph_once.look(label, statement.keys,
    graph_once.find_vertices(label.graph, statement.endpoints), room => 0));
  present_writers bigint[];
BEGIN
  EXECUTE format($writers$
    SELECT ARRAY(
      SELECT (SELECT graph_once.writer_number(t.xmin) FROM ONLY %s t WHERE t.ctid = wanted.row_id)
      FROM unnest($1) wanted (row_id)) $writers$, label.home)
  INTO present_writers USING row_ids;
  RETURN ARRAY(
    SELECT calls[w.place] FROM unnest(planned) w
    WHERE present_writers[w.entity] = writers[w.place] AND (
      SELECT c.version > 0 AND graph_once.is_written_since(c.xmin, began) FROM graph_once.claims c
      WHERE c.key = (calls[w.place].key).claim) IS NOT TRUE);
END $$;

-- Deletes those of one part that are untouched, and counts them.
CREATE OR REPLACE FUNCTION graph_once.remove_untouched(label graph_once.label, calls graph_once.checked_write[],
  writers bigint[], began pg_snapshot, retention_ms bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  statement record;
  removed bigint;
  is_duplicated boolean;
BEGIN
  PERFORM graph_once.lock_batch(label.graph, calls, graph_once.present_wait_ms(), retention_ms);
  calls := graph_once.untouched(label, calls, writers, began);
  IF cardinality(calls) = 0 THEN RETURN 0; END IF;
  statement := graph_once.to_statement(calls);
  SELECT count(*) FILTER (WHERE outcome = 'deleted'), bool_or(refusal IS NOT NULL) INTO removed, is_duplicated
  FROM graph_once.write_all(label.graph, statement.keys, statement.endpoints, statement.writes, 'rows',
    graph_once.present_wait_ms(), retention_ms);
  IF is_duplicated THEN PERFORM graph_once.refuse_duplicate(label.name); END IF;
  RETURN removed;
END $$;

-- A repeat gives the same counts.
CREATE OR REPLACE FUNCTION graph_once.remove_unmentioned(snapshot_id uuid, wait_ms integer, retention_ms bigint)
RETURNS graph_once.snapshots LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  own graph_once.snapshots := graph_once.lock_snapshot(snapshot_id, is_to_finish => true);
  label graph_once.label;
  part record;
  left_out bigint := 0;
BEGIN
  IF own.removed IS NOT NULL THEN RETURN own; END IF;
  IF NOT graph_once.reads_committed() THEN
    PERFORM graph_once.refuse_input('finishing a snapshot needs READ COMMITTED, to see what others have written');
  END IF;
  label := graph_once.open_label(graph_once.graph_of(own.label), own.label, will_write => true);
  own.removed := 0;
  -- In the order of their claims, as every writer takes those.
  FOR part IN
    SELECT array_agg(call) AS calls, array_agg(writer) AS writers
    FROM (
      SELECT *, row_number() OVER (ORDER BY ((call).key).claim) / 1000 AS number
      FROM graph_once.unmentioned(snapshot_id, label)) numbered
    GROUP BY number ORDER BY number
  LOOP
    left_out := left_out + cardinality(part.calls);
    own.removed := own.removed + graph_once.remove_untouched(label, part.calls, part.writers, own.began, retention_ms);
  END LOOP;
  own.spared := left_out - own.removed;

  UPDATE graph_once.snapshots SET removed = own.removed, spared = own.spared WHERE id = snapshot_id;
  DELETE FROM graph_once.snapshot_listings WHERE snapshot = snapshot_id;
  DELETE FROM graph_once.snapshot_mentions WHERE snapshot = snapshot_id;
  RETURN own;
END $$;
