-- The options that change a property from what is stored: add, max, min, union and without.
--
-- Values are judged by their text, since AGE's own arithmetic wraps around and its equality says 1 = 1.0.
-- `adjust` sees to it that floats print with every digit.

CREATE OR REPLACE FUNCTION graph_once.printed(value ag_catalog.agtype) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT textin(ag_catalog.agtype_out(value)) COLLATE "C" $$;

-- NaN and the infinities are of no use as numbers.
CREATE OR REPLACE FUNCTION graph_once.kind_of_value(printed text) RETURNS graph_once.value_kind
LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN starts_with(printed, '[') THEN 'list'::graph_once.value_kind
    WHEN starts_with(printed, '"') THEN 'string'
    WHEN translate(printed, '-0123456789', '') = '' THEN 'integer'
    WHEN translate(printed, '-0123456789.e+', '') = '' THEN 'float'
    WHEN translate(printed, '-0123456789.', '') = '::numeric' THEN 'numeric'
    ELSE 'other' END
$$;

CREATE OR REPLACE FUNCTION graph_once.to_number(printed text) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$ SELECT split_part(printed, ':', 1)::numeric $$;

-- The sum is of the wider kind of the two. Null if that cannot hold it.
CREATE OR REPLACE FUNCTION graph_once.sum_of(stored text, sent text, kind graph_once.value_kind)
RETURNS ag_catalog.agtype LANGUAGE sql STABLE AS $$
  SELECT graph_once.to_agtype(CASE kind
    WHEN 'integer' THEN CASE WHEN graph_once.is_integer(stored::numeric + sent::numeric)
      THEN (stored::bigint + sent::bigint)::text END
    WHEN 'float' THEN CASE WHEN abs(stored::numeric + sent::numeric) <= 1.7976931348623157e308
      THEN (stored::float8 + sent::float8)::text || '::float' END
    ELSE CASE WHEN greatest(length(stored), length(sent)) < 131072
      THEN (graph_once.to_number(stored) + graph_once.to_number(sent))::text || '::numeric' END END)
$$;

-- Numbers by their size, and strings by their bytes.
CREATE OR REPLACE FUNCTION graph_once.is_below(a text, b text) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN starts_with(a, '"')
    THEN convert_to(a::jsonb #>> '{}', 'UTF8') < convert_to(b::jsonb #>> '{}', 'UTF8')
    ELSE graph_once.to_number(a) < graph_once.to_number(b) END
$$;

CREATE OR REPLACE FUNCTION graph_once.length_of(list ag_catalog.agtype) RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT graph_once.printed(ag_catalog.age_size(list))::integer $$;

CREATE OR REPLACE FUNCTION graph_once.items_of(list ag_catalog.agtype) RETURNS TABLE (n integer, item text)
LANGUAGE sql STABLE AS $$
  SELECT n, graph_once.printed(ag_catalog.agtype_array_element(list, n)) COLLATE "C"
  FROM generate_series(0, graph_once.length_of(list) - 1) n
$$;

CREATE OR REPLACE FUNCTION graph_once.list_with(stored ag_catalog.agtype, sent ag_catalog.agtype)
RETURNS ag_catalog.agtype LANGUAGE plpgsql STABLE AS $$
BEGIN
  -- The usual case needs no query, as AGE finds such an item exactly.
  IF graph_once.length_of(sent) = 1
    AND graph_once.kind_of_value(graph_once.printed(ag_catalog.agtype_array_element(sent, 0)))
      IN ('string', 'integer')
  THEN
    RETURN CASE WHEN stored OPERATOR(ag_catalog.@>) sent THEN stored
      ELSE stored OPERATOR(ag_catalog.||) sent END;
  END IF;
  RETURN stored OPERATOR(ag_catalog.||) (
    SELECT graph_once.to_agtype(concat('[', string_agg(item, ',' ORDER BY first), ']'))
    FROM (
      SELECT item, min(n) AS first FROM graph_once.items_of(sent)
      WHERE item NOT IN (SELECT item FROM graph_once.items_of(stored)) GROUP BY item) arrived);
END $$;

CREATE OR REPLACE FUNCTION graph_once.list_without(stored ag_catalog.agtype, sent ag_catalog.agtype)
RETURNS ag_catalog.agtype LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT graph_once.to_agtype(concat('[', string_agg(item, ',' ORDER BY n), ']'))
    FROM graph_once.items_of(stored) WHERE item NOT IN (SELECT item FROM graph_once.items_of(sent)));
END $$;

-- A property's next value. `stored` is null where it is missing, and so is the value if it stays missing.
CREATE OR REPLACE FUNCTION graph_once.adjust_value(option text, stored ag_catalog.agtype,
  sent ag_catalog.agtype, OUT value ag_catalog.agtype, OUT refusal graph_once.refusal)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  stored_text text := coalesce(graph_once.printed(stored), 'null');
  sent_text text := graph_once.printed(sent);
  stored_kind graph_once.value_kind := graph_once.kind_of_value(stored_text);
  sent_kind graph_once.value_kind := graph_once.kind_of_value(sent_text);
BEGIN
  IF stored_text = 'null' THEN
    value := CASE option WHEN 'union' THEN graph_once.list_with('[]', sent) WHEN 'without' THEN NULL
      ELSE sent END;
  ELSIF stored_kind <> sent_kind AND NOT ARRAY[stored_kind, sent_kind] <@ '{integer, float, numeric}' THEN
    refusal := 'wrong_type';
  ELSE
    value := CASE option
      WHEN 'add' THEN graph_once.sum_of(stored_text, sent_text, greatest(stored_kind, sent_kind))
      WHEN 'max' THEN CASE WHEN graph_once.is_below(stored_text, sent_text) THEN sent ELSE stored END
      WHEN 'min' THEN CASE WHEN graph_once.is_below(sent_text, stored_text) THEN sent ELSE stored END
      WHEN 'union' THEN graph_once.list_with(stored, sent)
      WHEN 'without' THEN graph_once.list_without(stored, sent) END;
    refusal := CASE WHEN value IS NULL THEN 'overflow' END;
  END IF;
END $$;

-- `properties` are those that the write's props lead to. Under `replace` they lack what was there `before`.
CREATE OR REPLACE FUNCTION graph_once.adjust(adjustments ag_catalog.agtype, before ag_catalog.agtype,
  INOUT properties ag_catalog.agtype, OUT refusal graph_once.refusal, OUT name text)
LANGUAGE plpgsql STABLE SET extra_float_digits = 3 SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
  adjustment ag_catalog.agtype;
  next record;
BEGIN
  FOR n IN 0 .. graph_once.length_of(adjustments) - 1 LOOP
    adjustment := ag_catalog.agtype_array_element(adjustments, n);
    name := ag_catalog.agtype_array_element_text(adjustment, 1);
    next := graph_once.adjust_value(ag_catalog.agtype_array_element_text(adjustment, 0),
      coalesce(ag_catalog.agtype_object_field(properties, name), ag_catalog.agtype_object_field(before, name)),
      ag_catalog.agtype_array_element(adjustment, 2));
    refusal := next.refusal;
    EXIT WHEN refusal IS NOT NULL;
    CONTINUE WHEN next.value IS NULL;
    properties := properties OPERATOR(ag_catalog.||) ag_catalog.agtype_build_map(name, next.value);
  END LOOP;
END $$;
