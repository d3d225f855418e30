--# if vertex
-- A lone vertex upsert with no options. It takes write.sql's steps and gives its answers, on scalars,
-- since setting up that function's arrays and aggregates costs more than one write does.
-- Whatever is not the plain case goes there, before anything is changed.
CREATE OR REPLACE FUNCTION {{write_one}}(
  claim uuid, key text, props text, receipt uuid, fingerprint uuid, writer text, wait_ms integer, retention_ms bigint,
  caller text[] DEFAULT graph_once.caller_settings()
) RETURNS text LANGUAGE plpgsql
SET extra_float_digits = 3 SET lock_timeout = '30s'
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $write_one$
#variable_conflict use_variable
DECLARE
  wait text := graph_once.limit_wait(wait_ms);
  method text;
  answer text;
  version bigint;
  is_new boolean;
  is_unusual boolean;
  row_id tid;
  id ag_catalog.graphid;
  current ag_catalog.agtype;
  merged ag_catalog.agtype;
BEGIN
--# if plain
  <<plain>>
  BEGIN
    -- Recall. The marker's name fails to resolve once this life of the label has ended.
    SELECT CASE WHEN r.fingerprint = fingerprint AND r.expires_at IS NOT NULL THEN 'replayed ' || r.response END INTO answer
    FROM graph_once.receipts r WHERE r.key = receipt AND {{marker}}::regclass IS NOT NULL;
    IF FOUND THEN
      EXIT plain WHEN answer IS NULL OR row_security_active({{table_name}}::regclass);
      RETURN answer;
    END IF;

    method := {{choose_method}}(writer);
    EXIT plain WHEN method NOT IN ('cypher', 'plain');

    -- Claim.
    INSERT INTO graph_once.claims AS c (key, label, version) VALUES (claim, {{label_id}}, 1)
    ON CONFLICT ON CONSTRAINT claims_pkey DO UPDATE SET version = c.version + 1
    RETURNING c.version, c.xmax = 0, c.is_stub OR c.expires_at IS NOT NULL INTO version, is_new, is_unusual;
    IF NOT is_new AND receipt IS NOT NULL THEN
      PERFORM FROM graph_once.receipts r WHERE r.key = receipt;
      is_unusual := is_unusual OR FOUND;
    END IF;

    -- Look.
    SELECT t.ctid, t.id, t.properties INTO row_id, id, current FROM ONLY {{table}} t WHERE {{key_text}} = key FOR NO KEY UPDATE;
    IF is_unusual OR (FOUND AND version = 1) THEN
      UPDATE graph_once.claims c SET version = version - 1 WHERE c.key = claim;
      EXIT plain;
    END IF;

    -- Decide and apply.
    IF NOT FOUND THEN
      IF method = 'cypher' THEN
        id := {{cypher_create}}(ag_catalog.agtype_in(textout(props)));
      ELSE
        INSERT INTO {{table}} AS t (properties) VALUES (ag_catalog.agtype_in(textout(props))) RETURNING t.id INTO STRICT id;
      END IF;
      answer := id::text || ' created ' || version::text || ' =';
    ELSE
      merged := current OPERATOR(ag_catalog.||) ag_catalog.agtype_in(textout(props));
      IF record_image_eq(ROW(merged), ROW(current)) THEN
        UPDATE graph_once.claims c SET version = version - 1 WHERE c.key = claim;
        answer := id::text || ' unchanged ' || (version - 1)::text;
      ELSE
        IF method = 'cypher' THEN
          id := {{cypher_update}}(id, merged);
        ELSE
          UPDATE ONLY {{table}} t SET properties = merged WHERE t.ctid = row_id RETURNING t.id INTO STRICT id;
        END IF;
        answer := id::text || ' updated ' || version::text;
      END IF;
      answer := answer || CASE WHEN record_image_eq(ROW(merged), ROW(ag_catalog.agtype_in(textout(props)))) THEN ' ='
        ELSE ' ' || textin(ag_catalog.agtype_out(merged)) END;
    END IF;

    -- Record.
    IF receipt IS NOT NULL THEN
      INSERT INTO graph_once.receipts (key, fingerprint, label, entity, response, expires_at)
      VALUES (receipt, fingerprint, {{label_id}}, id::text::bigint, answer,
        CASE WHEN receipt <> claim THEN clock_timestamp() + retention_ms * interval '1 ms' END);
    END IF;
    RETURN answer;
  END;
--# end
  RETURN (
    SELECT answers[1] FROM {{write}}(ARRAY[claim], ARRAY[key], '{1}', ARRAY[props],
      CASE WHEN receipt IS NOT NULL THEN ARRAY[receipt] END, ARRAY[fingerprint],
      NULL, NULL, NULL, NULL, NULL, NULL, writer, wait_ms, retention_ms, caller));
END $write_one$;
--# end
