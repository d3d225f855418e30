-- Making writes and answers. Clients build no type themselves, so that a later release can add a field.

CREATE OR REPLACE FUNCTION graph_once.to_key(label integer, claim uuid, key text,
  start_at integer DEFAULT NULL, end_at integer DEFAULT NULL)
RETURNS graph_once.key LANGUAGE sql IMMUTABLE
AS $$ SELECT ROW(label, claim, key, start_at, end_at)::graph_once.key $$;

CREATE OR REPLACE FUNCTION graph_once.plan_write(
  place integer, entity integer, props text, receipt uuid DEFAULT NULL, fingerprint uuid DEFAULT NULL,
  removals text DEFAULT NULL, creation_props text DEFAULT NULL, replace boolean DEFAULT NULL,
  first_write_wins boolean DEFAULT NULL, create_endpoints boolean DEFAULT NULL,
  expect_version bigint DEFAULT NULL, source_position bigint DEFAULT NULL, adjustments text DEFAULT NULL,
  erases boolean DEFAULT NULL, is_stub boolean DEFAULT NULL)
RETURNS graph_once.planned_write LANGUAGE sql STABLE AS $$
  SELECT ROW(place, entity, props, receipt, fingerprint,
    graph_once.to_agtype(removals), graph_once.to_agtype(creation_props), graph_once.to_agtype(adjustments),
    replace IS TRUE, first_write_wins IS TRUE, create_endpoints IS TRUE, is_stub IS TRUE, erases IS TRUE,
    expect_version, source_position)::graph_once.planned_write
$$;

CREATE OR REPLACE FUNCTION graph_once.to_edge_set(label integer, keys graph_once.key[],
  endpoints graph_once.key[], writes graph_once.planned_write[])
RETURNS graph_once.edge_set LANGUAGE sql IMMUTABLE
AS $$ SELECT ROW(label, keys, endpoints, writes)::graph_once.edge_set $$;

-- `properties` is null where they are those that were sent.
CREATE OR REPLACE FUNCTION graph_once.answered(place integer, outcome graph_once.outcome, replayed boolean,
  id bigint, start_id bigint, end_id bigint, version bigint, properties ag_catalog.agtype)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT ROW(place, outcome, NULL, false, replayed, id, start_id, end_id, version,
    properties, NULL, NULL)::graph_once.answer
$$;

CREATE OR REPLACE FUNCTION graph_once.refused(
  place integer, refusal graph_once.refusal, version bigint DEFAULT NULL, subject text DEFAULT NULL)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT ROW(place, NULL, refusal, false, false, NULL, NULL, NULL, version, NULL, subject,
    NULL)::graph_once.answer
$$;

CREATE OR REPLACE FUNCTION graph_once.postponed(place integer)
RETURNS graph_once.answer LANGUAGE sql IMMUTABLE AS $$
  SELECT ROW(place, NULL, NULL, true, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL)::graph_once.answer
$$;

-- Refuses the writes that have no answer yet.
CREATE OR REPLACE FUNCTION graph_once.refuse_rest(
  writes graph_once.planned_write[], answers graph_once.answer[], refusal graph_once.refusal)
RETURNS graph_once.answer[] LANGUAGE sql IMMUTABLE AS $$
  SELECT ARRAY(
    SELECT coalesce(answer, graph_once.refused((write).place, refusal))
    FROM (SELECT unnest(writes) AS write, unnest(answers) AS answer) listed)
$$;

-- A client sends arrays, one for each field. That of an option may be null if no write has it.

CREATE OR REPLACE FUNCTION graph_once.to_keys(labels integer[], claims uuid[], texts text[],
  starts_at integer[] DEFAULT NULL, ends_at integer[] DEFAULT NULL)
RETURNS graph_once.key[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  keys graph_once.key[];
BEGIN
  FOR n IN 1 .. coalesce(cardinality(claims), 0) LOOP
    keys[n] := graph_once.to_key(labels[n], claims[n], texts[n], starts_at[n], ends_at[n]);
  END LOOP;
  RETURN keys;
END $$;

CREATE OR REPLACE FUNCTION graph_once.plan_writes(
  places integer[], entities integer[], props text[], receipts uuid[], fingerprints uuid[],
  removals text[], creation_props text[], replaces boolean[], first_writes_win boolean[],
  create_endpoints boolean, expected_versions bigint[], positions bigint[], adjustments text[],
  erases boolean)
RETURNS graph_once.planned_write[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  writes graph_once.planned_write[];
BEGIN
  FOR n IN 1 .. coalesce(cardinality(places), 0) LOOP
    writes[n] := graph_once.plan_write(places[n], entities[n], props[n], receipts[n], fingerprints[n],
      removals[n], creation_props[n], replaces[n], first_writes_win[n], create_endpoints,
        expected_versions[n], positions[n], adjustments[n], erases);
  END LOOP;
  RETURN writes;
END $$;
