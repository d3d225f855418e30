-- Checks, encodes and fingerprints one write, as src/write/planned.rs does.

-- Refuses an object that has a member which `types` lacks, or has another JSON type than that gives it.
-- Null is as absent.
CREATE OR REPLACE FUNCTION graph_once.check_members(what text, object jsonb, types jsonb) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  name text;
BEGIN
  IF jsonb_typeof(object) IS DISTINCT FROM 'object' THEN
    PERFORM graph_once.refuse_input(what || ' must be a JSON object');
  END IF;
  SELECT key INTO name FROM jsonb_each(object)
  WHERE value <> 'null' AND NOT coalesce(types -> key ?| ARRAY['any', CASE
    WHEN jsonb_typeof(value) <> 'number' THEN jsonb_typeof(value)
    WHEN graph_once.is_integer(value::numeric) THEN 'integer' ELSE 'number' END], false);
  IF FOUND AND types ? name THEN
    PERFORM graph_once.refuse_input(
      format('%s in %s must be of the type %s', to_json(name), what, types -> name));
  ELSIF FOUND THEN
    PERFORM graph_once.refuse_input(format('%s cannot have %s here, only %s',
      what, to_json(name), array_to_string(ARRAY(SELECT jsonb_object_keys(types)), ', ')));
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.time_options() RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$ SELECT '{"wait": "any", "retention": "any"}'::jsonb $$;

-- For a call that has no other options.
CREATE OR REPLACE FUNCTION graph_once.check_time_options(options jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF options <> 'null' THEN
    PERFORM graph_once.check_members('the options', options, graph_once.time_options());
  END IF;
END $$;

CREATE OR REPLACE FUNCTION graph_once.option_types(action graph_once.action, is_edge boolean)
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
  SELECT graph_once.time_options() || CASE action
    WHEN 'merge' THEN '{}'::jsonb
    WHEN 'set_edges' THEN '{"replace": "boolean"}'
    ELSE '{"expect_version": "integer", "position": "integer"}' END
    || CASE WHEN action <> 'upsert' THEN '{}'::jsonb
      ELSE '{"replace": "boolean", "first_write_wins": "boolean", "on_create": "object", "add": "object",
        "max": "object", "min": "object", "without": "object", "union": "object"}' END
    || CASE WHEN action = 'upsert' AND is_edge THEN '{"create_endpoints": "boolean"}'::jsonb ELSE '{}' END
$$;

-- The options that change a property, as a planned write has them. Null if there is none.
CREATE OR REPLACE FUNCTION graph_once.check_adjustments(options jsonb, props jsonb) RETURNS jsonb
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  listed record;
BEGIN
  WITH known (rank, option, types) AS (VALUES
    (1, 'add', '{number}'::text[]), (2, 'max', '{number, string}'), (3, 'min', '{number, string}'),
    (4, 'without', '{array}'), (5, 'union', '{array}')
  ), sent AS (
    SELECT *, count(*) OVER same_name > 1 AND bool_or(types <> '{array}') OVER same_name AS is_repeated
    FROM known, jsonb_each(nullif(options -> option, 'null')) WINDOW same_name AS (PARTITION BY key)
  )
  SELECT jsonb_agg(jsonb_build_array(option, key, value) ORDER BY rank, convert_to(key, 'UTF8')) AS adjustments,
    min(CASE
      WHEN jsonb_typeof(value) <> ALL (types) THEN format('the option %s needs a value of the type %s for %s',
        option, array_to_string(types, ' or '), to_json(key))
      WHEN is_repeated OR props ? key THEN format(
        'the option %s changes %s, which the key, the props or an option already set: name it once',
        option, to_json(key))
      END) AS fault
  INTO listed FROM sent;
  IF listed.fault IS NOT NULL THEN PERFORM graph_once.refuse_input(listed.fault); END IF;
  RETURN graph_once.check_limits('the options', listed.adjustments);
END $$;

-- A length of time: a number of seconds, or an interval's text.
CREATE OR REPLACE FUNCTION graph_once.read_millis(name text, length text)
RETURNS bigint LANGUAGE plpgsql STRICT AS $$
BEGIN
  IF length::interval < '0' THEN RAISE data_exception; END IF;
  -- Longer is for ever, and would overflow a clock.
  RETURN graph_once.millis(least(length::interval, '100 years'));
EXCEPTION WHEN data_exception THEN
  PERFORM graph_once.refuse_input(
    format('the option %s must be a number of seconds, or a time such as "2 hours"', name));
END $$;

-- The caller's own `lock_timeout`, or else 30 seconds.
CREATE OR REPLACE FUNCTION graph_once.wait_ms(options jsonb) RETURNS integer LANGUAGE sql AS $$
  SELECT greatest(1, least(2147483647, coalesce(graph_once.read_millis('wait', options ->> 'wait'),
    graph_once.millis(nullif(current_setting('lock_timeout'), '0')::interval), 30000)))::integer
$$;

CREATE OR REPLACE FUNCTION graph_once.retention_ms(options jsonb) RETURNS bigint LANGUAGE sql AS $$
  SELECT coalesce(graph_once.read_millis('retention', options ->> 'retention'), 86400000)
