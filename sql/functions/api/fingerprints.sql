-- The server's side of src/value/digest.rs. Each function gives the bytes that a value adds to a digest.

CREATE OR REPLACE FUNCTION graph_once.tagged(tag bytea, word bigint) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT tag || int8send(word) $$;

CREATE OR REPLACE FUNCTION graph_once.hashed_text(value text) RETURNS bytea LANGUAGE sql STABLE AS $$
  SELECT graph_once.tagged('s', octet_length(convert_to(value, 'UTF8'))) || convert_to(value, 'UTF8')
$$;

-- The same for a word of our own. That is ASCII in any encoding, so the plan can hold its bytes.
CREATE OR REPLACE FUNCTION graph_once.hashed_word(word text) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT graph_once.hashed_text(word) $$;

CREATE OR REPLACE FUNCTION graph_once.hashed_digest(value uuid) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT graph_once.tagged('d', 16) || uuid_send(value) $$;

CREATE OR REPLACE FUNCTION graph_once.hashed_integer(value bigint) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(graph_once.tagged('i', value), graph_once.tagged('n', 0)) $$;

CREATE OR REPLACE FUNCTION graph_once.hashed_number(number numeric)
RETURNS bytea LANGUAGE plpgsql STABLE AS $$
DECLARE
  shortest numeric;
BEGIN
  IF graph_once.is_integer(number) THEN RETURN graph_once.tagged('i', number::bigint); END IF;
  shortest := graph_once.shortest_float(number);
  -- Exactly between two floats, such as at 1e23, other printers use fewer digits than Postgres does.
  IF shortest = number OR (abs(number) > 1e15
    AND length(rtrim(number::text, '.0')) < length(rtrim(shortest::text, '.0'))) THEN
    RETURN 'f'::bytea || float8send(number::float8);
  END IF;
  RETURN graph_once.tagged('w', 0) || graph_once.hashed_text(number::text);
END $$;

-- An object's members go in the order of their names' bytes.
CREATE OR REPLACE FUNCTION graph_once.hashed_container(container jsonb) RETURNS bytea
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  IF jsonb_typeof(container) = 'array' THEN
    RETURN graph_once.tagged('l', jsonb_array_length(container)) || coalesce((
      SELECT string_agg(graph_once.hashed_value(value), '') FROM jsonb_array_elements(container)), '');
  END IF;
  RETURN (
    SELECT graph_once.tagged('o', count(*)) || coalesce(string_agg(
      graph_once.hashed_text(key) || graph_once.hashed_value(value), '' ORDER BY convert_to(key, 'UTF8')), '')
    FROM jsonb_each(container));
END $$;

CREATE OR REPLACE FUNCTION graph_once.hashed_value(value jsonb) RETURNS bytea LANGUAGE sql STABLE AS $$
  SELECT CASE jsonb_typeof(value)
    WHEN 'string' THEN graph_once.hashed_text(value #>> '{}')
    WHEN 'number' THEN graph_once.hashed_number(value::numeric)
    WHEN 'boolean' THEN graph_once.tagged('b', value::boolean::integer)
    WHEN 'null' THEN graph_once.tagged('n', 0)
    ELSE graph_once.hashed_container(value) END
$$;

-- `props` and `on_create` hold the key, and their nulls.
CREATE OR REPLACE FUNCTION graph_once.hashed_upsert(props jsonb, on_create jsonb, adjustments jsonb)
RETURNS bytea LANGUAGE sql STABLE AS $$
  SELECT graph_once.hashed_word('upsert') || graph_once.hashed_container(props)
    || CASE WHEN on_create IS NULL THEN '' ELSE graph_once.hashed_container(on_create) END
    || CASE WHEN adjustments IS NULL THEN '' ELSE graph_once.hashed_container(adjustments) END
$$;

-- `content` begins with the name of the write's action.
CREATE OR REPLACE FUNCTION graph_once.fingerprint_of(write graph_once.planned_write, content bytea)
RETURNS uuid LANGUAGE sql STABLE AS $$
  SELECT graph_once.digest(graph_once.hashed_word('write/1')
    || graph_once.tagged('i', write.replace::integer + 2 * write.first_write_wins::integer)
    || graph_once.tagged('i', write.create_endpoints::integer)
    || graph_once.hashed_integer(write.expect_version) || graph_once.hashed_integer(write.source_position)
    || content)
$$;

CREATE OR REPLACE FUNCTION graph_once.request_receipt(claim uuid, request text)
RETURNS uuid LANGUAGE sql STABLE AS $$
  SELECT graph_once.digest(
    graph_once.hashed_word('request/1') || graph_once.hashed_digest(claim) || graph_once.hashed_text(request))
$$;
