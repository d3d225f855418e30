-- AGE's values and ids. The planner inlines those that are written in SQL, so they cost no call.

CREATE OR REPLACE FUNCTION graph_once.to_agtype(source text) RETURNS ag_catalog.agtype
LANGUAGE sql STABLE AS $$ SELECT ag_catalog.agtype_in(textout(source)) $$;

-- With every digit of its floats, whatever the caller's setting.
CREATE OR REPLACE FUNCTION graph_once.to_text(value ag_catalog.agtype) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET extra_float_digits = 3 AS $$
BEGIN
  RETURN textin(ag_catalog.agtype_out(value));
END $$;

CREATE OR REPLACE FUNCTION graph_once.to_bigint(id ag_catalog.graphid) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT int8in(ag_catalog.graphid_out(id)) $$;

CREATE OR REPLACE FUNCTION graph_once.to_graphid(id bigint) RETURNS ag_catalog.graphid
LANGUAGE sql IMMUTABLE AS $$ SELECT ag_catalog.graphid_in(int8out(id)) $$;

CREATE OR REPLACE FUNCTION graph_once.is_integer(number numeric) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT scale(number) = 0 AND number BETWEEN -9223372036854775808 AND 9223372036854775807
$$;

-- All the properties of several maps. Where they differ, the later one wins.
CREATE OR REPLACE AGGREGATE graph_once.merged(ag_catalog.agtype) (SFUNC = ag_catalog.agtype_concat,
  STYPE = ag_catalog.agtype);

-- Compares bytes, since agtype's equality says 1 = 1.0.
CREATE OR REPLACE FUNCTION graph_once.is_same(a ag_catalog.agtype, b ag_catalog.agtype) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT record_image_eq(ROW(a), ROW(b)) $$;

-- An object without the members that a list names.
CREATE OR REPLACE FUNCTION graph_once.without_members(object ag_catalog.agtype, names ag_catalog.agtype)
RETURNS ag_catalog.agtype LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF names IS NULL OR graph_once.full_size(names) < 1000 THEN
    RETURN coalesce(object OPERATOR(ag_catalog.-) names, object);
  END IF;
  -- AGE's operator compares each member with each name, and cannot be cancelled.
  RETURN (
    SELECT graph_once.to_agtype('{' || coalesce(string_agg(to_json(name)::text || ':'
      || coalesce(graph_once.to_text(ag_catalog.agtype_object_field(object, name)), 'null'), ','), '') || '}')
    FROM (SELECT json_array_elements_text(graph_once.to_text(ag_catalog.age_keys(object))::json)
      EXCEPT SELECT json_array_elements_text(graph_once.to_text(names)::json)) kept (name));
END $$;

-- The bytes that a value takes in memory, whether or not it is stored compressed.
CREATE OR REPLACE FUNCTION graph_once.full_size(properties ag_catalog.agtype) RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT pg_column_size(ARRAY[properties]) $$;

-- The bytes that each of `count` values may take, so that together they fit an array. Null for no limit.
CREATE OR REPLACE FUNCTION graph_once.room_for_each(count integer) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$ SELECT CASE WHEN count > 1 THEN (64 << 20) / count END $$;

-- Null unless they fit in `room`. With no room at all they are not even fetched.
CREATE OR REPLACE FUNCTION graph_once.if_within(room integer, properties ag_catalog.agtype)
RETURNS ag_catalog.agtype LANGUAGE sql STABLE AS $$
  SELECT CASE WHEN room IS NULL OR (room > 0 AND graph_once.full_size(properties) <= room) THEN properties END
$$;

-- The items at `places`, in that order.
CREATE OR REPLACE FUNCTION graph_once.pick(items anyarray, places integer[]) RETURNS anyarray
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
  picked ALIAS FOR $0;
BEGIN
  FOR n IN 1 .. cardinality(places) LOOP
    picked[n] := items[places[n]];
  END LOOP;
  RETURN picked;
END $$;
