-- The rules by which `decide` judges one write. Nothing here touches a table.

-- Whether an upsert leaves what was there `before` as it is.
-- That is null for an absent entity, and a stub counts as absent for `first_write_wins`.
CREATE OR REPLACE FUNCTION graph_once.keeps_stored(
  write graph_once.planned_write, before ag_catalog.agtype, is_stub boolean)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT before IS NOT NULL AND (write.is_stub OR (write.first_write_wins AND NOT is_stub))
$$;

-- The entity's properties after a write whose props are `sent`, but for its adjustments. Null if it is absent.
-- A stub counts as absent for `creation_props` too.
CREATE OR REPLACE FUNCTION graph_once.properties_after(write graph_once.planned_write, sent ag_catalog.agtype,
  before ag_catalog.agtype, is_stub boolean)
RETURNS ag_catalog.agtype LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN sent IS NULL THEN NULL
    WHEN before IS NULL OR (is_stub AND write.replace) THEN coalesce(write.creation_props, sent)
    WHEN graph_once.keeps_stored(write, before, is_stub) THEN before
    WHEN write.replace THEN sent
    WHEN is_stub OR write.removals IS NOT NULL THEN graph_once.without_members(
      before OPERATOR(ag_catalog.||) coalesce(CASE WHEN is_stub THEN write.creation_props END, sent),
      write.removals)
    ELSE before OPERATOR(ag_catalog.||) sent END
$$;

CREATE OR REPLACE FUNCTION graph_once.outcome_of(before ag_catalog.agtype, after ag_catalog.agtype)
RETURNS graph_once.outcome LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN before IS NULL THEN CASE WHEN after IS NULL THEN 'absent'::graph_once.outcome ELSE 'created' END
    WHEN after IS NULL THEN 'deleted'
    WHEN graph_once.is_same(before, after) THEN 'unchanged'
    ELSE 'updated' END
$$;

-- The caller has the props that it sent, even on a replay, so an answer leaves out properties that are
-- just those.
CREATE OR REPLACE FUNCTION graph_once.unless_sent(properties ag_catalog.agtype, sent ag_catalog.agtype)
RETURNS ag_catalog.agtype LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN NOT graph_once.is_same(properties, sent) THEN properties END
$$;

-- The answer to a write that leaves the entity like this.
CREATE OR REPLACE FUNCTION graph_once.answer_with(
  place integer, sent ag_catalog.agtype, outcome graph_once.outcome, entity graph_once.stored_row,
  version bigint)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN entity.properties IS NULL AND outcome <> 'deleted'
    THEN graph_once.answered(place, outcome, false, NULL, NULL, NULL, 0, NULL)
    ELSE graph_once.answered(place, outcome, false,
      graph_once.to_bigint(entity.id), graph_once.to_bigint(entity.start_id),
        graph_once.to_bigint(entity.end_id),
      version, graph_once.unless_sent(entity.properties, sent)) END
$$;

-- An edge's row, with what its endpoints say of it.
CREATE OR REPLACE FUNCTION graph_once.with_ends(edge graph_once.stored_row,
  start_vertex graph_once.stored_row, end_vertex graph_once.stored_row)
RETURNS graph_once.stored_row LANGUAGE sql IMMUTABLE AS $$
  SELECT ROW(edge.row_id, edge.id, coalesce(edge.start_id, start_vertex.id),
    coalesce(edge.end_id, end_vertex.id),
    edge.properties, graph_once.obstacle_to(edge, start_vertex, end_vertex))::graph_once.stored_row
$$;

-- False where `object_to` is sure to find nothing, as it mostly is.
CREATE OR REPLACE FUNCTION graph_once.is_in_doubt(
  write graph_once.planned_write, entity graph_once.stored_row, is_edge boolean)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT entity.obstacle IS NOT NULL OR write.source_position IS NOT NULL OR write.expect_version IS NOT NULL
    OR (is_edge AND (entity.start_id IS NULL OR entity.end_id IS NULL))
$$;

-- The answer to a write that is not to be carried out, or else null.
CREATE OR REPLACE FUNCTION graph_once.object_to(
  write graph_once.planned_write, label graph_once.label, entity graph_once.stored_row,
  claim graph_once.claims, start_vertex graph_once.stored_row, end_vertex graph_once.stored_row)
RETURNS graph_once.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
  needs_ends boolean := label.is_edge AND write.props IS NOT NULL;
  version bigint := CASE WHEN entity.properties IS NULL THEN 0 ELSE claim.version END;
BEGIN
  IF entity.obstacle = 'duplicated' THEN
    RETURN graph_once.refused(write.place, 'duplicate_key');
  ELSIF write.source_position <= claim.source_position THEN
    RETURN graph_once.answer_with(write.place, graph_once.to_agtype(write.props), 'stale', entity, version);
  ELSIF needs_ends AND start_vertex.id IS NULL
    AND (NOT write.create_endpoints OR start_vertex.obstacle = 'deleted_at_position') THEN
    RETURN graph_once.refused(write.place, 'missing_start');
  ELSIF needs_ends AND end_vertex.id IS NULL
    AND (NOT write.create_endpoints OR end_vertex.obstacle = 'deleted_at_position') THEN
    RETURN graph_once.refused(write.place, 'missing_end');
  ELSIF write.expect_version <> version THEN
    RETURN graph_once.refused(write.place, 'version_conflict', version);
  ELSIF entity.obstacle IS NOT NULL AND write.erases THEN
    RAISE insufficient_privilege USING MESSAGE = format(
      'row-level security on %s may hide the vertex that has this key, so it cannot be erased', label.name);
  ELSIF entity.obstacle = 'hidden' AND write.props IS NULL THEN
    RETURN graph_once.answer_with(write.place, graph_once.to_agtype(write.props), 'absent', entity, version);
  ELSIF entity.obstacle = 'hidden' THEN
    RAISE insufficient_privilege
      USING MESSAGE = format('row-level security on %s hides the entity that has this key', label.name);
  ELSIF entity.obstacle = 'maybe_hidden' AND write.props IS NULL AND write.source_position IS NOT NULL
    AND claim.version > 0 THEN
    -- If it is there, the position would make its next writes stale.
    RAISE insufficient_privilege USING MESSAGE = format(
      'row-level security on %s may hide the entity that has this key, so it cannot take a position', label.name);
  END IF;
  RETURN NULL;
END $$;

-- Whether one of several writes must go alone. An ordered table is to see each write by itself, and a
-- constraint each state of an entity.
CREATE OR REPLACE FUNCTION graph_once.must_go_alone(kind graph_once.table_kind, entity graph_once.stored_row,
  was_changed boolean, room integer)
RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT room IS NOT NULL AND (kind = 'ordered'
    OR (entity.id IS NOT NULL AND entity.properties IS NULL AND NOT was_changed)
    OR (was_changed AND (kind = 'customized' OR pg_column_size(entity.properties) > room)))
$$;

-- A claim that guards nothing expires, unless it holds a position.
-- One whose entity may only be out of sight stays.
CREATE OR REPLACE FUNCTION graph_once.guards_nothing(
  claim graph_once.claims, entity graph_once.stored_row, was_changed boolean)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT entity.properties IS NULL AND claim.source_position IS NULL
    AND (was_changed OR claim.version = 0 OR (entity.id IS NULL AND entity.obstacle IS NULL))
$$;
