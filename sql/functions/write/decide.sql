-- Decide: what each write does, from what was found, by the rules in rules.sql.

-- Folds each entity's writes, in order.
CREATE OR REPLACE FUNCTION graph_once.decide_in_turn(
  label graph_once.label, keys graph_once.key[], writes graph_once.planned_write[],
  answers graph_once.answer[], claims graph_once.claims[], rows graph_once.stored_row[],
  ends graph_once.stored_row[], retention interval)
RETURNS graph_once.decisions LANGUAGE plpgsql STABLE AS $$
DECLARE
  room integer := graph_once.room_for_each(cardinality(writes));
  n integer := 0;
  -- The entity in hand, as the writes so far have left it.
  entity graph_once.stored_row;
  start_vertex graph_once.stored_row;
  end_vertex graph_once.stored_row;
  claim graph_once.claims;
  was_changed boolean;
  -- The write in hand.
  write graph_once.planned_write;
  sent ag_catalog.agtype;
  before ag_catalog.agtype;
  adjusted record;
  outcome graph_once.outcome;
  -- What is left to do.
  created graph_once.stored_row[];
  updated graph_once.stored_row[];
  deleted integer[];
  corrected_claims graph_once.claims[];
  effects graph_once.effect[];
BEGIN
  FOR e IN 1 .. cardinality(keys) LOOP
    entity := rows[e];
    IF label.is_edge THEN
      start_vertex := ends[keys[e].start_at];
      end_vertex := ends[keys[e].end_at];
      entity := graph_once.with_ends(entity, start_vertex, end_vertex);
    END IF;
    claim := claims[e];
    claim.version := graph_once.version_before(claim, entity.id IS NOT NULL);
    was_changed := false;

    WHILE writes[n + 1].entity = e LOOP
      n := n + 1;
      write := writes[n];
      answers[n] := coalesce(answers[n], CASE
        WHEN graph_once.must_go_alone(label.table_kind, entity, was_changed, room)
          THEN graph_once.postponed(write.place)
        WHEN graph_once.is_in_doubt(write, entity, label.is_edge)
          THEN graph_once.object_to(write, label, entity, claim, start_vertex, end_vertex) END);
      CONTINUE WHEN answers[n].place IS NOT NULL;

      sent := graph_once.to_agtype(write.props);
      before := entity.properties;
      entity.properties := graph_once.properties_after(write, sent, before, claim.is_stub);
      IF write.adjustments IS NOT NULL AND NOT graph_once.keeps_stored(write, before, claim.is_stub) THEN
        adjusted := graph_once.adjust(write.adjustments, before, entity.properties);
        IF adjusted.refusal IS NOT NULL THEN
          answers[n] := graph_once.refused(write.place, adjusted.refusal, subject => adjusted.name);
          entity.properties := before;
          CONTINUE;
        END IF;
        entity.properties := adjusted.properties;
      END IF;
      outcome := graph_once.outcome_of(before, entity.properties);
      IF write.is_stub OR claim.is_stub OR write.source_position IS NOT NULL THEN
        claim.is_stub := write.is_stub AND (before IS NULL OR claim.is_stub);
        claim.source_position := coalesce(write.source_position, claim.source_position);
      END IF;
      IF outcome NOT IN ('unchanged', 'absent') THEN
        claim.version := graph_once.version_after(claim.version, false, 1);
        was_changed := true;
        IF label.has_change_events THEN effects := effects || ROW(n, before, sent)::graph_once.effect; END IF;
      END IF;
      answers[n] := graph_once.answer_with(write.place, sent, outcome, entity, claim.version);
    END LOOP;

    IF was_changed AND entity.id IS NULL THEN
      created := created || entity;
    ELSIF was_changed AND entity.properties IS NULL THEN
      deleted := deleted || e;
    ELSIF was_changed THEN
      updated := updated || entity;
    END IF;
    claim.expires_at := CASE WHEN graph_once.guards_nothing(claim, entity, was_changed)
      THEN coalesce(claim.expires_at, clock_timestamp() + retention) END;
    IF claim IS DISTINCT FROM claims[e] THEN
      corrected_claims := corrected_claims || claim;
    END IF;
  END LOOP;
  RETURN ROW(answers, created, updated, deleted, corrected_claims, effects)::graph_once.decisions;
