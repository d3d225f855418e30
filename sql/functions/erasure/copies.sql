-- Finding the copy of a vertex that was erased elsewhere, by the stand-in for its key.

-- For a copy that was deleted before, and still shows in events. It runs as the owner, and tells nothing of a
-- label that has row security.
CREATE OR REPLACE FUNCTION graph_once.find_erased_in_log(label_id integer, stand_in text) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  label_name text := (graph_once.declaration(label_id)).name;
BEGIN
  PERFORM graph_once.check_may_erase(label_id);
  IF (SELECT relrowsecurity FROM pg_class WHERE oid = graph_once.table_of(label_id)) THEN RETURN NULL; END IF;
  RETURN (
    SELECT key FROM (
      SELECT DISTINCT shown.key
      FROM (
        SELECT change FROM graph_once.messages WHERE label_id = ANY (labels)
        UNION ALL SELECT change FROM graph_once.dead_letters WHERE label_id = ANY (labels)) events,
        unnest(ARRAY[(change).entity, (change).start, (change).end]) shown
      WHERE shown.label = label_name OFFSET 0) keys
    WHERE graph_once.stand_in(graph_once.key_from_values(key)) = stand_in LIMIT 1);
END $$;

-- The key that has this stand-in, as a list, if a vertex or an event of the label has it. It reads them all.
CREATE OR REPLACE FUNCTION graph_once.find_erased(graph text, label_id integer, stand_in text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
  key text;
BEGIN
  EXECUTE format($find$
    SELECT key FROM (SELECT graph_once.key_text(t.properties, $1) AS key FROM ONLY %s t OFFSET 0) keyed
    WHERE graph_once.stand_in(key) = $2 LIMIT 1
    $find$, (graph_once.open_label(graph, label_id, will_write => false)).home)
  INTO key USING (graph_once.declaration(label_id)).key_names, stand_in;
  RETURN coalesce(graph_once.key_values(key), graph_once.find_erased_in_log(label_id, stand_in));
END $$;