$$;

-- The names that have a null. Null if there is none.
CREATE OR REPLACE FUNCTION graph_once.null_names(props jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF NOT props @? 'strict $.* ? (@.type() == "null")' THEN RETURN NULL; END IF;
  RETURN ARRAY(SELECT key FROM jsonb_each(props) WHERE value = 'null');
END $$;

CREATE OR REPLACE FUNCTION graph_once.without(props jsonb, names text[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(props - names, props) $$;

CREATE OR REPLACE FUNCTION graph_once.with_key(target graph_once.named_key, props jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT AS $$
DECLARE
  key jsonb := graph_once.key_properties(target.key_names, (target.key).text);
BEGIN
  IF (key || props)::text <> (props || key)::text THEN
    PERFORM graph_once.refuse_input(
      'on_create gives a key property another value than the props do: leave it out');
  END IF;
  RETURN props || key;
END $$;

CREATE OR REPLACE FUNCTION graph_once.refuse_as_options(what text) RETURNS void LANGUAGE sql AS $$
  SELECT graph_once.refuse_input(what || ' looks like options: pass those by name, as options => ...')
$$;

-- For an argument that stands where a similar call has its options.
CREATE OR REPLACE FUNCTION graph_once.check_not_options(what text, argument text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF argument::jsonb - ARRAY(SELECT jsonb_object_keys(graph_once.option_types('upsert', true))) = '{}' THEN
    PERFORM graph_once.refuse_as_options(what);
  END IF;
EXCEPTION WHEN data_exception THEN
  RETURN;  -- It is no JSON object.
END $$;

CREATE OR REPLACE FUNCTION graph_once.check_request(request text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF starts_with(request COLLATE "C", '{') THEN
    PERFORM graph_once.check_not_options('the request id', request);
  END IF;
  RETURN graph_once.check_id('a request id', request);
END $$;

-- Only an upsert has `props`, and they have its key. `content` is what a compound write adds to its fingerprint.
CREATE OR REPLACE FUNCTION graph_once.check_write(action graph_once.action, target graph_once.named_key,
  props jsonb, is_once boolean, request text, options jsonb, content bytea DEFAULT '')
RETURNS graph_once.checked_write LANGUAGE plpgsql AS $$
DECLARE
  removals text[] := graph_once.null_names(graph_once.check_limits('the props', props));
  sent jsonb := graph_once.without(props, removals);
  write graph_once.planned_write :=
    graph_once.plan_write(0, 1, graph_once.encode(sent), removals => to_json(removals)::text,
      erases => action = 'erase');
  on_create jsonb;
  adjustments jsonb;
BEGIN
  IF graph_once.is_applying() THEN
    PERFORM graph_once.refuse_nested_write();
  END IF;
  IF options <> 'null' THEN
    PERFORM graph_once.check_members('the options', options,
      graph_once.option_types(action, target.endpoints IS NOT NULL));
    write.source_position := options ->> 'position';
    write.expect_version := options ->> 'expect_version';
    write.replace := (options ->> 'replace')::boolean IS TRUE OR write.source_position IS NOT NULL;
    write.first_write_wins := (options ->> 'first_write_wins')::boolean IS TRUE;
    write.create_endpoints := (options ->> 'create_endpoints')::boolean IS TRUE;
    on_create := graph_once.with_key(target,
      graph_once.check_limits('on_create', nullif(options -> 'on_create', 'null')));
    write.creation_props := graph_once.to_agtype(graph_once.encode(
      graph_once.without(on_create || props, graph_once.null_names(on_create || props))));
    IF options ?| '{add, max, min, without, union}' THEN
      adjustments := graph_once.check_adjustments(options, props);
      write.adjustments := graph_once.to_agtype(graph_once.encode(adjustments));
    END IF;
  END IF;

  IF is_once AND request IS NULL AND props IS NULL THEN
    PERFORM graph_once.refuse_input('this _once call needs a request id');
  ELSIF is_once THEN
    write.receipt := CASE WHEN request IS NULL THEN (target.key).claim
      ELSE graph_once.request_receipt((target.key).claim, graph_once.check_request(request)) END;
    write.fingerprint := graph_once.fingerprint_of(write, CASE action
      WHEN 'upsert' THEN graph_once.hashed_upsert(props, on_create, adjustments)
      ELSE graph_once.hashed_text(action::text) || content END);
  ELSIF request IS NOT NULL THEN
    PERFORM graph_once.refuse_input(
      'this call keeps no receipt, so its request id would do nothing: use its _once form');
  END IF;
  RETURN ROW(action, target.key, target.endpoints[1], target.endpoints[2], write, sent, NULL,
    NULL)::graph_once.checked_write;
END $$;

-- Null props would be taken for a delete's.
CREATE OR REPLACE FUNCTION graph_once.check_props(props jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  IF jsonb_typeof(props) IS DISTINCT FROM 'object' THEN
    PERFORM graph_once.refuse_input('the props must be a JSON object');
  END IF;
  RETURN props;
END $$;
