-- Making some edges a vertex's only outgoing ones of their label. compound.sql has taken the claims.

-- Says whether there were any.
CREATE OR REPLACE FUNCTION graph_once.remove_other_edges(
  graph text, vertex_id ag_catalog.graphid, edge_set graph_once.edge_set, retention interval)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  label graph_once.label := graph_once.open_label(graph, edge_set.label, will_write => true);
  others tid[] := graph_once.lock_outgoing(label, ARRAY[vertex_id]);
  kept tid[];
  is_applying boolean;
BEGIN
  IF edge_set.keys IS NOT NULL AND cardinality(others) > 0 THEN
    kept := graph_once.row_ids_of(graph_once.read_rows(graph, edge_set.keys,
      graph_once.find_vertices(graph, edge_set.endpoints), room => 0));
    others := ARRAY(SELECT unnest(others) EXCEPT SELECT unnest(kept));
  END IF;
  IF cardinality(others) = 0 THEN RETURN false; END IF;

  PERFORM graph_once.check_may_share(label.home);
  is_applying := graph_once.set_applying(true);
  PERFORM graph_once.record_all_removed(label.graph_id,
    graph_once.open_rows('ONLY ' || label.home::text, true, format('e.ctid = ANY (%L::tid[])', others)),
    deletes => true, retention => retention);
  is_applying := graph_once.set_applying(false);
  RETURN true;
END $$;

-- As after an upsert that changes nothing, a snapshot can then tell that the vertex is in use. Gives its version.
CREATE OR REPLACE FUNCTION graph_once.touch_claim(claim uuid) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  touched bigint;
BEGIN
  UPDATE graph_once.claims SET version = graph_once.version_after(version, true, 0), expires_at = NULL
  WHERE key = claim RETURNING version INTO touched;
  RETURN touched;
END $$;

-- The answer is about the vertex, and says whether any of its edges changed.
CREATE OR REPLACE FUNCTION graph_once.set_claimed_edges(graph text, vertex graph_once.key,
  edge_set graph_once.edge_set, own_place integer, writer graph_once.writer, retention interval)
RETURNS graph_once.answer LANGUAGE plpgsql AS $$
DECLARE
  own graph_once.stored_row := (graph_once.find_vertices(graph, ARRAY[vertex]))[1];
  has_changed boolean;
  answer graph_once.answer;
BEGIN
  IF own.obstacle = 'duplicated' THEN
    RETURN graph_once.refused(own_place, 'duplicate_key');
  ELSIF own.id IS NULL AND edge_set.keys IS NULL THEN
    RETURN graph_once.answered(own_place, 'absent', false, NULL, NULL, NULL, 0, NULL);
  END IF;

  -- The old ones go first, for an index of the owner's that allows only one.
  has_changed := graph_once.remove_other_edges(graph, own.id, edge_set, retention);
  FOR answer IN
    SELECT * FROM graph_once.write_all(graph, edge_set.keys, edge_set.endpoints, edge_set.writes, writer,
      graph_once.present_wait_ms(), graph_once.millis(retention))
    WHERE edge_set.keys IS NOT NULL ORDER BY place
  LOOP
    IF answer.refusal IS NOT NULL THEN
      answer.edge := answer.place;
      answer.place := own_place;
      RETURN answer;
    END IF;
    has_changed := has_changed OR answer.outcome <> 'unchanged';
  END LOOP;
  RETURN graph_once.answered(own_place,
    CASE WHEN has_changed THEN 'updated'::graph_once.outcome ELSE 'unchanged' END, false,
    graph_once.to_bigint(own.id), NULL, NULL, graph_once.touch_claim(vertex.claim), NULL);
END $$;
