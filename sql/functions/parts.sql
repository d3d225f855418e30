-- Taking part of a call's arrays, for a write that goes in parts.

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

CREATE OR REPLACE FUNCTION graph_once.distinct_sorted(places integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN ARRAY(SELECT DISTINCT place FROM unnest(places) place ORDER BY place);
END $$;

-- Where each of `places` is among `picked`.
CREATE OR REPLACE FUNCTION graph_once.renumber(places integer[], picked integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN ARRAY(SELECT array_position(picked, place) FROM unnest(places) place);
END $$;

-- The bytes that a value takes in memory, whether or not it is stored compressed.
CREATE OR REPLACE FUNCTION graph_once.full_size(properties ag_catalog.agtype) RETURNS integer
LANGUAGE sql STABLE AS $$ SELECT pg_column_size(ARRAY[properties]) $$;
