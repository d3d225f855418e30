-- Look: finding and locking the entities, in a snapshot that is newer than their claims.

-- As `read_rows`, with the rows locked.
CREATE OR REPLACE FUNCTION graph_once.look(label graph_once.label, keys graph_once.key[],
  ends graph_once.stored_row[], room integer)
RETURNS graph_once.stored_row[] LANGUAGE plpgsql AS $$
DECLARE
  rows graph_once.stored_row[];
BEGIN
  IF label.binds_caller THEN
    rows := graph_once.look_under_policy(label, keys, ends, room);
  ELSE
    EXECUTE 'SELECT ' || graph_once.label_function(label.graph, label.id, 'look') || '($1, $2, $3)'
    INTO rows USING keys, ends, room;
  END IF;
  IF NOT graph_once.reads_committed() AND graph_once.lacks_any(rows) THEN
    PERFORM graph_once.check_not_rewritten(label.home);
  END IF;
  IF label.is_adopting THEN
    rows := graph_once.mark_duplicated(label, keys, ends, rows);
  END IF;
  RETURN rows;
END $$;

-- For a caller who holds the claims and is not writing yet: locks the rows against clients that take no
-- claim.
CREATE OR REPLACE FUNCTION graph_once.lock_rows(graph text,
  keys graph_once.key[], endpoints graph_once.key[], wait_ms integer)
RETURNS void LANGUAGE plpgsql SET lock_timeout = '30s' AS $$
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
BEGIN
  PERFORM graph_once.look(graph_once.open_label(graph, keys[1].label, will_write => false), keys,
    graph_once.find_vertices(graph, endpoints), room => 0);
END $$;