END $$;

-- The same in one query, which costs half as much for many upserts that each have an entity to themselves.
-- Null if any of them needs more than the plain rules.
CREATE OR REPLACE FUNCTION graph_once.decide_at_once(
  label graph_once.label, keys graph_once.key[], writes graph_once.planned_write[],
  claims graph_once.claims[], rows graph_once.stored_row[], ends graph_once.stored_row[])
RETURNS graph_once.decisions
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
#variable_conflict use_variable
DECLARE
  decisions graph_once.decisions;
BEGIN
  -- Each OFFSET keeps a step's values from being computed again where they are used.
  WITH met AS (
    SELECT n, writes[n] AS write, claims[n] AS claim, graph_once.to_agtype(writes[n].props) AS sent,
      CASE WHEN label.is_edge THEN graph_once.with_ends(rows[n], ends[keys[n].start_at], ends[keys[n].end_at])
        ELSE rows[n] END AS entity
    FROM (SELECT generate_subscripts(writes, 1) AS n) listed OFFSET 0
  ), merged AS (
    SELECT *, ROW((entity).row_id, (entity).id, (entity).start_id, (entity).end_id,
      graph_once.properties_after(write, sent, (entity).properties, false),
        NULL)::graph_once.stored_row AS stored
    FROM met OFFSET 0
  ), judged AS (
    SELECT *, graph_once.outcome_of((entity).properties, (stored).properties) AS outcome FROM merged OFFSET 0
  ), counted AS (
    SELECT *, graph_once.version_after(
      graph_once.version_before(claim, (entity).id IS NOT NULL), false,
        (outcome <> 'unchanged')::integer) AS version
    FROM judged
  )
  SELECT array_agg(graph_once.answer_with((write).place, sent, outcome, stored, version)),
    array_agg(stored) FILTER (WHERE outcome = 'created'),
    array_agg(stored) FILTER (WHERE outcome = 'updated'),
    NULL,
    array_agg(ROW((claim).key, version, (claim).source_position, NULL, (claim).label,
      false)::graph_once.claims)
      FILTER (WHERE version <> (claim).version),
    array_agg(ROW(n, (entity).properties, sent)::graph_once.effect)
      FILTER (WHERE label.has_change_events AND outcome <> 'unchanged')
  INTO decisions FROM counted
  HAVING NOT bool_or(graph_once.is_in_doubt(write, entity, label.is_edge) OR (claim).is_stub
    OR (write).is_stub OR (write).adjustments IS NOT NULL
    OR graph_once.must_go_alone(label.table_kind, entity, was_changed => false, room => 0));
  RETURN CASE WHEN FOUND THEN decisions END;
END $$;

-- `answers` has those that were recalled.
CREATE OR REPLACE FUNCTION graph_once.decide(
  label graph_once.label, keys graph_once.key[], writes graph_once.planned_write[],
  answers graph_once.answer[], claims graph_once.claims[], rows graph_once.stored_row[],
  ends graph_once.stored_row[], retention interval)
RETURNS graph_once.decisions LANGUAGE sql STABLE AS $$
  SELECT coalesce(
    CASE WHEN cardinality(keys) = cardinality(writes) AND cardinality(keys) > 1 AND answers IS NULL
      AND writes[1].props IS NOT NULL AND writes[1].adjustments IS NULL
      THEN graph_once.decide_at_once(label, keys, writes, claims, rows, ends) END,
    graph_once.decide_in_turn(label, keys, writes, answers, claims, rows, ends, retention))
$$;
